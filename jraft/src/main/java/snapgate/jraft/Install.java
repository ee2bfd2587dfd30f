package snapgate.jraft;

import com.alipay.sofa.jraft.Status;
import com.alipay.sofa.jraft.entity.LocalStorageOutter.LocalSnapshotPbMeta;
import com.alipay.sofa.jraft.error.RaftError;
import com.alipay.sofa.jraft.option.SnapshotCopierOptions;
import com.alipay.sofa.jraft.storage.io.ProtoBufFile;
import com.alipay.sofa.jraft.storage.snapshot.Snapshot;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotCopier;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotReader;
import com.alipay.sofa.jraft.storage.snapshot.remote.RemoteFileCopier;
import com.alipay.sofa.jraft.storage.snapshot.remote.Session;
import com.alipay.sofa.jraft.util.ByteBufferCollector;
import com.alipay.sofa.jraft.util.Utils;
import java.io.File;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The follower's side of one install: through the child if it can, and else through JRaft's copier. */
final class Install extends SnapshotCopier {
    private static final Logger LOG = LoggerFactory.getLogger(Install.class);

    private final Storage storage;
    private final String uri;
    private final SnapshotCopierOptions options;
    private volatile SnapshotReader reader;
    /** Signals the step that is under way. */
    private Runnable canceller = () -> {};
    private boolean cancelled;
    private boolean finished;
    /** How many times JRaft has begun to wait for it. */
    private int joins;
    /** Known once the leader has answered. */
    private Long offeredIndex;
    /** Why it was left to JRaft's copier, if it was. */
    private String reasonForJraft;
    private long downloaded;

    Install(Storage storage, String uri, SnapshotCopierOptions options) {
        this.storage = storage;
        this.uri = uri;
        this.options = options;
    }

    @Override
    public void start() {
        Threads.of("install", this::run).start();
    }

    private void run() {
        long started = System.nanoTime();
        try {
            reasonForJraft = tryChild();
            if (reasonForJraft != null) {
                useJraftsCopier();
            }
        } catch (InterruptedException | RuntimeException | Error e) {
            fail(new Status(RaftError.EINTERNAL, "%s", e));
        } finally {
            try {
                log((System.nanoTime() - started) / 1_000_000);
            } finally {
                finish();
            }
        }
    }

    /** Returns why JRaft's copier must do it, or null once the install has ended, well or not. */
    private String tryChild() throws InterruptedException {
        while (hasNotFailed() && reader == null) {
            String reason = storage.setbacks.reasonToStop(leader());
            if (reason != null) {
                return reason;
            }
            try {
                attempt();
            } catch (IOException e) {
                storage.setbacks.note(String.valueOf(e.getMessage()), false, false);
            } catch (RuntimeException | LinkageError e) {
                // As with a version of JRaft that the jar does not fit.
                storage.setbacks.note(e.toString(), false, false);
            }
        }
        return null;
    }

    /** Each starts from what the last one left in staging. */
    private void attempt() throws IOException, InterruptedException {
        Child child = Child.get(storage.store);
        LocalSnapshotPbMeta offered = askLeader();
        if (offered == null) {
            return;
        }
        offeredIndex = offered.getMeta().getLastIncludedIndex();
        if (Hint.in(offered) == null) {
            throw new IOException("the leader does not have the jar");
        }
        Message reply = copy(child, Hint.in(offered));
        long brought = reply.number("downloaded");
        downloaded += brought;
        if (!hasNotFailed()) {
            return;
        }
        if (reply.is("copied")) {
            requireStaged(offered);
            reader = storage.publish(offeredIndex);
            storage.setbacks.clear();
        } else if (reply.advises("fail")) {
            storage.emptyJraftsTemp();
            fail(new Status(RaftError.EINTERNAL, "%s", reply.text("reason")));
        } else {
            storage.setbacks.note(reply.text("reason"), reply.advises("retry"), brought > 0);
        }
    }

    /** The meta that the leader offers. Null if it cannot be had, which fails JRaft's copier too. */
    private LocalSnapshotPbMeta askLeader() throws IOException, InterruptedException {
        RemoteFileCopier remote = new RemoteFileCopier();
        // The count of a GetFile is whatever its throttle grants.
        if (!remote.init(uri, wanted -> Hint.ASKING_COUNT, options)) {
            fail(unreachable());
            return null;
        }
        ByteBufferCollector meta = ByteBufferCollector.allocate(0);
        try (Session session = remote.startCopy2IoBuffer(Snapshot.JRAFT_SNAPSHOT_META_FILE, meta, null)) {
            onCancel(session::cancel);
            session.join();
            if (!session.status().isOk()) {
                fail(session.status());
                return null;
            }
            return LocalSnapshotPbMeta.parseFrom(meta.getBuffer());
        }
    }

