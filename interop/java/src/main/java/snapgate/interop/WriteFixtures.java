package snapgate.interop;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.alipay.sofa.jraft.entity.LocalFileMetaOutter.FileSource;
import com.alipay.sofa.jraft.entity.LocalFileMetaOutter.LocalFileMeta;
import com.alipay.sofa.jraft.entity.RaftOutter.SnapshotMeta;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotWriter;
import com.alipay.sofa.jraft.storage.snapshot.local.LocalSnapshotStorage;
import com.alipay.sofa.jraft.util.CrcUtil;
import com.google.protobuf.ByteString;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;

/** Writes the stores under tests/fixtures through JRaft's own snapshot storage. */
public final class WriteFixtures {
    private static final List<String> COUNTER_PEERS =
            List.of("127.0.0.1:8081", "127.0.0.1:8082", "127.0.0.1:8083");

    /** A file of a snapshot; {@code meta} is null when the application gives none. */
    private record Entry(String name, byte[] content, LocalFileMeta meta) {}

    private WriteFixtures() {}

    /** Takes the directory to write the stores in. */
    public static void main(String[] args) throws IOException {
        if (args.length != 1) {
            throw new IllegalArgumentException("usage: WriteFixtures DIRECTORY");
        }
        Path fixtures = Path.of(args[0]);
        write(
                fixtures.resolve("counter"),
                position(1, 1).addAllPeers(COUNTER_PEERS).build(),
                List.of(new Entry("data", "0".getBytes(UTF_8), null)));
        write(fixtures.resolve("rich"), jointConfiguration(), richFiles());
        write(fixtures.resolve("empty"), position(7, 9).addPeers("127.0.0.1:8081").build(), List.of());
    }

    private static SnapshotMeta.Builder position(long index, long term) {
        return SnapshotMeta.newBuilder().setLastIncludedIndex(index).setLastIncludedTerm(term);
    }

    private static SnapshotMeta jointConfiguration() {
        return position(42, 3)
                .addAllPeers(List.of("10.0.0.1:8081", "10.0.0.2:8081:1", "node-3.example:8081::100"))
                .addAllOldPeers(List.of("10.0.0.1:8081", "10.0.0.9:8081"))
                .addAllLearners(List.of("10.0.1.1:8081", "10.0.1.2:8081"))
                .addOldLearners("10.0.1.9:8081")
                .build();
    }

    private static List<Entry> richFiles() {
        // Seeded, so that a second run writes the same bytes.
        byte[] table = new byte[20_000];
        new Random(42).nextBytes(table);
        // One byte of each kind that protobuf's text form escapes differently.
        byte[] binary = {0, 1, 7, 8, '\t', '\n', 11, 12, '\r', '"', '\'', '\\', 'a', 0x7f, (byte) 0x80, (byte) 0xff};
        return List.of(
                new Entry("db/sst/000042.sst", table,
                        LocalFileMeta.newBuilder()
                                .setChecksum(Long.toHexString(CrcUtil.crc64(table)))
                                .setSource(FileSource.FILE_SOURCE_LOCAL)
                                .setUserMeta(ByteString.copyFrom(binary))
                                .build()),
                new Entry("db/CURRENT", "MANIFEST-000005\n".getBytes(UTF_8),
                        LocalFileMeta.newBuilder().setChecksum("any text: é").build()),
                new Entry("数据/快照.txt", "你好\n".getBytes(UTF_8),
                        LocalFileMeta.newBuilder()
                                .setUserMeta(ByteString.copyFromUtf8("{\"rows\":1}"))
                                .build()),
                new Entry("100% full.log", "a space and a percent sign\n".getBytes(UTF_8), null),
                new Entry("empty", new byte[0], null),
                new Entry("shared.ref", "listed as a reference\n".getBytes(UTF_8),
                        LocalFileMeta.newBuilder().setSource(FileSource.FILE_SOURCE_REFERENCE).build()));
    }

    /** Publishes one snapshot in {@code store}, and JRaft's text form of its meta beside the store. */
    private static void write(Path store, SnapshotMeta meta, List<Entry> entries) throws IOException {
        if (Files.exists(store)) {
            // JRaft keeps a published snapshot when given another of the same index.
            throw new IOException(store + " exists; remove it first");
        }
        LocalSnapshotStorage storage = Stores.open(store);
        try (SnapshotWriter writer = storage.create()) {
            for (Entry entry : entries) {
                Path file = Path.of(writer.getPath(), entry.name());
                Files.createDirectories(file.getParent());
                Files.write(file, entry.content());
                writer.addFile(entry.name(), entry.meta());
            }
            writer.saveMeta(meta);
        }
        Files.writeString(store.resolveSibling(store.getFileName() + ".txt"), Stores.metaText(storage));
    }
}
