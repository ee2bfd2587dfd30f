//! TLS for both sides, from PEM files.
//!
//! Every file is checked as it is loaded, so that an error names the file and not a later
//! handshake.

use std::{path::Path, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{
        CertificateDer, PrivateKeyDer, ServerName, UnixTime,
        pem::{self, PemObject},
    },
    server::{ParsedCertificate, WebPkiClientVerifier, danger::ClientCertVerifier},
};
use rustls_platform_verifier::BuilderVerifierExt;

use super::file::{CredentialError, read_text};

/// A certificate chain's file, and its key's.
pub type CertAndKey<'a> = (&'a Path, &'a Path);

/// The gateway's side.
pub struct Server {
    pub config: Arc<ServerConfig>,
    /// Checks a client's certificate against the client CAs, if there are any.
    pub client_verifier: Option<Arc<dyn ClientCertVerifier>>,
}

/// A client certificate is asked for but not demanded, since probes have none.
pub fn server(
    cert_and_key: CertAndKey<'_>,
    client_ca: Option<&Path>,
) -> Result<Server, CredentialError> {
    let builder =
        ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.expect("the provider has suites for both versions");
    let client_verifier = client_ca.map(client_verifier).transpose()?;
    let builder = match &client_verifier {
        None => builder.with_no_client_auth(),
        Some(verifier) => builder.with_client_cert_verifier(verifier.clone()),
    };
    let mut config = with_cert_and_key(cert_and_key, |chain, key| {
        builder.with_single_cert(chain, key)
    })?;
    config.ignore_client_order = true;
    config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
    Ok(Server {
        config: Arc::new(config),
        client_verifier,
    })
}

fn client_verifier(ca: &Path) -> Result<Arc<dyn ClientCertVerifier>, CredentialError> {
    let roots = roots(ca, &certificates("--tls-client-ca", ca)?)?;
    WebPkiClientVerifier::builder_with_provider(roots, provider())
        .allow_unauthenticated()
        .build()
        .map_err(|cause| CredentialError::new(ca, cause))
}

/// Without a `ca`, the system's roots are trusted.
pub fn client(
    ca: Option<&Path>,
    cert_and_key: Option<CertAndKey<'_>>,
) -> Result<ClientConfig, CredentialError> {
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.expect("the provider has suites for both versions");
    let builder = match ca {
        None => (builder.with_platform_verifier())
            .map_err(|cause| CredentialError::new(Path::new("the system's roots"), cause))?,
        Some(path) => {
            let certificates = certificates("--tls-ca", path)?;
            let roots = roots(path, &certificates)?;
            let chains = WebPkiServerVerifier::builder_with_provider(roots, provider()).build();
            let chains = chains.map_err(|cause| CredentialError::new(path, cause))?;
            let verifier = Arc::new(Trusted {
                chains,
                certificates,
            });
            builder
                .dangerous()
                .with_custom_certificate_verifier(verifier)
        }
    };
    match cert_and_key {
        None => Ok(builder.with_no_client_auth()),
        Some(cert_and_key) => with_cert_and_key(cert_and_key, |chain, key| {
            builder.with_client_auth_cert(chain, key)
        }),
    }
}

/// AES-128-GCM comes first, as the fastest on servers' processors.
pub(super) fn provider() -> Arc<CryptoProvider> {
    use aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256;
    let mut provider = aws_lc_rs::default_provider();
    provider
        .cipher_suites
        .sort_by_key(|suite| *suite != TLS13_AES_128_GCM_SHA256);
    Arc::new(provider)
}

fn with_cert_and_key<T>(
    (chain, key): CertAndKey<'_>,
    build: impl FnOnce(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) -> Result<T, rustls::Error>,
) -> Result<T, CredentialError> {
    let certificates = certificates("--tls-cert", chain)?;
    check_own_certificate(chain, &certificates[0])?;
    let private = PrivateKeyDer::from_pem_slice(read_pem("--tls-key", key)?.as_bytes());
    let private = private.map_err(|error| bad_pem(key, "unencrypted private key", &error))?;
    build(certificates, private).map_err(|cause| {
        let chain = chain.display();
        CredentialError::new(
            key,
            format_args!("it is not a key for the certificate {chain}: {cause}"),
        )
    })
}

