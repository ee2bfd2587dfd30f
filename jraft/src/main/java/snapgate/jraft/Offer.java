package snapgate.jraft;

import com.alipay.sofa.jraft.error.RetryAgainException;
import com.alipay.sofa.jraft.storage.snapshot.Snapshot;
import com.alipay.sofa.jraft.storage.snapshot.local.SnapshotFileReader;
import com.alipay.sofa.jraft.util.ByteBufferCollector;
import java.io.File;
import java.io.IOException;
import java.util.concurrent.atomic.AtomicReference;

/** The leader's side of one install: JRaft's files, and a {@link Hint} for a follower that asks. */
final class Offer extends SnapshotFileReader {
    /** For each of two tries. The follower's GetFile waits for ten seconds. */
    private static final long PIN_LIMIT_MS = 4500;

    private final Storage storage;
    private final AtomicReference<Child.Call> pin = new AtomicReference<>();

    Offer(Storage storage, String path) {
        super(path, storage.throttle);
        this.storage = storage;
    }

    @Override
    public int readFile(ByteBufferCollector into, String name, long offset, long count)
            throws IOException, RetryAgainException {
        int read = super.readFile(into, name, offset, count);
        if (name.equals(Snapshot.JRAFT_SNAPSHOT_META_FILE)) {
            // The follower is starting again, with or without us, and has no use for its last pin.
            Child.Call last = pin.getAndSet(null);
            if (last != null) {
                last.cancel();
            }
            if (count == Hint.ASKING_COUNT) {
                into.setBuffer(Hint.append(into.getBuffer(), hint()));
            }
        }
        return read;
    }

    private String hint() throws IOException {
        String reason;
        try {
            Message reply = askToPin();
            if (reply.advises("retry")) {
                reply = askToPin();
            }
            if (reply.is("pinned")) {
                return reply.text("hint");
            }
            reason = reply.text("reason");
        } catch (IOException | RuntimeException e) {
            reason = String.valueOf(e.getMessage());
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            reason = "it is stopping";
        }
        return new Message().with("declined", reason).encode();
    }

    private Message askToPin() throws IOException, InterruptedException {
        Message request = Message.of("pin")
                .with("snapshot", new File(getPath()).getAbsolutePath())
                .with("host", Child.resolve(storage.address.getIp()))
                .with("raft_port", storage.address.getPort())
                .with("throttle", storage.throttleNumber);
        Child.Call call = Child.get(storage.store).call(request);
        pin.set(call);
        return call.await(PIN_LIMIT_MS);
    }
}
