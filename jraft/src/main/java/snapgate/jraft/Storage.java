package snapgate.jraft;

import com.alipay.sofa.jraft.option.RaftOptions;
import com.alipay.sofa.jraft.option.SnapshotCopierOptions;
import com.alipay.sofa.jraft.storage.SnapshotThrottle;
import com.alipay.sofa.jraft.storage.snapshot.Snapshot;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotCopier;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotReader;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotWriter;
import com.alipay.sofa.jraft.storage.snapshot.local.LocalSnapshotStorage;
import com.alipay.sofa.jraft.util.Endpoint;
import com.alipay.sofa.jraft.util.Utils;
import java.io.File;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardCopyOption;
import java.util.Arrays;
import org.apache.commons.io.FileUtils;

/** JRaft's own storage, whose readers can be pinned and whose copier is ours. */
final class Storage extends LocalSnapshotStorage {
    /** The child fills it. JRaft and a gateway pass over it, so it outlasts a restart. */
    private static final String STAGING = ".snapgate-staging";
    private static final String TRASH = ".snapgate-trash-";

    final Path store;
    final RaftOptions options;
    final Setbacks setbacks = new Setbacks();
    volatile Endpoint address;
    volatile SnapshotThrottle throttle;
    volatile Long throttleNumber;

    /** Up to JRaft 1.3.12. */
    Storage(String path, RaftOptions options) {
        super(path, options);
        this.store = Paths.get(path).toAbsolutePath();
        this.options = options;
    }

    /** From JRaft 1.3.13 on. */
    Storage(String path, String tempPath, RaftOptions options) {
        super(path, tempPath, options);
        this.store = Paths.get(path).toAbsolutePath();
        this.options = options;
    }

    @Override
    public void setServerAddr(Endpoint address) {
        super.setServerAddr(address);
        this.address = address;
    }

    @Override
    public void setSnapshotThrottle(SnapshotThrottle throttle) {
        super.setSnapshotThrottle(throttle);
        this.throttle = throttle;
        this.throttleNumber = Throttles.register(throttle);
    }

    @Override
    public boolean init(Void nothing) {
        // A JVM that is killed while it unpacks the binary leaves a part of it.
        deleteAll(Binary.DIRECTORY);
        deleteAll(TRASH);
        if (!super.init(nothing)) {
            return false;
        }
        Child.startEarly(store);
        return true;
    }

    @Override
    public SnapshotReader open() {
        SnapshotReader theirs = super.open();
        if (theirs == null) {
            return null;
        }
        // Whichever is closed gives up the one reference that has just been taken.
        SnapshotReader ours = new Reader(this, theirs.getPath());
        return ours.init(null) ? ours : theirs;
    }

    /** Keeps the newest snapshot from being deleted until it is closed. Null if there is none. */
    SnapshotReader hold() {
        return getLastSnapshotIndex() == 0 ? null : super.open();
    }

    /**
     * The node is taking a snapshot, or JRaft's copier has reached the leader. Either way what we
     * have staged is of no more use, and they may need its space.
     */
    @Override
    public SnapshotWriter create(boolean fromEmpty) {
        // It may run under the node's lock, where deleting gigabytes would stall the node.
        if (staging().toFile().renameTo(store.resolve(TRASH + System.nanoTime()).toFile())) {
            deleteAll(TRASH);
        }
        setbacks.clear();
        return super.create(fromEmpty);
    }

    private void deleteAll(String prefix) {
        File[] trash = store.toFile().listFiles((directory, name) -> name.startsWith(prefix));
        if (trash != null && trash.length > 0) {
            Threads.of("trash", () -> Arrays.stream(trash).forEach(FileUtils::deleteQuietly)).start();
        }
    }

    @Override
    public SnapshotCopier startToCopyFrom(String uri, SnapshotCopierOptions options) {
        SnapshotCopier install = new Install(this, uri, options);
        install.start();
        return install;
    }

    SnapshotCopier startJraftsCopier(String uri, SnapshotCopierOptions options) {
        return super.startToCopyFrom(uri, options);
    }

    /** What a cancelled copy of JRaft's has left may take the very space that ours lacks. */
    void emptyJraftsTemp() {
        super.create(true);
    }

    Path staging() {
        return store.resolve(STAGING);
    }

    /** Publishes staging through a writer. JRaft would not notice a rename to the snapshot's name. */
    SnapshotReader publish(long index) throws IOException {
        SnapshotWriter writer = super.create(true);
        if (writer == null) {
            throw new IOException("JRaft cannot make its temporary directory");
        }
        Files.move(staging(), Paths.get(writer.getPath()), StandardCopyOption.ATOMIC_MOVE);
        if (!writer.init(null)) {
            throw new IOException("JRaft cannot read the copy's meta");
        }
        SnapshotReader older = hold();
        try {
            writer.close();
            // In some versions a writer that fails to close says nothing.
            if (getLastSnapshotIndex() != index) {
                throw new IOException("JRaft did not take the copy as its snapshot");
            }
            // JRaft has written the meta anew, and by default syncs neither that nor every rename. The
            // older snapshot must outlast a power cut until it has.
            Path snapshot = store.resolve(Snapshot.JRAFT_SNAPSHOT_PREFIX + index);
            sync(snapshot.resolve(Snapshot.JRAFT_SNAPSHOT_META_FILE), snapshot, store);
        } finally {
            Utils.closeQuietly(older);
        }
        SnapshotReader published = super.open();
        if (published == null) {
            throw new IOException("JRaft cannot open the copy");
        }
        return published;
    }

    private static void sync(Path... paths) throws IOException {
        for (Path path : paths) {
            try (FileChannel file = FileChannel.open(path)) {
                file.force(true);
            }
        }
    }
}
