package snapgate.interop;

import com.alipay.sofa.jraft.entity.LocalStorageOutter.LocalSnapshotPbMeta;
import com.alipay.sofa.jraft.option.RaftOptions;
import com.alipay.sofa.jraft.storage.io.ProtoBufFile;
import com.alipay.sofa.jraft.storage.snapshot.Snapshot;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotReader;
import com.alipay.sofa.jraft.storage.snapshot.local.LocalSnapshotStorage;
import java.io.IOException;
import java.lang.reflect.Constructor;
import java.nio.file.Path;

/** Reaches a store through JRaft's own snapshot storage, in any version that we test. */
final class Stores {
    private Stores() {}

    /** Opens a store as a starting node does, which deletes all but its newest snapshot. */
    static LocalSnapshotStorage open(Path store) throws IOException {
        // JRaft 1.4 added a parameter for the temporary directory, where null asks for the default.
        Constructor<?> constructor = LocalSnapshotStorage.class.getConstructors()[0];
        Object[] arguments = new Object[constructor.getParameterCount()];
        arguments[0] = store.toString();
        arguments[arguments.length - 1] = new RaftOptions();
        LocalSnapshotStorage storage;
        try {
            storage = (LocalSnapshotStorage) constructor.newInstance(arguments);
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException("unknown version of JRaft: " + constructor, e);
        }
        if (!storage.init(null)) {
            throw new IOException("JRaft could not open " + store);
        }
        return storage;
    }

    /** JRaft's text form of the newest snapshot's meta. */
    static String metaText(LocalSnapshotStorage storage) throws IOException {
        try (SnapshotReader reader = storage.open()) {
            Path metaFile = Path.of(reader.getPath(), Snapshot.JRAFT_SNAPSHOT_META_FILE);
            LocalSnapshotPbMeta meta = new ProtoBufFile(metaFile.toString()).load();
            return meta.toString();
        }
    }
}
