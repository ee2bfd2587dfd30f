package snapgate.jraft;

import com.alipay.sofa.jraft.storage.SnapshotThrottle;
import java.lang.ref.WeakReference;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The nodes' own throttles. One does not tell its rate, and may be shared with other groups and with
 * JRaft's copier. So the child asks it for each grant, as that copier does.
 */
final class Throttles {
    private static final Logger LOG = LoggerFactory.getLogger(Throttles.class);
    /** Weak, since JRaft never tells a storage that its node has shut down. */
    private static final Map<Long, WeakReference<SnapshotThrottle>> BY_NUMBER = new ConcurrentHashMap<>();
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
        BY_NUMBER.values().removeIf(gone -> gone.get() == null);
        BY_NUMBER.put(number, new WeakReference<>(throttle));
        return number;
    }

    static void grant(Message want, Child child) {
        ASKERS.execute(() -> {
            long bytes = ask(want.number("throttle"), want.number("bytes"));
            child.send(Message.of("grant").with("id", want.number("id")).with("bytes", bytes));
        });
    }

    private static long ask(long number, long bytes) {
        WeakReference<SnapshotThrottle> known = BY_NUMBER.get(number);
        SnapshotThrottle throttle = known == null ? null : known.get();
        try {
            // A node that is gone has nothing left to protect.
            return throttle == null ? bytes : Math.max(0, throttle.throttledByThroughput(bytes));
        } catch (RuntimeException e) {
            LOG.debug("the node's throttle has failed, and is asked again", e);
            return 0;
        }
    }
}
