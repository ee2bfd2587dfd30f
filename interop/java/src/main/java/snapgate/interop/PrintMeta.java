package snapgate.interop;

import java.io.IOException;
import java.nio.file.Path;

/** Prints the meta of a store's newest snapshot in JRaft's text form. */
public final class PrintMeta {
    private PrintMeta() {}

    /** Takes the store. */
    public static void main(String[] args) throws IOException {
        System.out.print(Stores.metaText(Stores.open(Path.of(args[0]))));
    }
}
