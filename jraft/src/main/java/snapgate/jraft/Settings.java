package snapgate.jraft;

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

    static String port() {
        return get("port");
    }

    static String throttle() {
        return get("throttle");
    }

    /** A start script writes "not set" as an empty value. */
    private static String get(String name) {
        String value = System.getProperty("snapgate." + name, "").trim();
        return value.isEmpty() ? null : value;
    }
}
