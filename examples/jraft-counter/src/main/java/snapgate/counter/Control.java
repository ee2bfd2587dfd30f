package snapgate.counter;

import com.alipay.sofa.jraft.JRaftUtils;
import com.alipay.sofa.jraft.Node;
import com.alipay.sofa.jraft.Status;
import com.alipay.sofa.jraft.entity.PeerId;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.function.Consumer;
import snapgate.counter.Counter.Outcome;

/** The node's HTTP interface, on loopback. A request's body is its one argument. */
record Control(Node node, Counter counter) {
    private record Answer(int code, String body) {}

    void listen(int port) throws IOException {
        // Otherwise each answer waits for a delayed ACK.
        System.setProperty("sun.net.httpserver.nodelay", "true");
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", port), 0);
        server.createContext("/", this::handle);
        server.setExecutor(Executors.newCachedThreadPool());
        server.start();
        System.out.println("control at http://127.0.0.1:" + server.getAddress().getPort());
    }

    private void handle(HttpExchange exchange) throws IOException {
        try (exchange) {
            String route = exchange.getRequestMethod() + " " + exchange.getRequestURI().getPath();
            byte[] argument = exchange.getRequestBody().readAllBytes();
            Answer answer;
            try {
                answer = answer(route, new String(argument, StandardCharsets.UTF_8).strip());
            } catch (IllegalArgumentException e) {
                answer = new Answer(400, e.toString());
            } catch (IllegalStateException e) {
                answer = new Answer(409, e.toString());
            }
            byte[] body = (answer.body() + "\n").getBytes(StandardCharsets.UTF_8);
            exchange.sendResponseHeaders(answer.code(), body.length);
            exchange.getResponseBody().write(body);
        }
    }

    private Answer answer(String route, String argument) {
        switch (route) {
            case "GET /status" -> {
                return new Answer(200, counter.statusJson(node.getLeaderId()));
            }
            case "POST /increment" -> {
                long by = argument.isEmpty() ? 1 : Long.parseLong(argument);
                Outcome outcome = await(done -> node.apply(Counter.increment(by, done)));
                return new Answer(200, Long.toString(outcome.value));
            }
            case "POST /snapshot" -> await(node::snapshot);
            case "POST /add-peer" -> await(done -> node.addPeer(peer(argument), done));
            case "POST /remove-peer" -> await(done -> node.removePeer(peer(argument), done));
            case "POST /add-learner" -> await(done -> node.addLearners(List.of(peer(argument)), done));
            case "POST /remove-learner" -> await(done -> node.removeLearners(List.of(peer(argument)), done));
            case "POST /transfer" -> await(done -> done.run(node.transferLeadershipTo(peer(argument))));
            default -> {
                return new Answer(404, "no route " + route);
            }
        }
        return new Answer(200, "ok");
    }

    private static Outcome await(Consumer<Outcome> operation) {
        Outcome outcome = new Outcome();
        operation.accept(outcome);
        Status status = outcome.status.join();
        if (!status.isOk()) {
            throw new IllegalStateException(status.toString());
        }
        return outcome;
    }

    private static PeerId peer(String address) {
        if (address.isEmpty()) {
            throw new IllegalArgumentException("send the peer's address as the body");
        }
        return JRaftUtils.getPeerId(address);
    }
}
