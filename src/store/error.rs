//! What can be wrong with a store or a snapshot. No message holds an absolute path, since
//! clients read them.

use std::io;

use rustix::io::Errno;

use crate::failure::Failure;
use crate::format::{
    DirName, FileName, META_FILE, MetaError, RECORD_FILE, StoreName, sealed::SealError,
};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the root cannot be read: {0}")]
    Root(io::Error),
    #[error("there is no store {0:?}")]
    NoStore(StoreName),
    #[error("the store {0:?} cannot be read: {1}")]
    Store(StoreName, io::Error),
    #[error("there is no snapshot yet")]
    NothingYet,
    #[error("the store {0:?} has no snapshot")]
    Empty(StoreName),
    #[error("the store {0:?} has no snapshot with index {1}")]
    NoSuchIndex(StoreName, u64),
    #[error("there are {} stores, so name one as \"store\": {}", .0.len(), first_few(.0))]
    SeveralStores(Vec<StoreName>),
    #[error(
        "{0}: the backup should have this store, and has no snapshot of it. Fetch again, or do \
         without its data: pass --exclude"
    )]
    Missing(StoreName),
    /// With the file's path from the root.
    #[error("{0} {1}")]
    Inventory(String, Fault),
    #[error("{}{problem}", store.join(directory))]
    Broken {
        store: StoreName,
        directory: DirName,
        problem: Defect,
    },
}

/// What is wrong with one snapshot, worded to follow its directory's name.
#[derive(Debug, thiserror::Error)]
pub enum Defect {
    #[error(" {0}")]
    Directory(Fault),
    #[error("/{META_FILE} {0}")]
    MetaFile(Fault),
    #[error("/{META_FILE} {0}")]
    Meta(MetaError),
    #[error(" is damaged: its meta file says that it has the index {0}")]
    Index(u64),
    #[error(
        ", the store's newest, is gone from the backup. Fetch again, or restore with an earlier --at"
    )]
    Lost,
    #[error("/{RECORD_FILE} {0}")]
    Record(Fault),
    #[error(" lists {0:?}, which {1}")]
    Listed(FileName, Fault),
}

/// What is wrong with one directory entry.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("is missing")]
    Missing,
    #[error("is a symlink, or lies behind one")]
    Symlink,
    #[error("is a {0}, not a regular file")]
    NotRegular(&'static str),
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error(
        "is damaged: the application recorded the checksum {recorded:x}, and it has {actual:x}"
    )]
    Damaged { recorded: u64, actual: u64 },
    #[error("is damaged: it has {actual} bytes, and had {recorded} when it was backed up")]
    Resized { recorded: u64, actual: u64 },
    #[error("is damaged: its bytes are not those that were backed up")]
    Altered,
    #[error(transparent)]
    Seal(#[from] SealError),
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        match errno {
            Errno::NOENT | Errno::NOTDIR => Self::Missing,
            Errno::LOOP => Self::Symlink,
            Errno::NXIO => Self::NotRegular("socket"),
            _ => Self::Unreadable(errno.into()),
        }
    }
}

impl StoreError {
    pub fn code(&self) -> Failure {
        if matches!(self.fault(), Some(Fault::Seal(SealError::Later(_)))) {
            return Failure::LaterVersion;
        }
        match self {
            Self::NoStore(_) | Self::SeveralStores(_) => Failure::NoSuchStore,
            Self::NothingYet | Self::Empty(_) | Self::NoSuchIndex(..) => Failure::NoSnapshot,
            Self::Missing(_) => Failure::MissingStore,
            Self::Broken { .. } | Self::Inventory(_, Fault::Seal(_)) => Failure::Damaged,
            _ => Failure::Io,
        }
    }

    /// Whether a node that is deleting or replacing a snapshot could be the cause.
    pub fn is_absence(&self) -> bool {
        matches!(self.fault(), Some(Fault::Missing))
            || matches!(self, Self::Empty(_) | Self::NoSuchIndex(..))
    }

    /// Whether the process or the system had no descriptor to give.
    pub fn is_out_of_descriptors(&self) -> bool {
        let ((Self::Root(cause) | Self::Store(_, cause), _) | (_, Some(Fault::Unreadable(cause)))) =
            (self, self.fault())
        else {
            return false;
        };
        matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
    }

    fn fault(&self) -> Option<&Fault> {
        match self {
            Self::Inventory(_, fault) => Some(fault),
            Self::Broken { problem, .. } => match problem {
                Defect::Directory(fault) | Defect::MetaFile(fault) => Some(fault),
                Defect::Record(fault) | Defect::Listed(_, fault) => Some(fault),
                Defect::Meta(_) | Defect::Index(_) | Defect::Lost => None,
            },
            _ => None,
        }
    }
}

fn first_few(stores: &[StoreName]) -> String {
    // Enough for a Nacos node, and a message stays readable with a thousand regions.
    const SHOWN: usize = 20;
    let names: Vec<_> = stores.iter().take(SHOWN).map(StoreName::as_str).collect();
    let more = if stores.len() > SHOWN { ", …" } else { "" };
    names.join(", ") + more
}
