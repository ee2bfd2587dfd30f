package snapgate.counter;

import java.util.HashMap;
import java.util.Map;

/** Arguments of the form {@code --name=value}. Reading one consumes it, so a typo is left over. */
final class Flags {
    private final Map<String, String> values = new HashMap<>();

    Flags(String[] args) {
        for (String arg : args) {
            String[] parts = arg.split("=", 2);
            if (parts.length != 2 || !arg.startsWith("--")) {
                throw new IllegalArgumentException("expected --name=value, not " + arg);
            }
            values.put(parts[0].substring(2), parts[1]);
        }
    }

    String required(String name) {
        String value = values.remove(name);
        if (value == null) {
            throw new IllegalArgumentException("--" + name + " is required");
        }
        return value;
    }

    String text(String name, String fallback) {
        return values.containsKey(name) ? required(name) : fallback;
    }

    int number(String name, int fallback) {
        return values.containsKey(name) ? Integer.parseInt(required(name)) : fallback;
    }

    void refuseTheRest() {
        if (!values.isEmpty()) {
            throw new IllegalArgumentException("unknown flags: " + values.keySet());
        }
    }
}
