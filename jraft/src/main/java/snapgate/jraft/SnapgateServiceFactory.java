package snapgate.jraft;

import com.alipay.sofa.jraft.JRaftServiceFactory;
import com.alipay.sofa.jraft.core.DefaultJRaftServiceFactory;
import com.alipay.sofa.jraft.entity.codec.LogEntryCodecFactory;
import com.alipay.sofa.jraft.option.NodeOptions;
import com.alipay.sofa.jraft.option.RaftOptions;
import com.alipay.sofa.jraft.storage.LogStorage;
import com.alipay.sofa.jraft.storage.RaftMetaStorage;
import com.alipay.sofa.jraft.storage.SnapshotStorage;
import com.alipay.sofa.jraft.storage.snapshot.local.LocalSnapshotStorage;
import com.alipay.sofa.jraft.util.JRaftServiceLoader;
import com.alipay.sofa.jraft.util.SPI;
import java.lang.reflect.Field;
import java.util.Arrays;
import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The jar's way in. JRaft picks the factory with the highest priority on its class path, and this
 * one leaves everything but the snapshot storage to the factory that would have been picked.
 */
@SPI(name = "snapgate", priority = Integer.MAX_VALUE)
public final class SnapgateServiceFactory implements JRaftServiceFactory {
    private static final Logger LOG = LoggerFactory.getLogger(SnapgateServiceFactory.class);
    /** The private fields of JRaft's storage that a factory can set. It has no getters for them. */
    private static final List<String> SETTINGS =
            Arrays.asList("path", "tempPath", "addr", "filterBeforeCopyRemote", "snapshotThrottle");

    private final JRaftServiceFactory delegate;

    /** For JRaft's service loader. */
    public SnapgateServiceFactory() throws ReflectiveOperationException {
        this(runnerUp());
    }

    private SnapgateServiceFactory(JRaftServiceFactory delegate) {
        this.delegate = delegate;
    }

    /** For an application that calls {@code NodeOptions.setServiceFactory}, and so asks no loader. */
    public static JRaftServiceFactory wrap(JRaftServiceFactory factory) {
        return factory instanceof SnapgateServiceFactory ? factory : new SnapgateServiceFactory(factory);
    }

    /** It walks the classes, since the loader's other methods would construct this one again. */
    private static JRaftServiceFactory runnerUp() throws ReflectiveOperationException {
        Class<JRaftServiceFactory> best = null;
        Iterator<Class<JRaftServiceFactory>> all =
                JRaftServiceLoader.load(JRaftServiceFactory.class).classIterator();
        while (all.hasNext()) {
            Class<JRaftServiceFactory> next = all.next();
            if (!next.equals(SnapgateServiceFactory.class)
                    && (best == null || priority(next) > priority(best))) {
                best = next;
            }
        }
        // A shaded jar may have kept only our service file.
        return best == null ? new DefaultJRaftServiceFactory() : best.getConstructor().newInstance();
    }

    private static int priority(Class<?> factory) {
        SPI spi = factory.getAnnotation(SPI.class);
        return spi == null ? 0 : spi.priority();
    }

    /** Up to JRaft 1.3.12. */
    @Override
    public SnapshotStorage createSnapshotStorage(String uri, RaftOptions options) {
        return choose(delegate.createSnapshotStorage(uri, options), () -> new Storage(uri, options), uri);
    }

    /** From JRaft 1.3.13 on. */
    @Override
    public SnapshotStorage createSnapshotStorage(NodeOptions options) {
        String uri = options.getSnapshotUri();
        return choose(
                delegate.createSnapshotStorage(options),
                () -> new Storage(uri, options.getSnapshotTempUri(), options.getRaftOptions()),
                uri);
    }

    private static SnapshotStorage choose(SnapshotStorage theirs, Supplier<Storage> make, String uri) {
        if (!Settings.isEnabled() || theirs instanceof Storage) {
            return theirs;
        }
        if (theirs != null && theirs.getClass() == LocalSnapshotStorage.class) {
            Storage ours = make.get();
            if (areSetAlike(theirs, ours)) {
                return ours;
            }
        }
        LOG.info("snapgate stands aside for {}: the application has its own snapshot storage", uri);
        return theirs;
    }

    /** A factory may have chosen another directory or throttle, and the node must not lose that. */
    private static boolean areSetAlike(SnapshotStorage theirs, Storage ours) {
        try {
            for (Field field : LocalSnapshotStorage.class.getDeclaredFields()) {
                if (SETTINGS.contains(field.getName())) {
                    field.setAccessible(true);
                    if (!Objects.equals(field.get(theirs), field.get(ours))) {
                        return false;
                    }
                }
            }
            return true;
        } catch (ReflectiveOperationException | RuntimeException unknown) {
            return false;
        }
    }

    @Override
    public LogStorage createLogStorage(String uri, RaftOptions options) {
        return delegate.createLogStorage(uri, options);
    }

    @Override
    public RaftMetaStorage createRaftMetaStorage(String uri, RaftOptions options) {
        return delegate.createRaftMetaStorage(uri, options);
    }

    @Override
    public LogEntryCodecFactory createLogEntryCodecFactory() {
        return delegate.createLogEntryCodecFactory();
    }
}
