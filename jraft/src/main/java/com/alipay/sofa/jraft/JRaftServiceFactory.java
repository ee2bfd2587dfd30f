package com.alipay.sofa.jraft;

import com.alipay.sofa.jraft.entity.codec.LogEntryCodecFactory;
import com.alipay.sofa.jraft.option.NodeOptions;
import com.alipay.sofa.jraft.option.RaftOptions;
import com.alipay.sofa.jraft.storage.LogStorage;
import com.alipay.sofa.jraft.storage.RaftMetaStorage;
import com.alipay.sofa.jraft.storage.SnapshotStorage;

/**
 * A stub, which the jar leaves out. It has the signatures from both before and after JRaft 1.3.13,
 * so that one compilation serves both: the JVM looks a method up only when it is called.
 */
public interface JRaftServiceFactory {
    LogStorage createLogStorage(String uri, RaftOptions options);

    SnapshotStorage createSnapshotStorage(String uri, RaftOptions options);

    SnapshotStorage createSnapshotStorage(NodeOptions options);

    RaftMetaStorage createRaftMetaStorage(String uri, RaftOptions options);

    LogEntryCodecFactory createLogEntryCodecFactory();
}
