//! Why a fetch fails, sorted by what can be done about it.

use std::time::Duration;

use super::refusal::Refusal;
use crate::{
    api::credentials::CredentialError,
    snapshot::{self, WriteError},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{url} {trouble}")]
    Source { url: String, trouble: Trouble },
    /// No source has a snapshot to give.
    #[error("{0}")]
    Nothing(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    Read(#[from] snapshot::Error),
    #[error(transparent)]
    Credential(#[from] CredentialError),
    #[error("cannot start a connection: {0}")]
    Start(String),
    #[error("interrupted; the next run keeps what has arrived")]
    Interrupted,
}

/// What went wrong with one source, worded to follow its URL.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Trouble {
    #[error("is unreachable: {0}")]
    Unreachable(String),
    #[error("broke off: {0}")]
    Cut(String),
    #[error("sent nothing for {}", humantime::format_duration(*.0))]
    Stalled(Duration),
    #[error("is unavailable: {detail}")]
    Busy {
        detail: String,
        retry_after: Duration,
    },
    #[error("sent {0} damaged: it does not match its hash")]
    Damaged(String),
    /// The reader or the snapshot is gone, or a file has changed under it.
    #[error("answered: {0}")]
    Gone(String),
    #[error("refused the credentials: {0}. Check --token-file and --tls-cert")]
    Denied(String),
    #[error("failed the TLS handshake: {0}. Check the URL, --tls-ca and --tls-cert")]
    Untrusted(String),
    #[error("is plain HTTP, though TLS flags are set. Write https://, or drop the flags")]
    Insecure,
    #[error("is not a snapgate gateway: {0}")]
    NotAGateway(String),
    /// Asking again would give the same answer.
    #[error("cannot give its snapshot: {0}")]
    Broken(String),
}

impl Trouble {
    /// Whether the source may be there later.
    pub fn is_absence(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_) | Self::Cut(_) | Self::Stalled(_) | Self::Busy { .. }
        )
    }

    pub fn may_pass(&self) -> bool {
        self.is_absence() || matches!(self, Self::Damaged(_) | Self::Gone(_))
    }

    pub fn retry_after(&self) -> Duration {
        match self {
            Self::Busy { retry_after, .. } => *retry_after,
            _ => Duration::ZERO,
        }
    }
}

impl Error {
    pub fn trouble(&self) -> Option<&Trouble> {
        match self {
            Self::Source { trouble, .. } => Some(trouble),
            _ => None,
        }
    }
}
