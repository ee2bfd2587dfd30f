package snapgate.jraft;

import java.io.IOException;
import java.io.InputStream;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.List;
import org.apache.commons.io.FileUtils;

/** Finding the program, and starting it. */
final class Binary {
    /** Starts the name of the directory that it is unpacked in. */
    static final String DIRECTORY = ".snapgate-binary-";
    private static final int WRITABLE_BY_OTHERS = 0022;
    private static final int STICKY = 01000;

    private Binary() {}

    /** `store` is a directory of the node's, in case the temporary one does not serve. */
    static Process start(List<String> arguments, Path store) throws IOException {
        if (Settings.binary() != null) {
            return run(Settings.binary(), arguments);
        }
        String arch = System.getProperty("os.arch").replace("amd64", "x86_64");
        URL bundled = Binary.class.getResource(System.getProperty("os.name") + "-" + arch + "/snapgate");
        StringBuilder failures = new StringBuilder();
        if (bundled != null) {
            // The first may be mounted noexec or read-only, or be open to other users.
            for (Path place : new Path[] {Paths.get(System.getProperty("java.io.tmpdir")), store}) {
                try {
                    return unpackAndRun(bundled, place, arguments);
                } catch (IOException e) {
                    failures.append("cannot run the jar's own from ").append(place).append(": ");
                    failures.append(e.getMessage()).append("; ");
                }
            }
        }
        try {
            return run("snapgate", arguments);
        } catch (IOException e) {
            throw new IOException(failures + e.getMessage(), e);
        }
    }

    /** The file is deleted once it runs, so none is left for anyone to find or replace. */
    private static Process unpackAndRun(URL bundled, Path place, List<String> arguments) throws IOException {
        // Only we may enter it.
        Path directory = Files.createTempDirectory(place.toRealPath(), DIRECTORY);
        Path binary = directory.resolve("snapgate");
        try (InputStream bytes = bundled.openStream()) {
            // An application that fails to start may exit just now, and do so again and again.
            directory.toFile().deleteOnExit();
            binary.toFile().deleteOnExit();
            requireOursAlone(directory);
            Files.copy(bytes, binary);
            Files.setPosixFilePermissions(binary, PosixFilePermissions.fromString("r-x------"));
            return run(binary.toString(), arguments);
        } finally {
            // On NFS a program that runs cannot be deleted, and that must not lose us the process.
            FileUtils.deleteQuietly(directory.toFile());
        }
    }

    /** Whoever can rename a directory above ours can put another in its place. */
    private static void requireOursAlone(Path directory) throws IOException {
        Object us = Files.getAttribute(directory, "unix:uid");
        for (Path above = directory.getParent(); above != null; above = above.getParent()) {
            Object owner = Files.getAttribute(above, "unix:uid");
            int mode = (Integer) Files.getAttribute(above, "unix:mode");
            boolean isOpen = (mode & WRITABLE_BY_OTHERS) != 0 && (mode & STICKY) == 0;
            if (isOpen || !(owner.equals(us) || owner.equals(0))) {
                throw new IOException("another user can change " + above);
            }
        }
    }

    private static Process run(String program, List<String> arguments) throws IOException {
        List<String> command = new ArrayList<>(arguments);
        command.add(0, program);
        ProcessBuilder builder = new ProcessBuilder(command);
        // They are meant for a gateway or a fetch beside the node.
        builder.environment().keySet().removeIf(name -> name.startsWith("SNAPGATE_"));
        return builder.start();
    }
}
