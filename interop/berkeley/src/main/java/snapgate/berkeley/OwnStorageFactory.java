package snapgate.berkeley;

import com.alipay.sofa.jraft.core.DefaultJRaftServiceFactory;
import com.alipay.sofa.jraft.option.NodeOptions;
import com.alipay.sofa.jraft.option.SnapshotCopierOptions;
import com.alipay.sofa.jraft.storage.SnapshotStorage;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotCopier;
import com.alipay.sofa.jraft.storage.snapshot.local.LocalSnapshotStorage;
import com.alipay.sofa.jraft.util.SPI;

/** Has a snapshot storage of its own, which says when it copies. A test lists it as a service. */
@SPI(priority = 2)
public final class OwnStorageFactory extends DefaultJRaftServiceFactory {
    @Override
    public SnapshotStorage createSnapshotStorage(NodeOptions options) {
        return new LocalSnapshotStorage(options.getSnapshotUri(), null, options.getRaftOptions()) {
            @Override
            public SnapshotCopier startToCopyFrom(String uri, SnapshotCopierOptions copying) {
                System.out.println("the application's own storage is copying");
                return super.startToCopyFrom(uri, copying);
            }
        };
    }
}
