import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse;
import java.net.http.HttpResponse.BodyHandler;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.List;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

/**
 * Copies a gateway's only store with HttpClient, resuming files that are partly there.
 *
 * <p>The arguments are {@code URL DEST NAME...}. $TOKEN is the bearer token and $SSL_CERT_FILE the
 * CA, if there are any.
 */
final class Download {
    // It keeps its default of HTTP/2, so the gateway has to decline h2c and ALPN's h2.
    private final HttpClient client;

    private Download() throws IOException, GeneralSecurityException {
        String ca = System.getenv().getOrDefault("SSL_CERT_FILE", "");
        SSLContext tls = ca.isEmpty() ? SSLContext.getDefault() : trusting(Path.of(ca));
        client = HttpClient.newBuilder().sslContext(tls).build();
    }

    public static void main(String[] args) throws Exception {
        Download download = new Download();
        String reader = download.send(request("POST", args[0] + "/readers"), BodyHandlers.ofString(), 201)
                .headers().firstValue("Location").orElseThrow();
        String files = reader.replace("/readers/", "/files/");
        for (String name : List.of(args).subList(2, args.length)) {
            // URLEncoder is for forms, where a space is a plus.
            String escaped = URLEncoder.encode(name, StandardCharsets.UTF_8).replace("+", "%20");
            download.save(files + "/" + escaped, Path.of(args[1], name));
        }
        download.send(request("DELETE", reader), BodyHandlers.discarding(), 204);
    }

    private void save(String url, Path path) throws IOException, InterruptedException {
        Files.createDirectories(path.getParent());
        long offset = Files.exists(path) ? Files.size(path) : 0;
        HttpRequest.Builder get = request("GET", url);
        if (offset > 0) {
            get.header("Range", "bytes=" + offset + "-");
        }
        send(get, BodyHandlers.ofFile(path, StandardOpenOption.CREATE, StandardOpenOption.APPEND),
                offset > 0 ? 206 : 200);
    }

    private <T> HttpResponse<T> send(HttpRequest.Builder request, BodyHandler<T> body, int status)
            throws IOException, InterruptedException {
        HttpResponse<T> response = client.send(request.build(), body);
        if (response.statusCode() != status) {
            throw new IOException(response.toString());
        }
        return response;
    }

    private static HttpRequest.Builder request(String method, String url) {
        HttpRequest.Builder request = HttpRequest.newBuilder(URI.create(url)).method(method, BodyPublishers.noBody());
        String token = System.getenv().getOrDefault("TOKEN", "");
        return token.isEmpty() ? request : request.header("Authorization", "Bearer " + token);
    }

    private static SSLContext trusting(Path ca) throws IOException, GeneralSecurityException {
        KeyStore roots = KeyStore.getInstance(KeyStore.getDefaultType());
        roots.load(null, null);
        try (InputStream pem = Files.newInputStream(ca)) {
            roots.setCertificateEntry("ca", CertificateFactory.getInstance("X.509").generateCertificate(pem));
        }
        TrustManagerFactory trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        trust.init(roots);
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);
        return context;
    }
}
