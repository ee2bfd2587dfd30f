package snapgate.interop;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.alipay.sofa.jraft.rpc.RpcRequests.ErrorResponse;
import com.alipay.sofa.jraft.rpc.RpcRequests.GetFileRequest;
import com.alipay.sofa.jraft.rpc.RpcRequests.GetFileResponse;
import com.alipay.sofa.jraft.storage.FileService;
import com.alipay.sofa.jraft.storage.snapshot.SnapshotReader;
import com.alipay.sofa.jraft.storage.snapshot.ThroughputSnapshotThrottle;
import com.alipay.sofa.jraft.storage.snapshot.local.LocalSnapshotStorage;
import com.alipay.sofa.jraft.util.Endpoint;
import com.google.protobuf.Message;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Path;
import java.util.Base64;

/**
 * Registers a reader as a leader does, and puts requests to the handler behind JRaft's GetFile RPC.
 *
 * <p>Reads tab-separated lines {@code NAME OFFSET COUNT} and answers each with {@code ERRNO EOF
 * READ_SIZE BASE64}. The line {@code release} closes the reader and has no answer.
 */
public final class CallFileService {
    private CallFileService() {}

    /** Takes the store, and optionally a throttle in bytes a second. */
    public static void main(String[] args) throws IOException {
        LocalSnapshotStorage storage = Stores.open(Path.of(args[0]));
        // Only the text of the reader's URI: nothing listens there.
        storage.setServerAddr(new Endpoint("127.0.0.1", 8081));
        if (args.length > 1) {
            storage.setSnapshotThrottle(new ThroughputSnapshotThrottle(Long.parseLong(args[1]), 1));
        }
        SnapshotReader reader = storage.open();
        String uri = reader.generateURIForCopy();
        long readerId = Long.parseLong(uri.substring(uri.lastIndexOf('/') + 1));

        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            if (line.equals("release")) {
                reader.close();
            } else {
                System.out.println(answer(readerId, line.split("\t")));
            }
        }
    }

    private static String answer(long readerId, String[] fields) {
        GetFileRequest request = GetFileRequest.newBuilder()
                .setReaderId(readerId)
                .setFilename(fields[0])
                .setOffset(Long.parseLong(fields[1]))
                .setCount(Long.parseLong(fields[2]))
                .setReadPartly(true)
                .build();
        // The closure is used only for debug logging.
        Message answer = FileService.getInstance().handleGetFile(request, null);
        if (answer instanceof ErrorResponse error) {
            return error.getErrorCode() + "\tfalse\t0\t";
        }
        GetFileResponse response = (GetFileResponse) answer;
        return "0\t" + response.getEof()
                + "\t" + response.getReadSize()
                + "\t" + Base64.getEncoder().encodeToString(response.getData().toByteArray());
    }
}
