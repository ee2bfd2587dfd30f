package snapgate.jraft;

import com.alipay.sofa.jraft.storage.SnapshotThrottle;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;

/**
 * The nodes' own throttles. One does not tell its rate, and may be shared with other groups and with
 * JRaft's copier. So the child asks it for each grant, as that copier does.
 */
final class Throttles {
    private static final Map<Long, SnapshotThrottle> BY_NUMBER = new ConcurrentHashMap<>();
    private static final AtomicLong LAST_NUMBER = new AtomicLong();
    /** An application's own throttle may block. */
    private static final Executor ASKERS = Executors.newCachedThreadPool(work -> Threads.of("throttle", work));

    private Throttles() {}

    /** The number by which the child names it, or null if it is not to be asked. */
    static Long register(SnapshotThrottle throttle) {
        if (throttle == null || Settings.throttle() != null) {
            return null;
        }
        long number = LAST_NUMBER.incrementAndGet();
        BY_NUMBER.put(number, throttle);
        return number;
    }

    static void forget(Long number) {
        if (number != null) {
            BY_NUMBER.remove(number);
        }
    }

    static void grant(Message want, Child child) {
        SnapshotThrottle throttle = BY_NUMBER.get(want.number("throttle"));
        ASKERS.execute(() -> {
            // A node that has shut down has nothing left to protect.
            long bytes = want.number("bytes");
            try {
                bytes = throttle == null ? bytes : Math.max(0, throttle.throttledByThroughput(bytes));
            } finally {
                child.send(Message.of("grant").with("id", want.number("id")).with("bytes", bytes));
            }
        });
    }
}
