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
import java.util.Iterator;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The jar's way in. JRaft picks the factory with the highest priority on its class path, and this
 * one leaves everything but the snapshot storage to the factory that would have been picked.
 */
@SPI(name = "snapgate", priority = Integer.MAX_VALUE)
public final class SnapgateServiceFactory implements JRaftServiceFactory {
    private static final Logger LOG = LoggerFactory.getLogger(SnapgateServiceFactory.class);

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
        SnapshotStorage theirs = delegate.createSnapshotStorage(uri, options);
        return mayReplace(theirs, uri) ? new Storage(uri, options) : theirs;
    }

    /** From JRaft 1.3.13 on. */
    @Override
    public SnapshotStorage createSnapshotStorage(NodeOptions options) {
        SnapshotStorage theirs = delegate.createSnapshotStorage(options);
        String uri = options.getSnapshotUri();
        return mayReplace(theirs, uri)
                ? new Storage(uri, options.getSnapshotTempUri(), options.getRaftOptions())
                : theirs;
    }

    private static boolean mayReplace(SnapshotStorage theirs, String uri) {
        if (!Settings.isEnabled()) {
            return false;
        }
        if (theirs.getClass() == LocalSnapshotStorage.class && uri.equals(pathOf(theirs))) {
            return true;
        }
        LOG.info("snapgate stands aside for {}: the application has its own snapshot storage", uri);
        return false;
    }

    /** A factory may have chosen another directory, and the node must not start without it. */
    private static Object pathOf(SnapshotStorage storage) {
        try {
            Field path = LocalSnapshotStorage.class.getDeclaredField("path");
            path.setAccessible(true);
            return path.get(storage);
        } catch (ReflectiveOperationException | RuntimeException unknown) {
            return null;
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
