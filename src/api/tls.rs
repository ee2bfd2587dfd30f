//! TLS for both sides, from PEM files.

use std::{path::Path, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::{ParsedCertificate, WebPkiClientVerifier},
};
use rustls_platform_verifier::BuilderVerifierExt;

use super::credentials::{CredentialError, read_text, trim};

/// A certificate chain's file, and its key's.
pub type Identity<'a> = (&'a Path, &'a Path);

/// A client certificate is asked for but not demanded, since probes have none.
pub fn server(
    identity: Identity<'_>,
    client_ca: Option<&Path>,
) -> Result<ServerConfig, CredentialError> {
    let builder =
        ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.expect("the provider has suites for both versions");
    let builder = match client_ca {
        None => builder.with_no_client_auth(),
        Some(path) => {
            let verifier = WebPkiClientVerifier::builder_with_provider(roots(path)?, provider());
            let verifier = verifier.allow_unauthenticated().build();
            builder.with_client_cert_verifier(
                verifier.map_err(|cause| CredentialError::new(path, cause))?,
            )
        }
    };
    let mut config = with_identity(identity, |chain, key| builder.with_single_cert(chain, key))?;
    config.ignore_client_order = true;
    config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
    Ok(config)
}

/// Without a `ca`, the system's roots are trusted.
pub fn client(
    ca: Option<&Path>,
    identity: Option<Identity<'_>>,
) -> Result<ClientConfig, CredentialError> {
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.expect("the provider has suites for both versions");
    let builder = match ca {
        None => (builder.with_platform_verifier())
            .map_err(|cause| CredentialError::new(Path::new("the system's roots"), cause))?,
        Some(path) => {
            let chains =
                WebPkiServerVerifier::builder_with_provider(roots(path)?, provider()).build();
            let chains = chains.map_err(|cause| CredentialError::new(path, cause))?;
            let verifier = Arc::new(Trusted {
                chains,
                certificates: certificates(path)?,
            });
            builder
                .dangerous()
                .with_custom_certificate_verifier(verifier)
        }
    };
    match identity {
        None => Ok(builder.with_no_client_auth()),
        Some(identity) => with_identity(identity, |chain, key| {
            builder.with_client_auth_cert(chain, key)
        }),
    }
}

/// AES-128-GCM comes first, as the fastest on servers' processors.
fn provider() -> Arc<CryptoProvider> {
    use aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256;
    let mut provider = aws_lc_rs::default_provider();
    provider
        .cipher_suites
        .sort_by_key(|suite| *suite != TLS13_AES_128_GCM_SHA256);
    Arc::new(provider)
}

fn with_identity<T>(
    (chain, key): Identity<'_>,
    build: impl FnOnce(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) -> Result<T, rustls::Error>,
) -> Result<T, CredentialError> {
    let certificates = certificates(chain)?;
    let unusable = |cause| format!("it holds no unencrypted private key in PEM form: {cause}");
    let private = PrivateKeyDer::from_pem_slice(pem(key)?.as_bytes());
    let private = private.map_err(|cause| CredentialError::new(key, unusable(cause)))?;
    build(certificates, private).map_err(|cause| {
        let chain = chain.display();
        CredentialError::new(
            key,
            format_args!("it is not a key for the certificate {chain}: {cause}"),
        )
    })
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, CredentialError> {
    match CertificateDer::pem_slice_iter(pem(path)?.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(CredentialError::new(
            path,
            "it holds no certificate in PEM form",
        )),
        found => found.map_err(|cause| CredentialError::new(path, cause)),
    }
}

fn roots(path: &Path) -> Result<Arc<RootCertStore>, CredentialError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(path)? {
        roots
            .add(certificate)
            .map_err(|cause| CredentialError::new(path, cause))?;
    }
    Ok(Arc::new(roots))
}

/// PEM pasted from YAML or mail is often indented, and `cat` leaves each file's byte-order mark
/// in a bundle.
fn pem(path: &Path) -> Result<String, CredentialError> {
    Ok(read_text(path)?
        .lines()
        .flat_map(|line| [trim(line), "\n"])
        .collect())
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
