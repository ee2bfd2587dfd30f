package snapgate.jraft;

import com.alipay.sofa.jraft.CliService;
import com.alipay.sofa.jraft.RaftServiceFactory;
import com.alipay.sofa.jraft.Status;
import com.alipay.sofa.jraft.conf.Configuration;
import com.alipay.sofa.jraft.entity.PeerId;
import com.alipay.sofa.jraft.error.RaftError;
import com.alipay.sofa.jraft.option.CliOptions;

/** JRaft's {@code CliService} from a shell, for applications that have no such commands. */
public final class Cli {
    private static final String USAGE = "usage: java -cp CLASSPATH snapgate.jraft.Cli COMMAND\n"
            + "  snapshot GROUP PEER              have that member take a snapshot\n"
            + "  add-peer GROUP MEMBERS PEER      add it, and wait until it has caught up\n"
            + "  remove-peer GROUP MEMBERS PEER   remove it\n"
            + "MEMBERS are Raft addresses with commas between them, the leader's among them.";
    /** Both a snapshot and a new peer's install can take this long. */
    private static final int TIMEOUT_MS = 60 * 60 * 1000;

    private Cli() {}

    /** Exits with 0 when it is done, 1 on a failure and 2 for wrong usage. */
    public static void main(String[] args) {
        int status;
        try {
            Status outcome = run(args);
            System.err.println(args[0] + (outcome.isOk() ? " done" : " failed: " + outcome));
            status = outcome.isOk() ? 0 : 1;
        } catch (IllegalArgumentException e) {
            System.err.println(e.getMessage() + "\n" + USAGE);
            status = 2;
        } catch (RuntimeException | LinkageError e) {
            System.err.println("failed: " + e + ". CLASSPATH must have the application's own jars.");
            status = 1;
        }
        // JRaft's threads would keep the JVM alive.
        System.exit(status);
    }

    private static Status run(String[] args) {
        switch (args.length == 0 ? "" : args[0] + "/" + (args.length - 1)) {
            case "snapshot/2":
                return service().snapshot(args[1], peer(args[2]));
            case "add-peer/3":
                return change(args[1], members(args[2]), peer(args[3]), true);
            case "remove-peer/3":
                return change(args[1], members(args[2]), peer(args[3]), false);
            default:
                throw new IllegalArgumentException("give one of these commands, with its arguments");
        }
    }

    /** JRaft calls a needless change an internal error. */
    private static Status change(String group, Configuration members, PeerId peer, boolean isAdding) {
        CliService service = service();
        Status found = service.getLeader(group, members, new PeerId());
        if (!found.isOk()) {
            return found;
        }
        if (service.getPeers(group, members).contains(peer) == isAdding) {
            return new Status(RaftError.EINVAL, isAdding ? "%s is a member already" : "%s is no member", peer);
        }
        return isAdding ? service.addPeer(group, members, peer) : service.removePeer(group, members, peer);
    }

    private static CliService service() {
        CliOptions options = new CliOptions();
        options.setTimeoutMs(TIMEOUT_MS);
        options.setRpcDefaultTimeout(TIMEOUT_MS);
        return RaftServiceFactory.createAndInitCliService(options);
    }

    /** JRaft's own parser of lists drops what it cannot read. */
    private static Configuration members(String list) {
        Configuration members = new Configuration();
        for (String item : list.split(",")) {
            if (!item.trim().isEmpty()) {
                members.addPeer(peer(item));
            }
        }
        return members;
    }

    private static PeerId peer(String text) {
        PeerId peer = new PeerId();
        if (!peer.parse(text.trim())) {
            throw new IllegalArgumentException("\"" + text + "\" is no Raft address; write HOST:PORT");
        }
        return peer;
    }
}
