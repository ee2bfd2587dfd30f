package com.alipay.sofa.jraft.rpc.impl;

import com.alipay.sofa.jraft.rpc.RpcProcessor;
import com.alipay.sofa.jraft.rpc.RpcServer;
import com.alipay.sofa.jraft.util.Endpoint;
import com.alipay.sofa.jraft.util.RpcFactoryHelper;

/**
 * Stands in for JRaft's class, which the counter constructs by name, and hands over to the server of
 * JRaft's gRPC factory. That one listens on every interface, so give it a network of its own.
 */
public final class BoltRpcServer implements RpcServer {
    private final RpcServer grpc;

    public BoltRpcServer(com.alipay.remoting.rpc.RpcServer bolt) {
        grpc = RpcFactoryHelper.rpcFactory().createRpcServer(new Endpoint(bolt.ip(), bolt.port()));
    }

    @Override
    public boolean init(Void none) {
        return grpc.init(none);
    }

    @Override
    public void shutdown() {
        grpc.shutdown();
    }

    @Override
    public void registerConnectionClosedEventListener(ConnectionClosedEventListener listener) {
        grpc.registerConnectionClosedEventListener(listener);
    }

    @Override
    public void registerProcessor(RpcProcessor<?> processor) {
        grpc.registerProcessor(processor);
    }

    @Override
    public int boundPort() {
        return grpc.boundPort();
    }
}
