//! Making one node of a new cluster from a backup.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{
    Destination, Error, Format, Meta, Node, Peer, Root, Snapshot, Store, StoreName, Summary,
    WriteError, meta::MetaError, write_error::Doing,
};

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error("the backup cannot be used")]
    Backup(#[from] Error),
    #[error("the meta file cannot be rewritten")]
    Meta(#[from] MetaError),
    #[error("there is no snapshot in {}", .0.display())]
    NoSnapshot(PathBuf),
    #[error("{} already has a snapshot or a log. Restore into an empty directory", .0.display())]
    Occupied(PathBuf),
    #[error("{0} is not one of the peers of {1:?}, so it would never join. Name it in --peers")]
    NotAPeer(Peer, StoreName),
    #[error("--peers names {0} twice")]
    Repeated(Peer),
    #[error(
        "DEST looks like a store, and the backup's store {0:?} would land inside it, where no node \
         looks. Give that store as BACKUP, or the top of the tree as DEST"
    )]
    Nested(StoreName),
    #[error("BACKUP is one store, and DEST looks like a node's data directory. Give DEST/snapshot")]
    AboveTheStore,
    #[error("the snapshot of {0:?} names no peers, so nobody could be elected. Give --peers")]
    NoPeers(StoreName),
    #[error(
        "the name {0:?} holds a node's port, and under another port the application starts empty \
         with no error. Give this node's address as --node"
    )]
    NeedsNode(StoreName),
    #[error("{0:?} and {1:?} would be the same store. Restore from one node's backup")]
    Collision(StoreName, StoreName),
}

/// One restored store.
#[derive(Debug)]
pub struct Restored {
    pub store: StoreName,
    pub path: PathBuf,
    /// The snapshot in the backup.
    pub original: Summary,
    pub meta: Meta,
}

/// Copies each store's newest snapshot to its place under `dest`. If one fails, none stays.
pub fn restore(
    backup: &Path,
    dest: &Path,
    peers: &[Peer],
    node: Option<&Peer>,
) -> Result<Vec<Restored>, RestoreError> {
    let root = Root::new(backup).doing("read", backup)?;
    let mut stores = plan(&root, dest, peers, node)?;
    if stores.is_empty() {
        return Err(RestoreError::NoSnapshot(backup.into()));
    }
    require_empty(dest, &stores)?;
    if let Some(store) = Store::would_swallow(dest, stores.iter().map(|it| &it.store))? {
        return Err(RestoreError::Nested(store.clone()));
    }
    if stores.iter().all(|it| it.store.is_root()) && Store::is_below(dest) {
        return Err(RestoreError::AboveTheStore);
    }
    for done in 0..stores.len() {
        match copy(&root, dest, &stores[done]) {
            Ok(path) => stores[done].path = path,
            Err(error) => {
                // The first failure is the one to report. What cannot be deleted stops the next restore.
                for Restored {
                    store, original, ..
                } in &stores[..done]
                {
                    let _ = Destination::lock(&store.under(dest))
                        .and_then(|it| it.delete(&original.directory));
                }
                return Err(error);
            }
        }
    }
    Ok(stores)
}

/// Anything else of a node's in DEST would be a part of another history.
fn require_empty(dest: &Path, stores: &[Restored]) -> Result<(), RestoreError> {
    let existing = Root::new(dest)
        .ok()
        .and_then(|root| root.survey(None).ok()?.next());
    let mut paths: Vec<_> = stores.iter().map(|it| it.store.under(dest)).collect();
    paths.extend(existing.map(|(store, _)| store.under(dest)));
    paths.push(dest.into());
    for path in paths {
        if Store::is_occupied(&path)? || Node::with_log(&path.join("log")) != Node::Absent {
            return Err(RestoreError::Occupied(path));
        }
    }
    Ok(())
}

fn plan(
    root: &Root,
    dest: &Path,
    peers: &[Peer],
    node: Option<&Peer>,
) -> Result<Vec<Restored>, RestoreError> {
    let voters: Vec<_> = peers.iter().map(Peer::to_string).collect();
    for (at, peer) in peers.iter().enumerate() {
        if peer.is_among(voters[..at].iter().map(String::as_str)) {
            return Err(RestoreError::Repeated(peer.clone()));
        }
    }
    // Within a store the newest comes last, and a broken one is never passed over.
    let newest: BTreeMap<_, _> = root.survey(None)?.collect();
    let mut stores = BTreeMap::<StoreName, Restored>::new();
    for (name, original) in newest {
        let original = original?;
        // With no `raft_meta`, JRaft's elections start again at term 1. Entries with a lower term
        // than the snapshot's make replicas diverge. braft raises its term by itself.
        let term = (original.meta.format == Format::Jraft).then_some(1);
        let meta = original
            .meta
            .rewrite(term, (!voters.is_empty()).then_some(&voters[..]))?;
        if meta.members.peers.is_empty() {
            return Err(RestoreError::NoPeers(name));
        }
        let store = local_name(&original, &meta, node)?;
        let restored = Restored {
            path: store.under(dest),
            store: store.clone(),
            original,
            meta,
        };
        if let Some(other) = stores.insert(store, restored) {
            return Err(RestoreError::Collision(other.original.store, name));
        }
    }
    Ok(stores.into_values().collect())
}

/// What `node` calls the original's store, in the cluster that `meta` describes.
fn local_name(
    original: &Summary,
    meta: &Meta,
    node: Option<&Peer>,
) -> Result<StoreName, RestoreError> {
    let name = &original.store;
    let rename = |node: &Peer| node.rename(name, original.meta.everyone());
    let mut members = meta.everyone().flat_map(str::parse::<Peer>);
    match node {
        Some(node) if node.is_among(meta.everyone()) => Ok(rename(node)),
        Some(node) => Err(RestoreError::NotAPeer(node.clone(), name.clone())),
        None if members.all(|member| rename(&member) == *name) => Ok(name.clone()),
        None => Err(RestoreError::NeedsNode(name.clone())),
    }
}

fn copy(root: &Root, dest: &Path, restored: &Restored) -> Result<PathBuf, RestoreError> {
    let Restored {
        original,
        meta,
        store,
        ..
    } = restored;
    let snapshot: Snapshot = root.store(&original.store)?.open(&original.directory)?;
    snapshot.check_files()?;
    let modes = (original.directory_mode, original.meta_stat.mode);
    let destination = Destination::lock(&store.under(dest))?;
    let open = |name: &_| Ok(snapshot.open_file(name)?.0);
    Ok(destination.copy_in(&original.directory, meta, modes, open)?)
}
