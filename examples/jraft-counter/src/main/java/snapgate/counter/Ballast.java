package snapgate.counter;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Optional;
import java.util.SplittableRandom;
import java.util.stream.Stream;

/**
 * Incompressible files that give a snapshot the weight of a database. Like an LSM tree's tables,
 * they never change and are hard-linked from one snapshot to the next.
 *
 * <p>A file is named {@code ballast-SLOT-GENERATION-SIZE} and its bytes follow from that name, so
 * any node can check any snapshot.
 *
 * @param churn how many of the files are replaced whenever the count has changed
 */
record Ballast(int files, int bytes, int churn) {
    private static final String PREFIX = "ballast-";
    private static final int PIECE = 64 << 10;

    private interface Sink {
        void accept(byte[] piece, int length) throws IOException;
    }

    /** Fills the snapshot being written in {@code dir}, and returns the names to list. */
    List<String> save(Path dir, long count) throws IOException {
        List<Path> snapshots;
        try (Stream<Path> store = Files.list(dir.getParent())) {
            snapshots = store.filter(p -> p.getFileName().toString().startsWith("snapshot_")).toList();
        }
        List<String> names = new ArrayList<>();
        for (int slot = 0; slot < files; slot++) {
            String name = PREFIX + slot + "-" + (slot < churn ? Math.abs(count) : 0) + "-" + bytes;
            Optional<Path> old =
                    snapshots.stream().map(s -> s.resolve(name)).filter(Files::exists).findAny();
            if (old.isPresent()) {
                Files.createLink(dir.resolve(name), old.get());
            } else {
                try (OutputStream out = Files.newOutputStream(dir.resolve(name))) {
                    generate(name, (piece, length) -> out.write(piece, 0, length));
                }
            }
            names.add(name);
        }
        return names;
    }

    /** Compares every byte of the listed ballast with what its name promises. */
    static void check(Path dir, Collection<String> listed) throws IOException {
        byte[] found = new byte[PIECE];
        for (String name : listed.stream().filter(n -> n.startsWith(PREFIX)).toList()) {
            try (InputStream in = Files.newInputStream(dir.resolve(name))) {
                generate(name, (piece, length) -> {
                    if (!Arrays.equals(piece, 0, length, found, 0, in.readNBytes(found, 0, length))) {
                        throw new IOException(name + " is damaged");
                    }
                });
                if (in.read() != -1) {
                    throw new IOException(name + " is too long");
                }
            }
        }
    }

    private static void generate(String name, Sink sink) throws IOException {
        long[] parts = Stream.of(name.split("-")).skip(1).mapToLong(Long::parseLong).toArray();
        SplittableRandom random = new SplittableRandom(parts[0] << 40 ^ parts[1]).split();
        ByteBuffer piece = ByteBuffer.allocate(PIECE);
        for (long left = parts[2]; left > 0; left -= PIECE) {
            int length = (int) Math.min(left, PIECE);
            for (int at = 0; at < length; at += Long.BYTES) {
                piece.putLong(at, random.nextLong());
            }
            sink.accept(piece.array(), length);
        }
    }
}
