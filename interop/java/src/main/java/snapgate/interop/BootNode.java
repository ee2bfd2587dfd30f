package snapgate.interop;

import com.alipay.sofa.jraft.Iterator;
import com.alipay.sofa.jraft.JRaftUtils;
import com.alipay.sofa.jraft.Node;
import com.alipay.sofa.jraft.NodeManager;
import com.alipay.sofa.jraft.RaftServiceFactory;
import com.alipay.sofa.jraft.core.StateMachineAdapter;
import com.alipay.sofa.jraft.entity.PeerId;
import com.alipay.sofa.jraft.entity.Task;
import com.alipay.sofa.jraft.option.NodeOptions;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/**
 * Starts a node that has nothing but a snapshot, and commits one entry. The node is given no
 * configuration, so it leads only if the snapshot names it as the sole voter. It opens no socket.
 *
 * <p>Prints tab-separated lines: {@code loaded INDEX TERM}, {@code file NAME BASE64} for each file,
 * and {@code applied INDEX}.
 */
public final class BootNode extends StateMachineAdapter {
    private static final long DEADLINE_SECONDS = 60;

    private final CompletableFuture<Void> leading = new CompletableFuture<>();
    private final CompletableFuture<Long> applied = new CompletableFuture<>();

    private BootNode() {}

    /** Takes the directory that holds the store {@code snapshot}, and the node's address. */
    public static void main(String[] args) {
        int status = 0;
        try {
            new BootNode().run(Path.of(args[0]), JRaftUtils.getPeerId(args[1]));
        } catch (Exception e) {
            e.printStackTrace();
            status = 1;
        }
        // JRaft's threads would keep the JVM alive.
        System.exit(status);
    }

    private void run(Path directory, PeerId self) throws Exception {
        NodeOptions options = new NodeOptions();
        options.setFsm(this);
        options.setLogUri(directory.resolve("log").toString());
        options.setRaftMetaUri(directory.resolve("raft_meta").toString());
        options.setSnapshotUri(directory.resolve("snapshot").toString());
        NodeManager.getInstance().addAddress(self.getEndpoint());
        Node node = RaftServiceFactory.createAndInitRaftNode("boot", self, options);
        leading.get(DEADLINE_SECONDS, TimeUnit.SECONDS);
        node.apply(new Task(ByteBuffer.wrap(new byte[1]), null));
        System.out.println("applied\t" + applied.get(DEADLINE_SECONDS, TimeUnit.SECONDS));
    }

    @Override
    public boolean onSnapshotLoad(SnapshotReader reader) {
        var meta = reader.load();
        System.out.println("loaded\t" + meta.getLastIncludedIndex() + "\t" + meta.getLastIncludedTerm());
        for (String name : reader.listFiles()) {
            try {
                byte[] content = Files.readAllBytes(Path.of(reader.getPath(), name));
                System.out.println("file\t" + name + "\t" + Base64.getEncoder().encodeToString(content));
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }
        return true;
    }

    @Override
    public void onLeaderStart(long term) {
        leading.complete(null);
    }

    @Override
    public void onApply(Iterator entries) {
        for (; entries.hasNext(); entries.next()) {
            applied.complete(entries.getIndex());
        }
    }
}
