package snapgate.berkeley;

import com.alipay.sofa.jraft.core.DefaultJRaftServiceFactory;
import com.alipay.sofa.jraft.option.NodeOptions;
import com.alipay.sofa.jraft.storage.SnapshotStorage;
import com.alipay.sofa.jraft.storage.snapshot.local.LocalSnapshotStorage;
import com.alipay.sofa.jraft.util.SPI;

/** Keeps JRaft's storage elsewhere than the node's options say. A test lists it as a service. */
@SPI(priority = 2)
public final class OwnDirectoryFactory extends DefaultJRaftServiceFactory {
    @Override
    public SnapshotStorage createSnapshotStorage(NodeOptions options) {
        return new LocalSnapshotStorage(options.getSnapshotUri() + "-elsewhere", null, options.getRaftOptions());
    }
}
