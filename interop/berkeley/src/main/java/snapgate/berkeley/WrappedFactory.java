package snapgate.berkeley;

import com.alipay.sofa.jraft.JRaftServiceFactory;
import com.alipay.sofa.jraft.core.DefaultJRaftServiceFactory;
import com.alipay.sofa.jraft.option.NodeOptions;
import com.alipay.sofa.jraft.option.RaftOptions;
import com.alipay.sofa.jraft.storage.LogStorage;
import com.alipay.sofa.jraft.storage.SnapshotStorage;

/** Stands for {@code SnapgateServiceFactory.wrap(new BerkeleyFactory())}, where a class must be named. */
public final class WrappedFactory extends DefaultJRaftServiceFactory {
    private final JRaftServiceFactory wrapped;

    /** By reflection, so that this module builds without the jar. */
    public WrappedFactory() throws ReflectiveOperationException {
        wrapped = (JRaftServiceFactory) Class.forName("snapgate.jraft.SnapgateServiceFactory")
                .getMethod("wrap", JRaftServiceFactory.class)
                .invoke(null, new BerkeleyFactory());
    }

    @Override
    public LogStorage createLogStorage(String uri, RaftOptions options) {
        return wrapped.createLogStorage(uri, options);
    }

    @Override
    public SnapshotStorage createSnapshotStorage(NodeOptions options) {
        return wrapped.createSnapshotStorage(options);
    }
}
