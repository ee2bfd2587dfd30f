package snapgate.jraft;

import java.util.ArrayList;
import java.util.List;

/** The system properties. The child checks their values, and says what is wrong with one. */
final class Settings {
    private Settings() {}

    static boolean isEnabled() {
        String value = get("enabled");
        return value == null || !value.matches("(?i)false|no|off|0");
    }

    static String binary() {
        return get("binary");
    }

    static String throttle() {
        return get("throttle");
    }

    /** Those that are the child's flags of the same names. */
    static List<String> flags() {
        List<String> flags = new ArrayList<>();
        for (String name : new String[] {"port", "throttle", "priority"}) {
            if (get(name) != null) {
                flags.add("--" + name + "=" + get(name));
            }
        }
        return flags;
    }

    /** A start script writes "not set" as an empty value. */
    private static String get(String name) {
        String value = System.getProperty("snapgate." + name, "").trim();
        return value.isEmpty() ? null : value;
    }
}
