//! Why a store cannot be written. These messages stay on this machine, so they hold whole paths.

use std::{
    io,
    path::{Path, PathBuf},
};

use crate::{failure::Failure, format::StoreName, store::StoreError, store::node::HiddenNode};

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
    #[error(
        "the node that owns {} is running. It would ignore a new snapshot, and losing its own \
         stops a leader. Stop the node first",
        .0.display()
    )]
    NodeRunning(PathBuf),
    #[error(
        "{} belongs to a stopped node that has a log. A newer snapshot makes it drop that log, \
         and can leave it stuck. Remove the peer from the cluster first, pass --force, start it \
         and add it again",
        .0.display()
    )]
    NodeStopped(PathBuf),
    #[error(
        "{} belongs to a node, which may be running: {}. Stop it, remove the peer from the \
         cluster, and fetch on its machine with --force and --node ADDR, so that its port shows \
         that it is down",
        .0.display(), .1
    )]
    NodeUnknown(PathBuf, &'static str),
    #[error(
        "{} already has a snapshot, or a node's log or vote beside it. Write to a data \
         directory that is empty",
        .0.display()
    )]
    Occupied(PathBuf),
    #[error(
        "a starting node takes {} for a snapshot, and fails on it. Move it out of the store",
        .0.display()
    )]
    Stray(PathBuf),
    #[error(
        "cannot become user {user}, who owns {}: {cause}. A node could not replace what root \
         wrote there, so run as that user",
        path.display()
    )]
    Owner {
        path: PathBuf,
        user: u32,
        cause: io::Error,
    },
    #[error(
        "{} is user {}'s and DEST is root's. A node could not replace what root wrote there, so \
         give DEST to that user",
        .0.display(), .1
    )]
    RootInUsersStore(PathBuf, u32),
    #[error(
        "{} is root's and shared with a group, so the node's user is unknown, and could not \
         replace what root wrote there. Run as that user, or give it the directory. If the node \
         runs as root, chmod g-w the directory",
        .0.display()
    )]
    RootInSharedDirectory(PathBuf),
    #[error(
        "{} is root's, and user {user}, as whom this is written, cannot change it. Run \
         chown -R {user} on it",
        .0.display(), user = .1
    )]
    LeftByRoot(PathBuf, u32),
    #[error(
        "DEST looks like a store, and the store {0:?} would land inside it, where no node looks. \
         Give the top of the tree as DEST, or take that store alone: with --store {0} in a fetch, \
         and as BACKUP in a restore"
    )]
    Nested(StoreName),
    #[error(
        "DEST holds a node or a snapshot/ directory, so it looks like a node's data directory, \
         where no node looks for a snapshot. Give the store itself, such as DEST/snapshot"
    )]
    AboveTheStore,
    #[error(
        "DEST is the top of a backup of several stores, and one store would land beside them. Give \
         that store's own directory in it, or fetch the whole tree"
    )]
    TopOfATree,
    #[error(
        "{:?} is no place for the node's raft_meta: {}. Give --raft-meta a name such as raft_meta \
         or meta-data, or an absolute path",
        .0.display().to_string(), .1
    )]
    RaftMetaPlace(PathBuf, &'static str),
    #[error(transparent)]
    NodeHidden(#[from] HiddenNode),
    #[error(transparent)]
    Read(#[from] StoreError),
}

impl WriteError {
    pub fn code(&self) -> Failure {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        match self {
            Self::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded) => {
                Failure::NoSpace
            }
            Self::Io { .. } => Failure::Io,
            Self::Locked(_) => Failure::Locked,
            Self::NotAStore(_) | Self::Nested(_) | Self::AboveTheStore | Self::TopOfATree => {
                Failure::WrongLevel
            }
            Self::NoSpace { .. } => Failure::NoSpace,
            Self::NodeRunning(_) => Failure::NodeRunning,
            Self::NodeStopped(_) => Failure::NodeStopped,
            Self::NodeUnknown(..) | Self::NodeHidden(..) => Failure::NodeUnknown,
            Self::Occupied(_) => Failure::Occupied,
            Self::Stray(_) => Failure::StrayEntry,
            Self::Owner { .. }
            | Self::RootInUsersStore(..)
            | Self::RootInSharedDirectory(_)
            | Self::LeftByRoot(..) => Failure::Owner,
            Self::RaftMetaPlace(..) => Failure::RaftMeta,
            Self::Read(error) => error.code(),
        }
    }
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
