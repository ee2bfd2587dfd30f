package snapgate.jraft;

import java.io.UnsupportedEncodingException;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.StringJoiner;

/** One line to or from the child, encoded as a URL's query. src/child/protocol.rs has the fields. */
final class Message {
    private final Map<String, String> fields = new LinkedHashMap<>();

    static Message of(String op) {
        return new Message().with("op", op);
    }

    /** Throws IllegalArgumentException for what is no such line. */
    static Message parse(String line) throws UnsupportedEncodingException {
        Message message = new Message();
        for (String field : line.split("&")) {
            String[] parts = field.split("=", 2);
            if (parts.length != 2) {
                throw new IllegalArgumentException("it does not speak the jar's protocol");
            }
            message.with(parts[0], URLDecoder.decode(parts[1], "UTF-8"));
        }
        return message;
    }

    /** A null value is left out. */
    Message with(String name, Object value) {
        if (value != null) {
            fields.put(name, value.toString());
        }
        return this;
    }

    boolean is(String op) {
        return op.equals(text("op"));
    }

    /** Whether it is a failure after which the child advises this. */
    boolean advises(String next) {
        return next.equals(text("next"));
    }

    String text(String name) {
        return fields.get(name);
    }

    long number(String name) {
        return Long.parseLong(text(name));
    }

    String encode() throws UnsupportedEncodingException {
        StringJoiner line = new StringJoiner("&");
        for (Map.Entry<String, String> field : fields.entrySet()) {
            line.add(field.getKey() + "=" + URLEncoder.encode(field.getValue(), "UTF-8"));
        }
        return line.toString();
    }
}
