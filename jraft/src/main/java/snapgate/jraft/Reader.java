package snapgate.jraft;

import com.alipay.sofa.jraft.entity.LocalFileMetaOutter.LocalFileMeta;
import com.alipay.sofa.jraft.storage.FileService;
import com.alipay.sofa.jraft.storage.snapshot.local.LocalSnapshotMetaTable;
import com.alipay.sofa.jraft.storage.snapshot.local.LocalSnapshotReader;
import com.alipay.sofa.jraft.util.Endpoint;
import com.alipay.sofa.jraft.util.Utils;
import java.io.IOException;

/** JRaft's reader of a snapshot. On a leader, it offers its files through an {@link Offer}. */
final class Reader extends LocalSnapshotReader {
    private final Storage storage;
    /** In JRaft's file service, once it is positive. */
    private long id;

    Reader(Storage storage, String path) {
        super(storage, storage.throttle, storage.address, storage.options, path);
        this.storage = storage;
    }

    /** It runs under the replicator's lock, so it leaves the child alone. */
    @Override
    public String generateURIForCopy() {
        Endpoint address = storage.address;
        if (address == null || address.equals(new Endpoint(Utils.IP_ANY, 0))) {
            return super.generateURIForCopy();
        }
        if (id <= 0) {
            Offer offer = new Offer(storage, getPath());
            offer.setMetaTable(metaTable());
            id = FileService.getInstance().addReader(offer);
        }
        return id > 0 ? REMOTE_SNAPSHOT_URI_SCHEME + address + "/" + id : super.generateURIForCopy();
    }

    private LocalSnapshotMetaTable metaTable() {
        LocalSnapshotMetaTable table = new LocalSnapshotMetaTable(storage.options);
        table.setMeta(load());
        for (String name : listFiles()) {
            table.addFile(name, (LocalFileMeta) getFileMeta(name));
        }
        return table;
    }

    /** A pin stays: at the RPC's timeout the leader closes this, and the follower goes on copying. */
    @Override
    public void close() throws IOException {
        if (id > 0) {
            FileService.getInstance().removeReader(id);
            id = 0;
        }
        super.close();
    }
}
