//! Why a store is not brought up to date.

use super::refusal::Refusal;
use crate::{
    failure::Failure,
    fetch::error::TransferError,
    format::StoreName,
    store::{StoreError, write::WriteError},
};

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error(transparent)]
    Transfer(#[from] TransferError),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("there is no snapshot yet {0}")]
    NoSnapshot(String),
    #[error("no source has a store {wanted:?}; there is {other:?}, for one. Check --store")]
    NoSuchStore { wanted: StoreName, other: StoreName },
    #[error("there is no snapshot with index {0} at {1}. snapgate inspect lists what there is")]
    NoSuchIndex(u64, String),
    #[error(
        "the backup has this store, and no source that was asked and has answered does. Once they \
         all list their stores without it, it counts as dropped. Or pass --exclude"
    )]
    Unlisted,
    #[error("{0}, and cannot be mended: {1}")]
    NotMended(String, Box<Self>),
    #[error("--exclude leaves no store to copy")]
    AllExcluded,
    /// Every source that has the store says why it cannot serve it.
    #[error("{0}. To do without this store, pass --exclude")]
    Unservable(String),
}

impl FetchError {
    pub fn code(&self) -> Failure {
        match self {
            Self::Transfer(error) => error.code(),
            Self::Refused(refusal) => refusal.code(),
            Self::NoSnapshot(_) | Self::NoSuchIndex(..) => Failure::NoSnapshot,
            Self::Unlisted => Failure::MissingStore,
            Self::NotMended(..) => Failure::Damaged,
            Self::NoSuchStore { .. } | Self::AllExcluded => Failure::NoSuchStore,
            Self::Unservable(_) => Failure::BrokenSource,
        }
    }

    /// Whether this is what a node sees when its cluster first starts. A gateway that is silent
    /// or busy is there, and may well have a snapshot.
    pub(super) fn is_first_start(&self) -> bool {
        matches!(self, Self::NoSnapshot(_)) || self.code() == Failure::Unreachable
    }
}

impl From<WriteError> for FetchError {
    fn from(error: WriteError) -> Self {
        Self::Transfer(error.into())
    }
}

impl From<StoreError> for FetchError {
    fn from(error: StoreError) -> Self {
        Self::Transfer(error.into())
    }
}
