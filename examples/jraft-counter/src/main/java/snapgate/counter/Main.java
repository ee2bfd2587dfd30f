package snapgate.counter;

import com.alipay.sofa.jraft.JRaftServiceFactory;
import com.alipay.sofa.jraft.JRaftUtils;
import com.alipay.sofa.jraft.Node;
import com.alipay.sofa.jraft.RaftGroupService;
import com.alipay.sofa.jraft.entity.PeerId;
import com.alipay.sofa.jraft.option.NodeOptions;
import com.alipay.sofa.jraft.rpc.RaftRpcServerFactory;
import com.alipay.sofa.jraft.rpc.RpcServer;
import com.alipay.sofa.jraft.rpc.impl.BoltRpcServer;
import com.alipay.sofa.jraft.storage.snapshot.ThroughputSnapshotThrottle;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** One node of the counter. docs/tutorial.md lists its flags. */
public final class Main {
    private static final int THROTTLE_CYCLES_A_SECOND = 10;

    private Main() {}

    public static void main(String[] args) {
        try {
            start(new Flags(args));
        } catch (IOException | ReflectiveOperationException | RuntimeException e) {
            e.printStackTrace();
            // JRaft's threads would keep a half-started node alive.
            System.exit(1);
        }
    }

    private static void start(Flags flags) throws IOException, ReflectiveOperationException {
        int chunk = flags.number("copier-chunk-bytes", 0);
        if (chunk > 0) {
            // The sender's buffer grows in steps of this size, which is slow for a large chunk.
            // JRaft reads it once, as its first classes load.
            System.setProperty("jraft.byte_buf.size", Integer.toString(chunk));
        }
        PeerId self = JRaftUtils.getPeerId(flags.required("address"));
        int controlPort = flags.number("control-port", 0);
        Counter counter = new Counter(new Ballast(
                flags.number("ballast-files", 0),
                flags.number("ballast-bytes", 1 << 20),
                flags.number("ballast-churn", 0)));
        NodeOptions options = options(flags);
        if (chunk > 0) {
            options.getRaftOptions().setMaxByteCountPerRpc(chunk);
        }
        options.setFsm(counter);
        // JRaft reports changes of members, but not the first ones.
        counter.onConfigurationCommitted(options.getInitialConf());
        flags.refuseTheRest();

        RpcServer rpc = rpcServer(self);
        Node node = new RaftGroupService("counter", self, options, rpc).start(false);
        // No leader can reach the node yet, so any snapshot loaded from now on is an install.
        counter.started();
        if (!rpc.init(null)) {
            throw new IOException("cannot listen on " + self);
        }
        new Control(node, counter).listen(controlPort);
    }

    private static NodeOptions options(Flags flags) throws IOException, ReflectiveOperationException {
        Path dir = Files.createDirectories(Path.of(flags.required("dir")));
        NodeOptions options = new NodeOptions();
        options.setLogUri(dir.resolve("log").toString());
        options.setRaftMetaUri(dir.resolve("raft_meta").toString());
        options.setSnapshotUri(dir.resolve("snapshot").toString());
        options.setInitialConf(JRaftUtils.getConfiguration(flags.text("peers", "")));
        options.setElectionTimeoutMs(flags.number("election-timeout-ms", 1000));
        options.setSnapshotIntervalSecs(flags.number("snapshot-interval-s", 0));
        String factory = flags.text("service-factory", "");
        if (!factory.isEmpty()) {
            options.setServiceFactory(
                    Class.forName(factory).asSubclass(JRaftServiceFactory.class).getConstructor().newInstance());
        }
        tuneInstalls(options, flags);
        return options;
    }

    private static void tuneInstalls(NodeOptions options, Flags flags) throws ReflectiveOperationException {
        int rate = flags.number("snapshot-throttle-bytes", 0);
        if (rate > 0) {
            options.setSnapshotThrottle(new ThroughputSnapshotThrottle(rate, THROTTLE_CYCLES_A_SECOND));
        }
        int timeout = flags.number("install-timeout-ms", 0);
        if (timeout > 0) {
            options.setRpcInstallSnapshotTimeout(timeout);
        }
        String temp = flags.text("snapshot-temp-dir", "");
        if (!temp.isEmpty()) {
            // The counter also builds against versions before 1.3.13, which lack it.
            NodeOptions.class.getMethod("setSnapshotTempUri", String.class).invoke(options, temp);
        }
    }

    /** JRaft's own factory would listen on every interface, whatever the node's address. */
    private static RpcServer rpcServer(PeerId self) {
        RpcServer server = new BoltRpcServer(
                new com.alipay.remoting.rpc.RpcServer(self.getIp(), self.getPort(), true));
        RaftRpcServerFactory.addRaftRequestProcessors(server);
        return server;
    }
}
