//! A root, and the stores under it.

use std::{
    collections::BTreeSet,
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
    time::Instant,
};

use parking_lot::Mutex;
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};

use super::{
    beneath,
    directory::{Store, is_snapshot},
    error::StoreError,
    node::Node,
    rotation::Rotations,
    search::{Contents, Search},
    snapshot::{Snapshot, Summary, read_meta},
};
use crate::format::{DirName, Format, StoreName};

/// A tree of this few directories is simply checked for every request.
const SMALL: usize = 100;
/// The search of a larger one is reused for this many times its duration.
const REUSE: u32 = 10;

/// Snapshots, whole or broken, by store and then oldest first.
pub type Surveyed<T> = Vec<(StoreName, Result<T, StoreError>)>;

/// A store, a tree with stores anywhere in it, or one snapshot directory.
#[derive(Debug)]
pub struct Root {
    path: PathBuf,
    /// The last search, and until when it may be reused.
    search: Mutex<(Search, Option<Instant>)>,
    rotations: Rotations,
}

impl Root {
    pub fn new(path: &Path) -> std::io::Result<Self> {
        open_directory(path)?;
        Ok(Self {
            path: std::path::absolute(path)?,
            search: Mutex::default(),
            rotations: Rotations::default(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The root is opened anew each time, since an operator may replace it.
    fn open(&self) -> Result<OwnedFd, StoreError> {
        open_directory(&self.path).map_err(StoreError::Root)
    }

    pub fn store(&self, name: &StoreName) -> Result<Store, StoreError> {
        let root = self.open()?;
        let handle = match beneath::directory(root.as_fd(), name.as_str()) {
            Ok(handle) => handle,
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NAMETOOLONG) => {
                return Err(StoreError::NoStore(name.clone()));
            }
            Err(errno) => return Err(StoreError::Store(name.clone(), errno.into())),
        };
        let alone = name.is_root().then(|| self.as_snapshot(&root)).flatten();
        Ok(Store {
            path: match alone {
                Some(_) => self.path.join(".."),
                None => name.under(&self.path),
            },
            alone,
            name: name.clone(),
            mode: beneath::granted(root.as_fd(), name.as_str()),
            handle,
        })
    }

    /// The root's directory name, if the root is itself a snapshot.
    fn as_snapshot(&self, root: &OwnedFd) -> Option<DirName> {
        let own = self.path.file_name().and_then(|n| n.to_str()?.parse().ok());
        if !is_snapshot(root.as_fd(), ".", own.as_ref()) {
            return None;
        }
        Some(own.unwrap_or_else(|| match read_meta(root) {
            Ok((meta, _)) => DirName::new(meta.log_id.index, meta.format),
            Err(_) => DirName::new(0, Format::Jraft),
        }))
    }

    pub fn contents(&self) -> Result<Contents, StoreError> {
        let root = self.open()?;
        if self.as_snapshot(&root).is_some() {
            let stores = [StoreName::root()].into();
            return Ok(Contents {
                stores,
                ..Contents::default()
            });
        }
        let (last, good_until) = &mut *self.search.lock();
        let started = Instant::now();
        if good_until.is_none_or(|until| until <= started) {
            let next = Search::run(&self.path, root.as_fd(), last)?;
            // A first search lists everything, which says nothing about the next one's cost.
            let large = next.visited > SMALL && last.visited > 0;
            *good_until = large.then(|| started + started.elapsed() * REUSE);
            *last = next;
        }
        Ok(last.found.clone())
    }

    /// Whether holding the store's files open leaves its node free to delete them.
    pub fn may_pin(&self, store: &Store) -> bool {
        !store.keeps_open_files() || matches!(Node::beside(&store.path), Ok(None))
    }

    /// The named store, or the only one.
    pub fn choose(&self, name: Option<&StoreName>) -> Result<Store, StoreError> {
        if let Some(name) = name {
            return self.store(name);
        }
        let mut found = self.contents()?;
        if found.stores.len() > 1 {
            return Err(StoreError::SeveralStores(
                found.stores.into_iter().collect(),
            ));
        }
        match (found.stores.first(), found.out_of_reach.pop_first()) {
            (Some(only), _) => self.store(only),
            (None, Some((name, obstacle))) => Err(obstacle.at(name)),
            (None, None) => Err(StoreError::NothingYet),
        }
    }

    /// Every snapshot of the named store, or of all. A bad store hides no other. Among all, a
    /// group that has a node and no snapshot stands as [`StoreError::Empty`].
    pub fn survey(
        &self,
        only: Option<&StoreName>,
    ) -> Result<impl Iterator<Item = (StoreName, Result<Summary, StoreError>)> + use<'_>, StoreError>
    {
        Ok(self.survey_with(only, Snapshot::summarize)?.into_iter())
    }

    /// Like [`Self::survey`], but keeps only what `take` makes of each snapshot.
    pub fn survey_with<T>(
        &self,
        only: Option<&StoreName>,
        take: impl Fn(Snapshot) -> Result<T, StoreError>,
    ) -> Result<Surveyed<T>, StoreError> {
        let mut found = Contents::default();
        match only {
            Some(name) => drop(found.stores.insert(self.store(name)?.name)),
            None => found = self.contents()?,
        }
        let mut names: BTreeSet<_> = &found.stores | &found.without_snapshot;
        names.extend(found.out_of_reach.keys().cloned());
        let open = |name: &StoreName| match found.out_of_reach.get(name) {
            Some(obstacle) => Err(obstacle.at(name.clone())),
            None => self.store(name),
        };
        let mut surveyed = Vec::new();
        for (name, mut snapshots) in self.rotations.survey(names, open, take) {
            // For a moment, the search still counts a store that has just been emptied.
            let has_node = || only.is_none() && Node::is_seen_beside(&name.under(&self.path));
            if snapshots.is_empty() && (found.without_snapshot.contains(&name) || has_node()) {
                snapshots.push(Err(StoreError::Empty(name.clone())));
            }
            surveyed.extend(snapshots.into_iter().map(|one| (name.clone(), one)));
        }
        Ok(surveyed)
    }
}

fn open_directory(path: &Path) -> std::io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    // Going through "." also proves that we may search it.
    Ok(rustix::fs::open(path.join("."), flags, Mode::empty())?)
}