    private Message copy(Child child, String hint) throws IOException, InterruptedException {
        SnapshotReader basis = storage.hold();
        try {
            Child.Call call = child.call(Message.of("copy")
                    .with("store", storage.store)
                    .with("basis", basis == null ? null : new File(basis.getPath()).getName())
                    .with("host", Child.resolve(leader().substring(0, leader().lastIndexOf(':'))))
                    .with("hint", hint)
                    .with("throttle", storage.throttleNumber));
            onCancel(call::cancel);
            return call.await(Long.MAX_VALUE);
        } finally {
            Utils.closeQuietly(basis);
        }
    }

    /** The copy must be the very snapshot that came over the Raft RPC. Its files' order may differ. */
    private void requireStaged(LocalSnapshotPbMeta offered) throws IOException {
        String path = storage.staging().resolve(Snapshot.JRAFT_SNAPSHOT_META_FILE).toString();
        LocalSnapshotPbMeta staged = new ProtoBufFile(path).load();
        if (staged == null || !staged.getMeta().equals(offered.getMeta()) || !files(staged).equals(files(offered))) {
            throw new IOException("the copy is not the snapshot that the leader has offered");
        }
    }

    private static Map<String, Object> files(LocalSnapshotPbMeta meta) {
        Map<String, Object> files = new HashMap<>();
        for (LocalSnapshotPbMeta.File file : meta.getFilesList()) {
            files.put(file.getName(), file.getMeta().toByteString());
        }
        return files;
    }

    private void useJraftsCopier() throws InterruptedException {
        SnapshotCopier copier = storage.startJraftsCopier(uri, options);
        if (copier == null) {
            fail(unreachable());
            return;
        }
        try {
            onCancel(copier::cancel);
            copier.join();
            reader = copier.getReader();
            if (!copier.isOk()) {
                fail(copier);
            } else if (reader == null || (offeredIndex != null && offeredIndex != storage.getLastSnapshotIndex())) {
                // When it cannot publish, it gives the older snapshot and no error.
                fail(new Status(RaftError.EINTERNAL, "JRaft's copier could not publish the snapshot"));
            }
        } finally {
            Utils.closeQuietly(copier);
        }
    }

    private Status unreachable() {
        return new Status(RaftError.EINVAL, "cannot connect to %s", leader());
    }

    /** The `host:port` of `remote://host:port/id`. */
    private String leader() {
        return uri.replaceFirst("^remote://([^/]*)/.*", "$1");
    }

    private void log(long millis) {
        String way = reasonForJraft == null ? "snapgate" : "JRaft's copier, because ".concat(reasonForJraft);
        if (!hasNotFailed()) {
            LOG.warn("snapgate: the install into {} from {} failed after {} ms, through {}: {}. {} bytes downloaded",
                    storage.store, leader(), millis, way, getErrorMsg(), downloaded);
            return;
        }
        long size = 0;
        for (String name : reader.listFiles()) {
            size += new File(reader.getPath(), name).length();
        }
        long moved = reasonForJraft == null ? downloaded : size;
        LOG.info("snapgate: installed {} from {} in {} ms, through {}: {} bytes downloaded, {} reused",
                reader.getPath(), leader(), millis, way, moved, Math.max(0, size - moved));
    }

    /** EIO from a copier stops the node, though it still has its own snapshot and log. */
    private synchronized void fail(Status status) {
        if (isOk()) {
            boolean isEio = status.getCode() == RaftError.EIO.getNumber();
            setError(isEio ? RaftError.EINTERNAL.getNumber() : status.getCode(), "%s", status.getErrorMsg());
        }
    }

    private synchronized boolean hasNotFailed() {
        return isOk();
    }

    private void onCancel(Runnable signal) {
        synchronized (this) {
            canceller = signal;
            if (!cancelled) {
                return;
            }
        }
        signal.run();
    }

    /** It runs under the node's lock, so it only signals. */
    @Override
    public void cancel() {
        Runnable signal;
        synchronized (this) {
            cancelled = true;
            fail(new Status(RaftError.ECANCELED, "JRaft has cancelled it"));
            signal = canceller;
        }
        signal.run();
    }

    private synchronized void finish() {
        finished = true;
        notifyAll();
    }

    /**
     * Each time that the leader's RPC times out, its retry brings another thread here, from the pool
     * that also answers votes. JRaft heeds only the latest, so the others are let go. If two come
     * at once and in the wrong order, JRaft cancels the install, and the next one resumes it.
     */
    @Override
    public synchronized void join() throws InterruptedException {
        int own = ++joins;
        notifyAll();
        while (!finished && own == joins) {
            wait();
        }
    }

    @Override
    public synchronized SnapshotReader getReader() {
        return finished ? reader : null;
    }

    /** JRaft calls it after a success too. */
    @Override
    public void close() {
        synchronized (this) {
            if (finished) {
                return;
            }
        }
        cancel();
        synchronized (this) {
            try {
                while (!finished) {
                    wait();
                }
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
            }
        }
        // It came too late for JRaft to take.
        Utils.closeQuietly(reader);
    }
}
