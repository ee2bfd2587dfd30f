package snapgate.jraft;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The JVM's one snapgate process. It ends when its stdin closes, as it does when the JVM ends in
 * any way. No caller ever waits for a pipe, so a child that hangs holds up no lock of JRaft's.
 */
final class Child {
    private static final Logger LOG = LoggerFactory.getLogger(Child.class);
    private static final String PROTOCOL = "1";
    /** The child speaks at least this often. */
    private static final long TICK_MS = 250;
    /** Counted, not timed, so that a long pause of the JVM's own does not condemn the child. */
    private static final int SILENT_TICKS = 16;

    /** A cancelled copy may be in the middle of a long sync, and the node must not wait for that. */
    private static final int CANCEL_TICKS = 2;
    /** Java adds a signal's number to this, as a shell does. */
    private static final int SIGNALLED = 128;
    /** Far more than any of the child's. Whatever `snapgate.binary` names must not fill the node's heap. */
    private static final int MAX_LINE = 64 << 10;

    private static final AtomicBoolean HAS_STARTED_EARLY = new AtomicBoolean();
    private static Child current;

    private final Process process;
    private final BlockingQueue<Message> outbox = new LinkedBlockingQueue<>();
    private final Map<Long, Call> calls = new ConcurrentHashMap<>();
    private final AtomicLong lastId = new AtomicLong();
    private final AtomicLong linesHeard = new AtomicLong();
    private final Thread writer = Threads.of("writer", this::writeRequests);
    private final Thread logger = Threads.of("logger", this::logStderr);
    private volatile String lastWords;
    private volatile boolean wasKilled;
    /** Why it has ended, or null while it runs. */
    private volatile String ending;

    private Child(Process process) {
        this.process = process;
    }

    /** Unpacking and starting one takes a fifth of a second, which no install should wait for. */
    static void startEarly(Path store) {
        if (HAS_STARTED_EARLY.getAndSet(true)) {
            return;
        }
        Threads.of("starter", () -> {
            try {
                get(store);
            } catch (IOException | InterruptedException | RuntimeException e) {
                warnOfStart(e.getMessage());
            }
        }).start();
    }

    private static void warnOfStart(String why) {
        LOG.warn("snapgate: cannot start, so installs will go through JRaft's copier: {}", why);
    }

    /** Starts one if none runs. It takes requests at once, and says later if it cannot serve them. */
    static synchronized Child get(Path store) throws IOException, InterruptedException {
        if (current == null || current.ending != null || !current.process.isAlive()) {
            if (current != null) {
                // The next one wants its port.
                current.process.waitFor(TICK_MS, TimeUnit.MILLISECONDS);
            }
            List<String> arguments = new ArrayList<>(Arrays.asList("child", "--protocol=" + PROTOCOL));
            arguments.addAll(Settings.flags());
            current = new Child(Binary.start(arguments, store));
            current.writer.start();
            current.logger.start();
            Threads.of("reader", current::readReplies).start();
        }
        return current;
    }

    /** The child gets addresses, since only the JVM knows what the Raft RPC makes of a name. */
    static String resolve(String host) throws IOException {
        return InetAddress.getByName(host).getHostAddress();
    }

    Call call(Message request) {
        Call call = new Call(lastId.incrementAndGet());
        calls.put(call.id, call);
        send(request.with("id", call.id));
        if (ending != null) {
            call.endWithChild();
        }
        return call;
    }

    void send(Message message) {
        outbox.add(message);
    }

    /** A request that the child answers once. */
    final class Call {
        private final long id;
        private final BlockingQueue<Message> reply = new LinkedBlockingQueue<>();
        private volatile long downloaded;
        private volatile boolean cancelled;

        private Call(long id) {
            this.id = id;
        }

        /** Ends a copy, or releases a pin. It does not wait. */
        void cancel() {
            cancelled = true;
            send(Message.of("cancel").with("id", id));
        }

