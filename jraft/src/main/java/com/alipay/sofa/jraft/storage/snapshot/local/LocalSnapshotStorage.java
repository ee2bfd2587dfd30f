package com.alipay.sofa.jraft.storage.snapshot.local;

import com.alipay.sofa.jraft.option.RaftOptions;
import com.alipay.sofa.jraft.option.SnapshotCopierOptions;
import com.alipay.sofa.jraft.storage.SnapshotStorage;
import com.alipay.sofa.jraft.storage.SnapshotThrottle;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotCopier;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotReader;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotWriter;
import com.alipay.sofa.jraft.util.Endpoint;

/** A stub, like {@link com.alipay.sofa.jraft.JRaftServiceFactory}: it has both constructors. */
public class LocalSnapshotStorage implements SnapshotStorage {
    public LocalSnapshotStorage(String path, RaftOptions options) {}

    public LocalSnapshotStorage(String path, String tempPath, RaftOptions options) {}

    public native boolean init(Void nothing);

    public native void shutdown();

    public native void setServerAddr(Endpoint address);

    public native void setSnapshotThrottle(SnapshotThrottle throttle);

    public native boolean setFilterBeforeCopyRemote();

    public native long getLastSnapshotIndex();

    public native SnapshotWriter create();

    public native SnapshotWriter create(boolean fromEmpty);

    public native SnapshotReader open();

    public native SnapshotReader copyFrom(String uri, SnapshotCopierOptions options);

    public native SnapshotCopier startToCopyFrom(String uri, SnapshotCopierOptions options);
}
