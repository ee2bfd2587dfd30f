//! Why a restore cannot be planned or made.

use std::path::PathBuf;

use crate::{
    commands::backup::BackupError,
    failure::Failure,
    fetch::{Cause, TransferError},
    format::{LogId, MetaError, Peer, PeerError, PortError, StoreName},
    store::{StoreError, write::WriteError},
    text::Moment,
};

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error("the backup cannot be used")]
    Backup(#[from] BackupError),
    #[error("the backup cannot be used: {0}")]
    Damaged(String),
    #[error(transparent)]
    Copy(TransferError),
    #[error("the meta file cannot be rewritten")]
    Meta(#[from] MetaError),
    #[error(
        "the backup has no snapshot of {store:?} that was taken by {at}; its oldest is from \
         {oldest}. Give a later --at, or do without its data: pass --exclude"
    )]
    NoneSoOld {
        store: StoreName,
        at: Moment,
        oldest: Moment,
    },
    #[error(
        "{0} lists no files, though an older snapshot does, so the cluster would start empty. Go \
         back to that one with --at {1}"
    )]
    NoFiles(String, Moment),
    #[error(
        "the backup has reached {0}, and a ticket made now, at {1}, would not stand above that. \
         Check this machine's clock"
    )]
    NotAbove(LogId, Moment),
    #[error(
        "{} does not hold the snapshots that the ticket was made for. Restore every node from the \
         same backup, with no fetch running into it, or make a new ticket for all of them",
        .0.display()
    )]
    OtherBackup(PathBuf),
    #[error(
        "since the ticket was made the backup has reached {0}, so a member of that cluster would \
         outrank this node. Make a new ticket for all nodes or, to join that cluster, add this node \
         as a new member"
    )]
    Overtaken(LogId),
    #[error(
        "{node} is not one of the peers of {store:?}, so it would never join. A node must be \
         spelt as among the peers, its idx included: {peers}"
    )]
    NotAPeer {
        node: Peer,
        store: StoreName,
        peers: String,
    },
    #[error(transparent)]
    Peers(#[from] PeerError),
    #[error("DEST lies inside BACKUP, and would become a part of it. Give a DEST outside it")]
    InsideBackup,
    #[error("the snapshot of {0:?} names no peers, or one that a node cannot read. Give --peers")]
    NoPeers(StoreName),
    #[error(
        "the name {0:?} holds a node's port, and under another port the application starts empty \
         with no error. Give this node's address as --node"
    )]
    NeedsNode(StoreName),
    #[error(transparent)]
    Names(#[from] PortError),
    #[error(
        "the backup does not say where the node keeps its raft_meta file, and without that \
         file a restored cluster loses writes. Name its directory, from the store's parent, as \
         --raft-meta: raft_meta for Seata and the libraries' examples, meta-data for Nacos, meta \
         for RheaKV and Typesense"
    )]
    NeedsRaftMeta,
    #[error(
        "{0:?} and {1:?} would share one raft_meta file, and each group has its own. Restore each \
         store by itself, with its own --raft-meta"
    )]
    SharedRaftMeta(StoreName, StoreName),
}

impl RestoreError {
    pub fn code(&self) -> Failure {
        match self {
            Self::Write(error) => error.code(),
            Self::Backup(error) => error.code(),
            Self::Copy(error) => error.code(),
            Self::Damaged(_) | Self::Meta(_) => Failure::Damaged,
            Self::NoneSoOld { .. } => Failure::NoSnapshot,
            Self::NoFiles(..) => Failure::NoFiles,
            Self::NotAbove(..) => Failure::Clock,
            Self::OtherBackup(_) | Self::Overtaken(_) => Failure::OtherBackup,
            Self::NotAPeer { .. } | Self::Peers(_) | Self::NoPeers(_) => Failure::Peers,
            Self::InsideBackup => Failure::InsideSource,
            Self::NeedsNode(_) | Self::Names(_) => Failure::StoreNames,
            Self::NeedsRaftMeta | Self::SharedRaftMeta(..) => Failure::RaftMeta,
        }
    }
}

impl From<StoreError> for RestoreError {
    fn from(error: StoreError) -> Self {
        Self::Backup(error.into())
    }
}

impl From<TransferError> for RestoreError {
    fn from(error: TransferError) -> Self {
        match error {
            TransferError::Read(error) => error.into(),
            TransferError::Source {
                url: store,
                cause: Cause::Broken(why),
                ..
            } => Self::Damaged(format!("in {store}, {why}")),
            error => Self::Copy(error),
        }
    }
}
