package snapgate.bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.alipay.sofa.jraft.core.TimerManager;
import com.alipay.sofa.jraft.option.NodeOptions;
import com.alipay.sofa.jraft.option.RaftOptions;
import com.alipay.sofa.jraft.option.SnapshotCopierOptions;
import com.alipay.sofa.jraft.rpc.RaftRpcServerFactory;
import com.alipay.sofa.jraft.rpc.RpcClient;
import com.alipay.sofa.jraft.rpc.impl.BoltRpcServer;
import com.alipay.sofa.jraft.rpc.impl.core.DefaultRaftClientService;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotCopier;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotReader;
import com.alipay.sofa.jraft.storage.snapshot.local.LocalSnapshotStorage;
import com.alipay.sofa.jraft.util.Endpoint;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;

/**
 * Both ends of JRaft's snapshot transfer, in a JVM that stays warm from one copy to the next.
 *
 * <p>It prints the ports of its file service and of its control socket. A control connection sends
 * three lines: the source store, the destination store, and the port by which to reach the file
 * service. The answer is "ok" once the snapshot is published. Any failure ends the program.
 */
public final class Copier {
    private static final String HOST = "127.0.0.1";

    private final RaftOptions raft = new RaftOptions();
    private final DefaultRaftClientService client =
            new DefaultRaftClientService(null) {
                @Override
                protected void configRpcClient(RpcClient rpc) {
                    // There are no replicators to tell of a new connection.
                }
            };
    private final SnapshotCopierOptions options;

    private Copier() {
        raft.setMaxByteCountPerRpc(
                Integer.getInteger("maxByteCountPerRpc", raft.getMaxByteCountPerRpc()));
        NodeOptions node = new NodeOptions();
        node.setRaftOptions(raft);
        require(client.init(node), "start the RPC client");
        options = new SnapshotCopierOptions();
        options.setRaftClientService(client);
        options.setGroupId("bench");
        options.setTimerManager(new TimerManager(1));
        options.setRaftOptions(raft);
        options.setNodeOptions(node);
    }

    public static void main(String[] args) {
        try {
            new Copier().serve();
        } catch (IOException | InterruptedException | RuntimeException error) {
            error.printStackTrace();
            // JRaft's threads would keep the JVM alive.
            System.exit(1);
        }
    }

    private void serve() throws IOException, InterruptedException {
        // JRaft's own factory makes the same server, but on every interface.
        BoltRpcServer files =
                new BoltRpcServer(new com.alipay.remoting.rpc.RpcServer(HOST, 0, true));
        RaftRpcServerFactory.addRaftRequestProcessors(files);
        require(files.init(null), "start the RPC server");
        try (ServerSocket control = new ServerSocket(0, 1, InetAddress.getByName(HOST))) {
            System.out.println("ports " + files.boundPort() + " " + control.getLocalPort() + ".");
            while (true) {
                try (Socket caller = control.accept()) {
                    BufferedReader lines =
                            new BufferedReader(new InputStreamReader(caller.getInputStream(), UTF_8));
                    copy(lines.readLine(), lines.readLine(), Integer.parseInt(lines.readLine()));
                    caller.getOutputStream().write("ok".getBytes(UTF_8));
                }
            }
        }
    }

    /** What a leader and a follower do for InstallSnapshot, short of loading the result. */
    private void copy(String from, String to, int port) throws IOException, InterruptedException {
        LocalSnapshotStorage source = open(from);
        source.setServerAddr(new Endpoint(HOST, port));
        try (SnapshotReader reader = source.open();
                SnapshotCopier copier =
                        open(to).startToCopyFrom(reader.generateURIForCopy(), options)) {
            require(copier != null, "reach the file service");
            copier.join();
            require(copier.isOk(), "copy: " + copier.getErrorMsg());
        }
    }

    private LocalSnapshotStorage open(String path) {
        LocalSnapshotStorage store = new LocalSnapshotStorage(path, null, raft);
        require(store.init(null), "open " + path);
        return store;
    }

    private static void require(boolean succeeded, String what) {
        if (!succeeded) {
            throw new IllegalStateException("JRaft failed to " + what);
        }
    }
}
