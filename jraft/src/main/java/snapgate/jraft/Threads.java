package snapgate.jraft;

/** The jar's threads, none of which keeps a JVM from exiting. */
final class Threads {
    private Threads() {}

    static Thread of(String job, Runnable work) {
        Thread thread = new Thread(work, "snapgate-".concat(job));
        thread.setDaemon(true);
        return thread;
    }
}
