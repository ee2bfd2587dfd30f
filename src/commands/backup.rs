//! A backup as `verify`, `plan-restore` and `restore` read it: a root, and what its inventories say
//! that it should hold.

use std::path::{Path, PathBuf};

use crate::{
    failure::Failure,
    store::{Expected, Root, StoreError},
};

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Path(PathBuf, std::io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("there is no snapshot in {}", .0.display())]
    NoSnapshot(PathBuf),
}

impl BackupError {
    pub fn code(&self) -> Failure {
        match self {
            Self::Path(..) => Failure::Io,
            Self::Store(error) => error.code(),
            Self::NoSnapshot(_) => Failure::NoSnapshot,
        }
    }
}

pub struct Backup {
    pub path: PathBuf,
    pub root: Root,
    pub expected: Expected,
}

impl Backup {
    pub fn open(path: &Path) -> Result<Self, BackupError> {
        let root = Root::new(path).map_err(|cause| BackupError::Path(path.into(), cause))?;
        Ok(Self {
            path: path.into(),
            expected: Expected::of(&root)?,
            root,
        })
    }
}
