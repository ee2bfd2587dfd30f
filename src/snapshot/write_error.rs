//! Why a store cannot be written. These messages stay on this machine, so they hold whole paths.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::Error;

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
    #[error("another snapgate is writing to {}; wait for it to finish", .0.display())]
    Locked(PathBuf),
    #[error("{} is a snapshot, not a store; give the directory above it", .0.display())]
    NotAStore(PathBuf),
    #[error(
        "not enough free space in {}: the snapshot needs {} more, and {} is free",
        path.display(), bytesize::ByteSize(*needed), bytesize::ByteSize(*free)
    )]
    NoSpace {
        path: PathBuf,
        needed: u64,
        free: u64,
    },
    #[error(transparent)]
    Read(#[from] Error),
}

/// Names the path and the action in an I/O error.
pub trait Doing<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, WriteError>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, WriteError> {
        self.map_err(|cause| WriteError::Io {
            action,
            path: path.into(),
            cause: cause.into(),
        })
    }
}
