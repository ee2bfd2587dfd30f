//! What all requests to gateways share: credentials, the throttle, and the choice of compression.

use std::sync::Arc;

use parking_lot::Mutex;
use rustls::ClientConfig;

use super::compression::Compression;
use crate::{
    credentials::{CredentialError, Token, pinned},
    fetch::{context::Context, options::CredentialFiles},
    throttle::Share,
};

pub struct Client {
    pub(super) context: Context,
    pub(super) credentials: Credentials,
    pub(super) throttle: Share,
    pub(super) compression: Compression,
}

impl Client {
    pub fn new(context: &Context, credentials: Credentials, throttle: Share) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            credentials,
            throttle,
            compression: Compression::default(),
        })
    }
}

/// The contents of the [`CredentialFiles`], as they were last read.
pub struct Credentials {
    pub(super) files: CredentialFiles,
    token: Mutex<Option<Token>>,
    tls: Mutex<Option<Arc<ClientConfig>>>,
}

impl Credentials {
    pub fn load(files: CredentialFiles) -> Result<Self, CredentialError> {
        let token = files.token()?;
        let tls = files.wants_tls().then(|| files.tls()).transpose()?;
        Ok(Self {
            files,
            token: Mutex::new(token),
            tls: Mutex::new(tls.map(Arc::new)),
        })
    }

    /// For a server that has the certificate with this fingerprint, and wants no credential.
    pub fn pinned(fingerprint: blake3::Hash) -> Self {
        Self {
            files: CredentialFiles::default(),
            token: Mutex::new(None),
            tls: Mutex::new(Some(Arc::new(pinned::client(fingerprint)))),
        }
    }

    /// Reads the files again, so that a long copy or a standing backup outlives their rotation.
    /// One that has gone bad leaves the old credential in use.
    pub(super) fn reload(&self, context: &Context) {
        let keep =
            |error: CredentialError| context.notice(format_args!("{error}; keeping the old one"));
        // A pipe can be read only once.
        if self
            .files
            .token_file
            .as_ref()
            .is_some_and(|path| path.is_file())
        {
            match self.files.token() {
                Ok(token) => *self.token.lock() = token,
                Err(error) => keep(error),
            }
        }
        if self.files.wants_tls() {
            match self.files.tls() {
                Ok(tls) => *self.tls.lock() = Some(Arc::new(tls)),
                Err(error) => keep(error),
            }
        }
    }

    pub(super) fn token(&self) -> Option<Token> {
        self.token.lock().clone()
    }

    /// Loading the system's roots takes longer than fetching a small snapshot, so it waits until
    /// an https URL needs them.
    pub(super) fn tls(&self) -> Result<Arc<ClientConfig>, CredentialError> {
        let mut loaded = self.tls.lock();
        if let Some(tls) = &*loaded {
            return Ok(tls.clone());
        }
        Ok(loaded.insert(Arc::new(self.files.tls()?)).clone())
    }
}