        /** The reply, or a `failed` one if the child ends or hangs, or the time is up. */
        Message await(long limitMs) throws InterruptedException {
            try {
                int silent = 0;
                int sinceCancel = 0;
                for (long waited = 0; waited < limitMs && sinceCancel < CANCEL_TICKS; waited += TICK_MS) {
                    long heard = linesHeard.get();
                    Message message = reply.poll(TICK_MS, TimeUnit.MILLISECONDS);
                    if (message != null) {
                        return message;
                    }
                    sinceCancel += cancelled ? 1 : 0;
                    silent = linesHeard.get() == heard ? silent + 1 : 0;
                    if (silent == SILENT_TICKS) {
                        end("snapgate has hung, and was killed");
                    }
                }
                cancel();
                return failure("snapgate took too long", false);
            } finally {
                calls.remove(id);
            }
        }

        /** Another child may do better, unless this one gave up or hung before it had spoken. */
        private void endWithChild() {
            reply.offer(failure(ending, linesHeard.get() > 0 || wasKilled));
        }

        private Message failure(String reason, boolean isWorthRetrying) {
            return Message.of("failed")
                    .with("reason", reason)
                    .with("next", isWorthRetrying ? "retry" : "fall_back")
                    .with("downloaded", downloaded);
        }
    }

    private void writeRequests() {
        try {
            while (true) {
                process.getOutputStream().write((outbox.take().encode() + "\n").getBytes(UTF_8));
                process.getOutputStream().flush();
            }
        } catch (IOException | InterruptedException ended) {
            // The reader finds out why.
        }
    }

    private void readReplies() {
        try (InputStream lines = process.getInputStream()) {
            for (String line = readLine(lines); line != null; line = readLine(lines)) {
                dispatch(Message.parse(line));
            }
            logger.join(TICK_MS);
            process.waitFor(TICK_MS, TimeUnit.MILLISECONDS);
            // One that has hung was killed by us, and is not worth another try for that.
            wasKilled = ending == null && !process.isAlive() && process.exitValue() > SIGNALLED;
            String status = process.isAlive() ? "" : " with status " + process.exitValue();
            end("snapgate has ended" + status + (lastWords == null ? "" : ": " + lastWords));
        } catch (IOException | InterruptedException | RuntimeException e) {
            end("snapgate was killed: " + e.getMessage());
        }
    }

    private void dispatch(Message message) {
        if (message.is("want")) {
            Throttles.grant(message, this);
        } else if (!message.is("alive")) {
            Call call = calls.get(message.number("id"));
            if (call != null && message.is("progress")) {
                call.downloaded = message.number("downloaded");
            } else if (call != null) {
                call.reply.offer(message);
            }
        }
        linesHeard.incrementAndGet();
    }

    private void logStderr() {
        try (InputStream lines = process.getErrorStream()) {
            for (String line = readLine(lines); line != null; line = readLine(lines)) {
                if (line.startsWith("error:") || line.startsWith("snapgate:")) {
                    lastWords = line;
                }
                LOG.debug("{}", line);
            }
        } catch (IOException ended) {
            // The reader finds out why.
        }
    }

    private synchronized void end(String why) {
        if (ending == null) {
            ending = why;
            // An install that waits for it will give the reason in its own line.
            if (linesHeard.get() == 0 && calls.isEmpty()) {
                warnOfStart(why);
            }
            writer.interrupt();
            // It closes the pipes, which can wait for a thread that is using one.
            Threads.of("killer", process::destroyForcibly).start();
            calls.values().forEach(Call::endWithChild);
        }
    }

    /** Null at the stream's end. A longer line than the limit comes in parts. */
    private static String readLine(InputStream stream) throws IOException {
        ByteArrayOutputStream line = new ByteArrayOutputStream();
        for (int next = stream.read(); next != '\n' && line.size() < MAX_LINE; next = stream.read()) {
            if (next < 0) {
                return null;
            }
            line.write(next);
        }
        return line.toString("UTF-8");
    }
}
