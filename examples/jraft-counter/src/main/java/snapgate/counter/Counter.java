package snapgate.counter;

import com.alipay.sofa.jraft.Closure;
import com.alipay.sofa.jraft.Iterator;
import com.alipay.sofa.jraft.Status;
import com.alipay.sofa.jraft.conf.Configuration;
import com.alipay.sofa.jraft.core.StateMachineAdapter;
import com.alipay.sofa.jraft.entity.LeaderChangeContext;
import com.alipay.sofa.jraft.entity.PeerId;
import com.alipay.sofa.jraft.entity.Task;
import com.alipay.sofa.jraft.error.RaftError;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotReader;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotWriter;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;

/** The state machine. A snapshot holds the count in decimal, in {@code data}, and the ballast. */
final class Counter extends StateMachineAdapter {
    private static final String DATA = "data";

    private final Ballast ballast;

    // JRaft calls the state machine from one thread; the control interface only reads.
    private volatile long value;
    private volatile long applied;
    private volatile long term;
    private volatile int installs;
    private volatile boolean leading;
    private volatile boolean started;
    private volatile List<PeerId> peers = List.of();

    /** The end of an operation, and for an increment the count that it left. */
    static final class Outcome implements Closure {
        final CompletableFuture<Status> status = new CompletableFuture<>();
        volatile long value;

        @Override
        public void run(Status result) {
            status.complete(result);
        }
    }

    Counter(Ballast ballast) {
        this.ballast = ballast;
    }

    static Task increment(long by, Outcome outcome) {
        return new Task(ByteBuffer.allocate(Long.BYTES).putLong(0, by), outcome);
    }

    void started() {
        started = true;
    }

    String statusJson(PeerId leader) {
        return String.format(
                "{\"role\":\"%s\",\"leader\":%s,\"term\":%s,\"applied\":%s,\"value\":%s,"
                        + "\"installs\":%s,\"peers\":[%s]}",
                leading ? "leader" : "follower",
                leader == null || leader.isEmpty() ? "null" : quoted(leader),
                term, applied, value, installs,
                peers.stream().map(Counter::quoted).collect(Collectors.joining(",")));
    }

    private static String quoted(PeerId peer) {
        return "\"" + peer + "\"";
    }

    @Override
    public void onApply(Iterator entries) {
        for (; entries.hasNext(); entries.next()) {
            ByteBuffer entry = entries.getData();
            value += entry.getLong(entry.position());
            applied = entries.getIndex();
            if (entries.done() instanceof Outcome outcome) {
                outcome.value = value;
                outcome.run(Status.OK());
            }
        }
    }

    @Override
    public void onSnapshotSave(SnapshotWriter writer, Closure done) {
        Path dir = Path.of(writer.getPath());
        long count = value;
        // Writing the ballast takes a while, and increments go on meanwhile.
        new Thread(() -> {
            try {
                Files.writeString(dir.resolve(DATA), Long.toString(count));
                writer.addFile(DATA);
                ballast.save(dir, count).forEach(writer::addFile);
                done.run(Status.OK());
            } catch (IOException e) {
                done.run(new Status(RaftError.EIO, "%s", e));
            }
        }, "snapshot-save").start();
    }

    @Override
    public boolean onSnapshotLoad(SnapshotReader reader) {
        Path dir = Path.of(reader.getPath());
        try {
            Ballast.check(dir, reader.listFiles());
            value = Long.parseLong(Files.readString(dir.resolve(DATA)).strip());
        } catch (IOException | NumberFormatException e) {
            System.err.println("cannot load " + dir + ": " + e);
            return false;
        }
        applied = reader.load().getLastIncludedIndex();
        if (started) {
            installs++;
        }
        return true;
    }

    @Override
    public void onLeaderStart(long newTerm) {
        term = newTerm;
        leading = true;
    }

    @Override
    public void onLeaderStop(Status status) {
        leading = false;
    }

    @Override
    public void onStartFollowing(LeaderChangeContext context) {
        term = context.getTerm();
    }

    @Override
    public void onConfigurationCommitted(Configuration configuration) {
        peers = configuration.listPeers();
    }
}
