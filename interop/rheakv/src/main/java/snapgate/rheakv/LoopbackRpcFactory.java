package snapgate.rheakv;

import com.alipay.sofa.jraft.rpc.RpcServer;
import com.alipay.sofa.jraft.rpc.impl.BoltRaftRpcFactory;
import com.alipay.sofa.jraft.rpc.impl.BoltRpcServer;
import com.alipay.sofa.jraft.util.Endpoint;
import com.alipay.sofa.jraft.util.SPI;

/**
 * Keeps RheaKV off the network. RheaKV makes its own RPC server, which would bind every interface,
 * so this outranks JRaft's factory in the service loader.
 */
@SPI(priority = 1)
public final class LoopbackRpcFactory extends BoltRaftRpcFactory {
    /** For the service loader. */
    public LoopbackRpcFactory() {}

    @Override
    public RpcServer createRpcServer(Endpoint endpoint, ConfigHelper<RpcServer> helper) {
        RpcServer server = new BoltRpcServer(
                new com.alipay.remoting.rpc.RpcServer("127.0.0.1", endpoint.getPort(), true));
        if (helper != null) {
            helper.config(server);
        }
        return server;
    }
}
