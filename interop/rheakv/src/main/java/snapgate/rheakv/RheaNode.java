package snapgate.rheakv;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.alipay.sofa.jraft.Status;
import com.alipay.sofa.jraft.closure.SynchronizedClosure;
import com.alipay.sofa.jraft.rhea.RegionEngine;
import com.alipay.sofa.jraft.rhea.client.DefaultRheaKVStore;
import com.alipay.sofa.jraft.rhea.options.MemoryDBOptions;
import com.alipay.sofa.jraft.rhea.options.PlacementDriverOptions;
import com.alipay.sofa.jraft.rhea.options.RegionEngineOptions;
import com.alipay.sofa.jraft.rhea.options.RheaKVStoreOptions;
import com.alipay.sofa.jraft.rhea.options.RocksDBOptions;
import com.alipay.sofa.jraft.rhea.options.StoreEngineOptions;
import com.alipay.sofa.jraft.rhea.storage.KVEntry;
import com.alipay.sofa.jraft.rhea.storage.KVIterator;
import com.alipay.sofa.jraft.rhea.storage.StorageType;
import com.alipay.sofa.jraft.util.Endpoint;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;
import java.util.concurrent.Callable;
import java.util.zip.CRC32;

/**
 * A RheaKV member with a fake placement driver. It prints {@code ready} once each region has a
 * leader, then answers each line of standard input with one line until the input ends:
 *
 * <pre>
 * put KEY=VALUE...   ok
 * delete KEY         ok
 * scan               KEY=VALUE...
 * local              KEY=CRC32..., of what this member's own database holds just now
 * snapshot           ok, once every region has published one
 * </pre>
 */
public final class RheaNode {
    /** Region n holds the keys from bound n - 1 up to bound n. Null is no bound. */
    private static final String[] BOUNDS = bounds(System.getProperty("rheakv.splits"));

    private static final long TIMEOUT_MILLIS = 60_000;
    private static final long RETRY_MILLIS = 200;

    private final DefaultRheaKVStore store = new DefaultRheaKVStore();

    private RheaNode() {}

    /**
     * Takes a directory, a port, {@code RocksDB} or {@code Memory}, {@code serial} or {@code parallel},
     * and the members' addresses. The property {@code rheakv.splits} lists the keys between regions.
     */
    public static void main(String[] args) {
        try {
            RheaNode node = new RheaNode();
            node.start(options(
                    Path.of(args[0]),
                    new Endpoint("127.0.0.1", Integer.parseInt(args[1])),
                    StorageType.valueOf(args[2]),
                    args[3].equals("parallel"),
                    args[4]));
            System.out.println("ready");
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                System.out.println(node.answer(List.of(line.split(" "))));
            }
        } catch (Exception e) {
            e.printStackTrace();
            // RheaKV's threads would keep the JVM alive.
            System.exit(1);
        }
        System.exit(0);
    }

    private static String[] bounds(String splits) {
        List<String> bounds = new ArrayList<>(List.of(splits.split(",")));
        // No splits make one region, whose snapshot is a backup of the whole database.
        bounds.remove("");
        bounds.add(0, null);
        bounds.add(null);
        return bounds.toArray(String[]::new);
    }

    private static RheaKVStoreOptions options(
            Path directory, Endpoint self, StorageType storage, boolean parallelZip, String members) {
        List<RegionEngineOptions> regions = new ArrayList<>();
        for (int id = 1; id < BOUNDS.length; id++) {
            RegionEngineOptions region = new RegionEngineOptions();
            region.setRegionId((long) id);
            region.setStartKey(BOUNDS[id - 1]);
            region.setEndKey(BOUNDS[id]);
            regions.add(region);
        }
        RocksDBOptions rocks = new RocksDBOptions();
        rocks.setDbPath(directory.resolve("db").toString());

        StoreEngineOptions engine = new StoreEngineOptions();
        engine.setStorageType(storage);
        engine.setRocksDBOptions(rocks);
        engine.setMemoryDBOptions(new MemoryDBOptions());
        engine.setRaftDataPath(directory.resolve("raft").toString());
        engine.setServerAddress(self);
        engine.setRegionEngineOptionsList(regions);

        PlacementDriverOptions driver = new PlacementDriverOptions();
        driver.setFake(true);

        RheaKVStoreOptions options = new RheaKVStoreOptions();
        options.setPlacementDriverOptions(driver);
        options.setStoreEngineOptions(engine);
        options.setInitialServerList(members);
        // A scan then also waits until this member has applied every write.
        options.setOnlyLeaderRead(false);
        options.setUseParallelCompress(parallelZip);
        options.setFutureTimeoutMillis(TIMEOUT_MILLIS);
        return options;
    }

    private void start(RheaKVStoreOptions options) {
        if (!store.init(options)) {
            throw new IllegalStateException("RheaKV did not start");
        }
        for (long id = 1; id < BOUNDS.length; id++) {
            store.getPlacementDriverClient().getLeader(id, true, TIMEOUT_MILLIS);
        }
    }

    private String answer(List<String> words) throws Exception {
        return switch (words.get(0)) {
            case "put" -> put(words.subList(1, words.size()));
            case "delete" -> write(() -> store.bDelete(words.get(1)));
            case "scan" -> scan();
            case "local" -> local();
            case "snapshot" -> snapshot();
            default -> throw new IllegalArgumentException("unknown command " + words.get(0));
        };
    }

    private String put(List<String> pairs) throws Exception {
        List<KVEntry> entries = new ArrayList<>();
        for (String pair : pairs) {
            String[] halves = pair.split("=", 2);
            entries.add(new KVEntry(halves[0].getBytes(UTF_8), halves[1].getBytes(UTF_8)));
        }
        return write(() -> store.bPut(entries));
    }

    /** RheaKV's client gives up before a region that has lost its leader can elect another. */
    private static String write(Callable<Boolean> attempt) throws Exception {
        long deadline = System.currentTimeMillis() + TIMEOUT_MILLIS;
        while (true) {
            try {
                return attempt.call() ? "ok" : "refused";
            } catch (Exception e) {
                if (System.currentTimeMillis() > deadline) {
                    throw e;
                }
                Thread.sleep(RETRY_MILLIS);
            }
        }
    }

    private String scan() {
        StringJoiner pairs = new StringJoiner(" ");
        for (KVEntry entry : store.bScan((byte[]) null, null)) {
            pairs.add(new String(entry.getKey(), UTF_8) + "=" + new String(entry.getValue(), UTF_8));
        }
        return pairs.toString();
    }

    @SuppressWarnings("try") // The iterator's close() declares any exception.
    private String local() throws Exception {
        StringJoiner pairs = new StringJoiner(" ");
        try (KVIterator entries = store.getStoreEngine().getRawKVStore().localIterator()) {
            for (entries.seekToFirst(); entries.isValid(); entries.next()) {
                CRC32 crc = new CRC32();
                crc.update(entries.value());
                pairs.add(new String(entries.key(), UTF_8) + "=" + crc.getValue());
            }
        }
        return pairs.toString();
    }

    private String snapshot() throws InterruptedException {
        for (RegionEngine region : store.getStoreEngine().getAllRegionEngines()) {
            SynchronizedClosure done = new SynchronizedClosure();
            region.getNode().snapshot(done);
            Status status = done.await();
            if (!status.isOk()) {
                return status.toString();
            }
        }
        return "ok";
    }
}
