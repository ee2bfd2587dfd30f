//! Where one node gets each store and its `raft_meta`, and whether DEST can take them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{choice::Chosen, error::RestoreError, plan::Plan};
use crate::{
    digest::FileHash,
    disk::Stat,
    format::{DirName, Meta, Peer, Ports, StoreName, ticket::Ticket},
    store::{
        Node, Root, Summary,
        write::{
            Doing, Guard, Leftovers, RaftMetaFile, WriteError, existing_store, holds_snapshots,
            require_space,
        },
    },
};

/// One store of the restored node.
pub struct Placement {
    /// This node's name for it.
    pub store: StoreName,
    pub store_path: PathBuf,
    pub directory: DirName,
    pub meta: Meta,
    pub raft_meta: RaftMetaFile,
    /// The snapshot in the backup.
    pub original: Summary,
    pub hashes: Vec<FileHash>,
}

/// The flags that differ from node to node.
#[derive(Clone, Copy)]
pub struct ThisNode<'a> {
    pub address: Option<&'a Peer>,
    pub raft_meta: Option<&'a Path>,
}

pub fn place(
    plan: Plan,
    ticket: &Ticket,
    dest: &Path,
    node: ThisNode<'_>,
) -> Result<Vec<Placement>, RestoreError> {
    let chosen = plan.choice.chosen;
    let metas = chosen
        .iter()
        .map(|it| meta_with_a_place_for(it, ticket, node.address));
    let metas: Vec<_> = metas.collect::<Result<_, _>>()?;
    let names = local_names(&chosen, &metas, node.address)?;

    let (mut placements, mut owners) = (Vec::new(), HashMap::new());
    for ((chosen, meta), hashes) in chosen.into_iter().zip(metas).zip(plan.hashes) {
        let (store, original) = (names[&chosen.store].clone(), chosen.summary);
        let store_path = store.under(dest);
        if let Some(address) = node.address {
            Ports::check_path(&store_path, address, original.meta.everyone())?;
        }
        let recorded = original.raft_meta();
        let Some(directory) = node.raft_meta.or(recorded.as_ref().map(AsRef::as_ref)) else {
            return Err(RestoreError::NeedsRaftMeta);
        };
        let raft_meta = RaftMetaFile::beside(&store_path, directory)?;
        if let Some(other) = owners.insert(raft_meta.clone(), store.clone()) {
            return Err(RestoreError::SharedRaftMeta(other, store));
        }
        placements.push(Placement {
            directory: DirName::new(meta.log_id.index, meta.format),
            store,
            store_path,
            meta,
            raft_meta,
            original,
            hashes,
        });
    }
    Ok(placements)
}

fn meta_with_a_place_for(
    chosen: &Chosen,
    ticket: &Ticket,
    node: Option<&Peer>,
) -> Result<Meta, RestoreError> {
    let meta = chosen.meta_for(ticket)?;
    if let Some(node) = node
        && !Peer::all(meta.everyone()).any(|member| node.is(&member))
    {
        return Err(RestoreError::NotAPeer {
            node: node.clone(),
            store: chosen.store.clone(),
            peers: meta.members.peers.join(","),
        });
    }
    Ok(meta)
}

/// What `node` calls each store. Without it, every new member must call them as the backup does.
fn local_names(
    chosen: &[Chosen],
    metas: &[Meta],
    node: Option<&Peer>,
) -> Result<BTreeMap<StoreName, StoreName>, RestoreError> {
    let ports_in = |meta: &Meta| Vec::from_iter(Peer::all(meta.everyone()).map(|it| it.port()));
    let old: BTreeSet<_> = chosen
        .iter()
        .flat_map(|it| ports_in(&it.summary.meta))
        .collect();
    let new: BTreeSet<_> = metas.iter().flat_map(ports_in).collect();
    let names: Vec<_> = chosen.iter().map(|it| &it.store).collect();
    let ports = Ports::find(&names, &[], &old);
    if let Some(node) = node {
        return Ok(ports.names_for(node.port())?);
    }
    for port in new {
        if let Some((name, _)) = ports.names_for(port)?.into_iter().find(|(a, b)| a != b) {
            return Err(RestoreError::NeedsNode(name));
        }
    }
    Ok(names.iter().map(|&it| (it.clone(), it.clone())).collect())
}

impl Placement {
    /// Whether an earlier run of this very restore has published it. The term is the ticket's alone.
    pub(super) fn is_published(&self) -> Result<bool, WriteError> {
        let Some(store) = existing_store(&self.store_path)? else {
            return Ok(false);
        };
        let has_our_meta =
            || (store.open(&self.directory)).is_ok_and(|it| it.meta.framed == self.meta.framed);
        Ok(store.directories()? == [self.directory.clone()] && has_our_meta())
    }

    /// The bytes of disk that it needs beyond what an earlier run has staged.
    fn space_needed(&self) -> u64 {
        let space: u64 = self.original.stats.iter().map(Stat::space).sum();
        space.saturating_sub(Leftovers::staged_space(&self.store_path, self.meta.names()))
    }
}

/// Splits `placements` into those that are published and those that are not. Fails if DEST has
/// anything else of a node's, which would be a part of another history.
pub fn published_and_pending<'p>(
    dest: &Path,
    placements: &'p [Placement],
) -> Result<(Vec<&'p Placement>, Vec<&'p Placement>), WriteError> {
    let (mut published, mut pending) = (Vec::new(), Vec::new());
    for placement in placements {
        if placement.is_published()? {
            published.push(placement);
        } else {
            pending.push(placement);
        }
    }
    let ours: BTreeSet<_> = published.iter().map(|it| &it.store_path).collect();
    let mut paths: BTreeSet<_> = placements.iter().map(|it| it.store_path.clone()).collect();
    let mut has_node = false;
    if let Ok(existing) = Root::new(dest) {
        let found = existing.contents()?;
        let used = found.stores.iter().chain(&found.without_snapshot);
        paths.extend(used.map(|store| store.under(dest)));
        has_node = found.has_node_without_snapshot;
    }
    for path in paths {
        Guard::NewNode.check(&path)?;
        if !ours.contains(&path) && holds_snapshots(&path)? {
            return Err(WriteError::Occupied(path));
        }
    }
    if has_node || Node::beside(dest)?.is_some() {
        return Err(WriteError::Occupied(dest.into()));
    }
    // `--raft-meta` may lead to where nothing above has looked.
    if let Some(voter) = placements.iter().find(|it| it.raft_meta.is_a_nodes()) {
        return Err(WriteError::Occupied(voter.store_path.clone()));
    }
    Ok((published, pending))
}

/// Fails unless each disk has room for all the stores that go on it.
pub fn require_space_for_all(pending: &[&Placement]) -> Result<(), WriteError> {
    let mut disks = HashMap::new();
    for placement in pending {
        let path = &placement.store_path;
        let absolute = std::path::absolute(path).doing("resolve", path)?;
        let device = |it: &Path| Some((it.metadata().ok()?.dev(), it.to_owned()));
        if let Some((device, nearest)) = absolute.ancestors().find_map(device) {
            disks.entry(device).or_insert((nearest, 0)).1 += placement.space_needed();
        }
    }
    let mut disks = disks.into_values();
    disks.try_for_each(|(directory, needed)| require_space(&directory, needed))
}