/// rustls first parses the certificate to match it with the key, which would get the blame.
fn check_own_certificate(path: &Path, certificate: &CertificateDer) -> Result<(), CredentialError> {
    let fault = match webpki::EndEntityCert::try_from(certificate) {
        Ok(_) => return Ok(()),
        Err(webpki::Error::UnsupportedCertVersion) => {
            "it is an X.509 version 1 certificate, and version 3 is needed. Sign it again with an \
             extension, as by adding to `openssl x509 -req`: -extfile <(echo subjectAltName=DNS:NAME)"
                .into()
        }
        Err(cause) => format!("its first certificate is not valid: {cause}"),
    };
    Err(CredentialError::new(path, fault))
}

/// At least one.
fn certificates(flag: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, CredentialError> {
    let text = read_pem(flag, path)?;
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(pem::Error::NoItemsFound),
        found => found,
    }
    .map_err(|error| bad_pem(path, "certificate", &error))
}

fn roots(path: &Path, cas: &[CertificateDer]) -> Result<Arc<RootCertStore>, CredentialError> {
    let mut roots = RootCertStore::empty();
    for certificate in cas {
        roots
            .add(certificate.clone())
            .map_err(|cause| CredentialError::new(path, cause))?;
    }
    Ok(Arc::new(roots))
}

/// PEM pasted from YAML or mail is often indented. In a bundle, `cat` leaves each file's
/// byte-order mark, and joins two lines where a file has no final newline.
fn read_pem(flag: &str, path: &Path) -> Result<String, CredentialError> {
    let text = read_text(flag, path)?
        .replace('\u{feff}', "")
        .replace("----------BEGIN", "-----\n-----BEGIN")
        .replace("\r\n", "\n");
    let mut pem = String::new();
    for line in text.split(['\n', '\r']) {
        if line.contains("-----BEGIN") && line.contains("-----END") {
            let fault = "its line breaks were lost: -----BEGIN and -----END are on one line. \
                         Copy the file again; in YAML write it after `|`, and in a shell quote it";
            return Err(CredentialError::new(path, fault));
        }
        pem.extend([line.trim(), "\n"]);
    }
    Ok(pem)
}

/// The parser's own messages quote the file, and any PEM file may hold a key.
fn bad_pem(path: &Path, wanted: &str, error: &pem::Error) -> CredentialError {
    let fault = match error {
        pem::Error::NoItemsFound => &format!("it holds no {wanted} in PEM form"),
        pem::Error::MissingSectionEnd { .. } => {
            "a PEM block has no -----END line: the file was cut short, or its line breaks were lost"
        }
        pem::Error::IllegalSectionStart { .. } => {
            "a -----BEGIN line does not end with five dashes: perhaps its line breaks were lost"
        }
        pem::Error::Base64Decode(_) => {
            "a PEM block is not base64: it is encrypted or damaged, or its line breaks were lost"
        }
        _ => "it is not in PEM form",
    };
    CredentialError::new(path, fault)
}

/// Trusts what the CA file signed, and also a self-signed certificate that is itself in that file.
/// `openssl req -x509` marks those as CAs, which WebPKI never accepts from a server.
#[derive(Debug)]
struct Trusted {
    chains: Arc<WebPkiServerVerifier>,
    certificates: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Trusted {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use rustls::{CertificateError::Other, Error::InvalidCertificate};
        match self
            .chains
            .verify_server_cert(presented, intermediates, name, ocsp, now)
        {
            // WebPKI checks the dates first, and reports those under their own errors.
            Err(InvalidCertificate(Other(_))) if self.certificates.contains(presented) => {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(presented)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains
            .verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains
            .verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
