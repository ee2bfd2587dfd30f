package snapgate.jraft;

/**
 * When to leave a store's install to JRaft's copier.
 *
 * <p>It outlasts one request. By the time that we give up, the request may have timed out and its
 * URI be dead, and then only the next request can be given to that copier.
 */
final class Setbacks {
    /** Enough for a child on each side to be killed before a byte has moved. */
    private static final int MAX_FRUITLESS = 3;

    private String leader;
    private int fruitless;
    private String reasonToStop;

    /** Why not to try this leader's child again, or null. */
    synchronized String reasonToStop(String leader) {
        if (!leader.equals(this.leader)) {
            clear();
            this.leader = leader;
        }
        return reasonToStop;
    }

    synchronized void note(String reason, boolean isTransient, boolean broughtBytes) {
        fruitless = broughtBytes ? 0 : fruitless + 1;
        if (!isTransient || fruitless >= MAX_FRUITLESS) {
            reasonToStop = reason;
        }
    }

    synchronized void clear() {
        fruitless = 0;
        reasonToStop = null;
    }
}
