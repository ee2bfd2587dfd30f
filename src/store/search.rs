//! The walk that finds the stores under a root.
//!
//! A backup takes the result for all the groups that there are. So whatever may be a group and
//! cannot be served is named too, and only what cannot be one is passed over in silence.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd},
    path::Path,
    sync::Arc,
    time::Duration,
};

use rustix::{fs::FileType, io::Errno};

use super::{
    beneath::{self, OURS},
    directory::{SETTLING, as_snapshot},
    error::StoreError,
    node::Node,
};
use crate::{
    disk::{Identity, Stat},
    format::StoreName,
};

/// Real stores lie a few directories down. One that is deeper can still be opened by name.
const MAX_DEPTH: usize = 32;
/// How far to look behind a symlink: Nacos's `protocol/raft/<group>/snapshot`. It may lead to `/`.
const LINK_DEPTH: usize = 4;
/// Timestamps are coarse: a directory this fresh may change again without its mtime moving.
const RACY: Duration = Duration::from_secs(2);
/// Where filesystems and NASes show old or deleted copies of the tree.
const NOT_OURS: [&str; 12] = [
    "lost+found",
    ".snapshot",
    ".snapshots",
    "~snapshot",
    "#snapshot",
    ".snap",
    ".zfs",
    ".ckpt",
    "#recycle",
    "@Recycle",
    "@Recently-Snapshot",
    "@eaDir",
];

/// What a root holds.
#[derive(Debug, Default, Clone)]
pub struct Contents {
    /// The stores that hold a snapshot.
    pub stores: BTreeSet<StoreName>,
    /// The `incoming` directories that a tar has unpacked to. It may have been cut short.
    pub unpacked: BTreeSet<StoreName>,
    /// The stores of groups that have a node and no snapshot. They need not exist yet.
    pub without_snapshot: BTreeSet<StoreName>,
    /// Whether any node has no snapshot beside it, even if it is not clear where its store is.
    pub has_node_without_snapshot: bool,
    /// What is or may hold a store, and cannot be served.
    pub out_of_reach: BTreeMap<StoreName, Obstacle>,
}

#[derive(Debug, Clone, Copy)]
pub enum Obstacle {
    Unreadable(Errno),
    BehindSymlink,
    DeadSymlink,
    TooDeep,
    NotUtf8,
}

impl Obstacle {
    pub(super) fn at(self, store: StoreName) -> StoreError {
        let cause = io::Error::other(match self {
            Self::Unreadable(errno) => return StoreError::Store(store, errno.into()),
            Self::BehindSymlink => {
                "it lies behind a symlink, and none is followed. Bind-mount it in the link's place"
            }
            Self::DeadSymlink => {
                "it is a symlink that leads nowhere, as to a disk that is not mounted"
            }
            Self::TooDeep => "it is deeper than the limit of 32 directories",
            Self::NotUtf8 => "its name is not UTF-8",
        });
        StoreError::Store(store, cause)
    }
}

#[derive(Debug, Default)]
pub(super) struct Search {
    pub found: Contents,
    pub visited: usize,
    /// What each directory held, so that only changed ones are listed again.
    listings: HashMap<Identity, Arc<[(String, FileType)]>>,
}

impl Search {
    pub fn run(root: &Path, handle: BorrowedFd<'_>, last: &Self) -> Result<Self, StoreError> {
        let next = Self::default();
        let mut walk = Walk {
            root,
            last,
            next,
            behind_link: false,
        };
        walk.visit(handle, &StoreName::root(), MAX_DEPTH)?;
        Ok(walk.next)
    }
}

struct Walk<'a> {
    root: &'a Path,
    last: &'a Search,
    next: Search,
    behind_link: bool,
}

