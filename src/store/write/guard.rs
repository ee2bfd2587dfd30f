//! What must hold of a store before `fetch`, `restore` or `create` changes it.
//!
//! A copy can take hours, and a node can be started at any time. So the guard is asked before the
//! work begins, and again by the rename that publishes and by each deletion.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{error::WriteError, owner};
use crate::{
    format::{DirName, Peer},
    store::node::{Node, NodeState},
};

#[derive(Debug, Clone, Copy)]
pub enum Guard<'a> {
    /// For a node's first snapshot: there must be no node yet.
    NewNode,
    /// The running node is the one that asks, through the jar, and will publish for itself.
    NodeItself,
    Fetch {
        /// Whether a node is meant to load the store, though none may be there yet.
        seeding: bool,
        /// Whether a stopped node may be beside it.
        force: bool,
        /// That node's Raft address.
        address: Option<&'a Peer>,
    },
}

impl Guard<'_> {
    pub fn check(self, store: &Path) -> Result<(), WriteError> {
        if matches!(self, Self::NodeItself) {
            return Ok(());
        }
        let node = Node::beside(store)?;
        if let Some(node) = &node {
            self.check_node(node, store)?;
        }
        owner::check_store(store)?;
        let is_backup = matches!(self, Self::Fetch { seeding: false, .. }) && node.is_none();
        if is_backup {
            return Ok(());
        }
        if let Some(stray) = stray_entry(store) {
            return Err(WriteError::Stray(stray));
        }
        owner::check_for_node(store, node.iter().flat_map(Node::directories))
    }

    fn check_node(self, node: &Node, store: &Path) -> Result<(), WriteError> {
        let mut state = node.state()?;
        if let (NodeState::Unknown(_), Self::Fetch { address, .. }) = (state, self) {
            match address.and_then(Peer::is_listening_here) {
                Some(true) => state = NodeState::Running,
                Some(false) => state = NodeState::Stopped,
                None => {}
            }
        }
        match (state, self) {
            (NodeState::Running, _) => Err(WriteError::NodeRunning(store.into())),
            (_, Self::NewNode) => Err(WriteError::Occupied(store.into())),
            (NodeState::Unknown(why), _) => Err(WriteError::NodeUnknown(store.into(), why)),
            (NodeState::Stopped, Self::Fetch { force: true, .. }) => Ok(()),
            (NodeState::Stopped, _) => Err(WriteError::NodeStopped(store.into())),
        }
    }
}

/// An entry that a starting node takes for a snapshot, though no node wrote it. JRaft throws on
/// `snapshot_3.bak`, and for `snapshot_0530` it looks for `snapshot_530`.
pub fn stray_entry(store: &Path) -> Option<PathBuf> {
    let is_stray = |entry: &fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_a_nodes = name.parse::<DirName>().is_ok_and(|it| it.is_canonical());
        name.starts_with(DirName::PREFIX) && !(is_a_nodes && entry.path().is_dir())
    };
    // A store that cannot be listed fails as soon as it is opened.
    let mut entries = fs::read_dir(store).ok()?.flatten();
    entries.find(is_stray).map(|entry| entry.path())
}
