package snapgate.counter;

import com.alipay.sofa.jraft.JRaftUtils;
import com.alipay.sofa.jraft.Node;
import com.alipay.sofa.jraft.RaftGroupService;
import com.alipay.sofa.jraft.entity.PeerId;
import com.alipay.sofa.jraft.option.NodeOptions;
import com.alipay.sofa.jraft.rpc.RaftRpcServerFactory;
import com.alipay.sofa.jraft.rpc.RpcServer;
import com.alipay.sofa.jraft.rpc.impl.BoltRpcServer;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** One node of the counter. docs/tutorial.md lists its flags. */
public final class Main {
    private Main() {}

    public static void main(String[] args) {
        try {
            start(new Flags(args));
        } catch (IOException | RuntimeException e) {
            e.printStackTrace();
            // JRaft's threads would keep a half-started node alive.
            System.exit(1);
        }
    }

    private static void start(Flags flags) throws IOException {
        PeerId self = JRaftUtils.getPeerId(flags.required("address"));
        int controlPort = flags.number("control-port", 0);
        Counter counter = new Counter(new Ballast(
                flags.number("ballast-files", 0),
                flags.number("ballast-bytes", 1 << 20),
                flags.number("ballast-churn", 0)));
        NodeOptions options = options(flags);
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

    private static NodeOptions options(Flags flags) throws IOException {
        Path dir = Files.createDirectories(Path.of(flags.required("dir")));
        NodeOptions options = new NodeOptions();
        options.setLogUri(dir.resolve("log").toString());
        options.setRaftMetaUri(dir.resolve("raft_meta").toString());
        options.setSnapshotUri(dir.resolve("snapshot").toString());
        options.setInitialConf(JRaftUtils.getConfiguration(flags.text("peers", "")));
        options.setElectionTimeoutMs(flags.number("election-timeout-ms", 1000));
        options.setSnapshotIntervalSecs(flags.number("snapshot-interval-s", 0));

        int chunk = flags.number("copier-chunk-bytes", 0);
        if (chunk > 0) {
            options.getRaftOptions().setMaxByteCountPerRpc(chunk);
            // The sender's buffer grows in steps of this size, which is slow for a large chunk.
            System.setProperty("jraft.byte_buf.size", Integer.toString(chunk));
        }
        return options;
    }

    /** JRaft's own factory would listen on every interface, whatever the node's address. */
    private static RpcServer rpcServer(PeerId self) {
        RpcServer server = new BoltRpcServer(
                new com.alipay.remoting.rpc.RpcServer(self.getIp(), self.getPort(), true));
        RaftRpcServerFactory.addRaftRequestProcessors(server);
        return server;
    }
}