impl Walk<'_> {
    /// Looks at a directory, and `depth` levels beneath it.
    fn visit(
        &mut self,
        handle: BorrowedFd<'_>,
        name: &StoreName,
        depth: usize,
    ) -> Result<(), StoreError> {
        let branches = match self.list(handle, name) {
            Ok(branches) => branches,
            Err(errno) => return self.unreadable(name, errno),
        };
        let mut children = Vec::new();
        for (entry, kind) in branches.iter() {
            if as_snapshot(handle, entry, *kind).is_some() {
                let found = &mut self.next.found;
                if Path::new(name.as_str()).ends_with("incoming") {
                    found.unpacked.insert(name.clone());
                } else {
                    found.stores.insert(name.clone());
                }
            } else if !entry.contains(OURS)
                && !entry.starts_with(".Trash-")
                && !NOT_OURS.contains(&entry.as_str())
                && let Ok(child) = format!("{name}/{entry}").parse::<StoreName>()
            {
                children.push((entry.as_str(), child, *kind));
            }
        }

        let mut has_store = self.next.found.stores.contains(name);
        for (entry, child, kind) in &children {
            let before = self.next.found.count();
            match kind {
                FileType::Symlink if self.behind_link => {}
                FileType::Symlink => {
                    if self.look_behind(child).is_err() && may_be_a_group(entry) {
                        self.report(child, Obstacle::DeadSymlink);
                    }
                }
                _ if depth == 0 => self.report(child, Obstacle::TooDeep),
                _ => match beneath::directory(handle, entry) {
                    Ok(opened) => self.visit(opened.as_fd(), child, depth - 1)?,
                    Err(Errno::NOENT) if entry.contains(char::REPLACEMENT_CHARACTER) => {
                        self.report(child, Obstacle::NotUtf8);
                    }
                    Err(errno) => self.unreadable(child, errno)?,
                },
            }
            // BaikalDB keeps its stores in `snapshot/<group>`.
            has_store |= self.next.found.stores.contains(child)
                || (entry.starts_with("snapshot") && self.next.found.count() > before);
        }

        if has_store {
            // The gateway may well be kept out of the node's other directories.
            for (_, child, _) in children.iter().filter(|it| Node::may_own(it.0)) {
                let unreadable = self.next.found.out_of_reach.get(child);
                if matches!(unreadable, Some(Obstacle::Unreadable(_))) {
                    self.next.found.out_of_reach.remove(child);
                }
            }
        } else if !children.is_empty() {
            self.look_for_a_node(name, children.iter().map(|(entry, ..)| *entry));
        }
        Ok(())
    }

    /// Looks in a directory that holds no store.
    fn look_for_a_node<'e>(
        &mut self,
        name: &StoreName,
        mut entries: impl Iterator<Item = &'e str>,
    ) {
        let Ok(Some(node)) = Node::within(&name.under(self.root)) else {
            return;
        };
        let found = &mut self.next.found;
        found.has_node_without_snapshot = true;
        // BaikalDB keeps all its `raft_meta` files in a directory that is no group.
        let store = entries.find(|entry| entry.starts_with("snapshot"));
        let Some(store) = store.or(node.has_log().then_some("snapshot")) else {
            return;
        };
        if let Ok(store) = format!("{name}/{store}").parse()
            && !found.out_of_reach.contains_key(&store)
        {
            found.without_snapshot.insert(store);
        }
    }

    fn list(
        &mut self,
        handle: BorrowedFd<'_>,
        name: &StoreName,
    ) -> Result<Arc<[(String, FileType)]>, Errno> {
        let stat = Stat::of(handle)?;
        let branches = match self.last.listings.get(&stat.identity) {
            Some(listing) => listing.clone(),
            None => beneath::branches(handle)?.into(),
        };
        self.next.visited += 1;
        if !stat.modified_within(RACY) {
            self.next.listings.insert(stat.identity, branches.clone());
        }
        // A store is empty for a moment while its node replaces its only snapshot.
        if self.last.found.stores.contains(name) && stat.modified_within(SETTLING) {
            self.next.found.stores.insert(name.clone());
        }
        Ok(branches)
    }

    /// Names the groups that a symlink leads to outside the root. Fails if it cannot be followed.
    fn look_behind(&mut self, link: &StoreName) -> io::Result<()> {
        let path = link.under(self.root);
        if !path.is_symlink() {
            // It has just been removed.
            return Ok(());
        }
        let (target, root) = (path.canonicalize()?, self.root.canonicalize()?);
        if !target.is_dir() || target.starts_with(&root) || root.starts_with(&target) {
            return Ok(());
        }
        let mut walk = Walk {
            next: Search::default(),
            behind_link: true,
            ..*self
        };
        let visited = walk.visit(File::open(target)?.as_fd(), link, LINK_DEPTH);
        visited.map_err(io::Error::other)?;
        let behind = walk.next.found;
        for store in behind.stores.iter().chain(&behind.without_snapshot) {
            self.report(store, Obstacle::BehindSymlink);
        }
        Ok(())
    }

    fn unreadable(&mut self, name: &StoreName, errno: Errno) -> Result<(), StoreError> {
        match errno {
            // It was deleted or replaced since it was listed.
            Errno::NOENT | Errno::NOTDIR | Errno::LOOP => {}
            Errno::MFILE | Errno::NFILE => {
                return Err(StoreError::Store(name.clone(), errno.into()));
            }
            _ => self.report(name, Obstacle::Unreadable(errno)),
        }
        Ok(())
    }

    fn report(&mut self, name: &StoreName, obstacle: Obstacle) {
        self.next.found.out_of_reach.insert(name.clone(), obstacle);
    }
}

/// Links to a node's log, to text logs and to pid files often dangle in a sidecar's container.
fn may_be_a_group(link: &str) -> bool {
    // The endings of names that are surely files. glog links to its newest `.INFO` and the like.
    const FILES: [&str; 9] = [
        "pid", "sock", "lock", "out", "conf", "INFO", "WARNING", "ERROR", "FATAL",
    ];
    let is_file = link
        .rsplit_once('.')
        .is_some_and(|(_, it)| FILES.contains(&it));
    !is_file && !Node::may_own(link)
}

impl Contents {
    fn count(&self) -> usize {
        self.stores.len() + self.out_of_reach.len()
    }
}
