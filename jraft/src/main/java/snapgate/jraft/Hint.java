package snapgate.jraft;

import com.alipay.sofa.jraft.entity.LocalStorageOutter.LocalSnapshotPbMeta;
import com.google.protobuf.ByteString;
import com.google.protobuf.UnknownFieldSet;
import java.nio.ByteBuffer;
import java.util.List;

/**
 * How a follower learns where the leader's child has pinned the snapshot: as one more field of the
 * meta that it gets over JRaft's own GetFile. Its text is the children's business. It holds the
 * reader's id, and so is as secret as the Raft RPC, which serves the same bytes.
 */
final class Hint {
    /**
     * A follower with the jar asks for this many bytes of the meta, where JRaft asks for one more. Any
     * leader sends the whole meta whatever the count, and ours pins nothing for other followers.
     */
    static final long ASKING_COUNT = Integer.MAX_VALUE - 1;
    /** Far from any number that JRaft or a fork would take next. Whoever does not know it drops it. */
    private static final int FIELD = 731_642;

    private Hint() {}

    /** `meta` and the result are ready to be flipped, as JRaft's file service does. */
    static ByteBuffer append(ByteBuffer meta, String hint) {
        UnknownFieldSet.Field value =
                UnknownFieldSet.Field.newBuilder().addLengthDelimited(ByteString.copyFromUtf8(hint)).build();
        byte[] field = UnknownFieldSet.newBuilder().addField(FIELD, value).build().toByteArray();
        ByteBuffer both = ByteBuffer.allocate(meta.position() + field.length);
        meta.flip();
        return both.put(meta).put(field);
    }

    /** Null if the leader has no jar. */
    static String in(LocalSnapshotPbMeta meta) {
        List<ByteString> values = meta.getUnknownFields().getField(FIELD).getLengthDelimitedList();
        return values.isEmpty() ? null : values.get(0).toStringUtf8();
    }
}
