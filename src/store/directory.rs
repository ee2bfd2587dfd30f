//! A store, read while its node may be publishing and deleting snapshots in it.

use std::{
    fs::File,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use rustix::fs::FileType;

use super::{
    beneath,
    error::{Defect, Fault, StoreError},
    node::Node,
    record::{Record, read_sealed},
    snapshot::{Place, Snapshot},
};
use crate::{
    disk::Stat,
    format::{DirName, FileName, META_FILE, StoreName},
    text::Moment,
};

/// A directory that changed this recently may be in the middle of a rotation.
pub(super) const SETTLING: Duration = Duration::from_millis(500);
/// How long a rotation may keep a store without a whole newest snapshot. A node that replaces a
/// snapshot of the same index deletes the old one first, which takes seconds if it is large.
pub(super) const ROTATION_TIMEOUT: Duration = Duration::from_secs(5);
/// The first pause, about the time that a node takes to replace a small snapshot.
const FIRST_PAUSE: Duration = Duration::from_millis(2);

/// What one look at a store found.
pub(super) struct Look<T> {
    pub found: T,
    /// Whether something was missing that the node may be about to put back.
    pub is_rotating: bool,
}

/// Waits before another look, for longer as the rotation drags on.
pub(super) fn pause(started: Instant) {
    thread::sleep(FIRST_PAUSE.max(started.elapsed() / 8));
}

#[derive(Debug)]
pub struct Store {
    pub name: StoreName,
    /// Where to look for its node. Everything in it is opened through `handle`.
    pub(super) path: PathBuf,
    pub(super) handle: OwnedFd,
    pub(super) mode: u32,
    /// Set when `handle` is one snapshot directory that stands in for a store.
    pub(super) alone: Option<DirName>,
}

impl Store {
    /// The snapshot directories, oldest first.
    pub fn directories(&self) -> Result<Vec<DirName>, StoreError> {
        if let Some(directory) = &self.alone {
            return Ok(vec![directory.clone()]);
        }
        let branches = beneath::branches(self.handle.as_fd())
            .map_err(|errno| StoreError::Store(self.name.clone(), errno.into()))?;
        let mut found: Vec<_> = branches
            .iter()
            .filter_map(|(name, kind)| as_snapshot(self.handle.as_fd(), name, *kind))
            .collect();
        found.sort();
        Ok(found)
    }

    /// Opens a snapshot, and checks its meta against its name and its record.
    pub fn open(&self, directory: &DirName) -> Result<Snapshot, StoreError> {
        let handle = self.enter(directory)?;
        let record = self.record_in(&handle);
        let record = record.map_err(|fault| self.broken(directory, Defect::Record(fault)))?;
        Snapshot::new(self.place(directory), handle, record)
    }

    /// Opens a snapshot as if it had no record.
    pub fn open_unrecorded(&self, directory: &DirName) -> Result<Snapshot, StoreError> {
        Snapshot::new(self.place(directory), self.enter(directory)?, None)
    }

    /// The record of a snapshot that may be broken, if that can be read.
    pub fn record(&self, directory: &DirName) -> Option<Record> {
        self.record_in(&self.enter(directory).ok()?).ok()?
    }

    /// When a snapshot that may be broken was taken, if anything is left to say so.
    pub fn taken_at(&self, directory: &DirName) -> Option<Moment> {
        if let Some(record) = self.record(directory) {
            return Some(record.taken_at);
        }
        let meta = self.stat_file(directory, &FileName::meta()).ok()?;
        Some(Moment::of(meta.identity.modified))
    }

    /// Once a node has started on a backup the files are the node's, and it may change them.
    fn record_in(&self, snapshot: &OwnedFd) -> Result<Option<Record>, Fault> {
        let opened = beneath::file(snapshot.as_fd(), &FileName::record());
        if matches!(opened, Err(Fault::Missing)) || Node::is_seen_beside(&self.path) {
            return Ok(None);
        }
        let (file, stat) = opened?;
        read_sealed(file, stat.size()).map(Some)
    }

    fn place(&self, directory: &DirName) -> Place {
        Place {
            store: self.name.clone(),
            store_path: self.path.clone(),
            store_mode: self.mode,
            directory: directory.clone(),
        }
    }

    /// Opens one file of a snapshot, without reading its meta.
    pub fn open_file(
        &self,
        directory: &DirName,
        name: &FileName,
    ) -> Result<(File, Stat), StoreError> {
        beneath::file(self.enter(directory)?.as_fd(), name)
            .map_err(|fault| self.broken(directory, Defect::Listed(name.clone(), fault)))
    }

    /// Looks at one file of a snapshot, without reading its meta.
    pub fn stat_file(&self, directory: &DirName, name: &FileName) -> Result<Stat, StoreError> {
        beneath::stat(self.enter(directory)?.as_fd(), name)
            .map_err(|fault| self.broken(directory, Defect::Listed(name.clone(), fault)))
    }

    fn enter(&self, directory: &DirName) -> Result<OwnedFd, StoreError> {
        beneath::directory(self.handle.as_fd(), self.path_of(directory))
            .map_err(|errno| self.broken(directory, Defect::Directory(Fault::from(errno))))
    }

    fn broken(&self, directory: &DirName, problem: Defect) -> StoreError {
        StoreError::Broken {
            store: self.name.clone(),
            directory: directory.clone(),
            problem,
        }
    }

    /// Gives `take` the snapshot with `index`, or the newest. If something is missing because the
    /// node is replacing that snapshot, starts again; it never falls back to an older one.
    pub fn with_snapshot<T>(
        &self,
        index: Option<u64>,
        mut take: impl FnMut(Snapshot) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let started = Instant::now();
        loop {
            let look = self.look_at(self.directories()?, index, &mut take);
            if !look.is_rotating || started.elapsed() >= ROTATION_TIMEOUT {
                return look.found;
            }
            pause(started);
        }
    }

    /// Gives `take` the one of `directories` with `index`, or the newest.
    fn look_at<T>(
        &self,
        mut directories: Vec<DirName>,
        index: Option<u64>,
        take: impl FnOnce(Snapshot) -> Result<T, StoreError>,
    ) -> Look<Result<T, StoreError>> {
        let outrun = directories.last().map(DirName::index) > index && index.is_some();
        directories.retain(|found| index.is_none_or(|index| found.index() == index));
        let chosen = directories.pop();
        let opened = match (&chosen, index) {
            (Some(directory), _) => self.open(directory),
            (None, Some(index)) => Err(StoreError::NoSuchIndex(self.name.clone(), index)),
            (None, None) => Err(StoreError::Empty(self.name.clone())),
        };
        let found = opened.and_then(take);
        let may_return = chosen.is_some() || !outrun;
        let is_rotating = found.as_ref().is_err_and(StoreError::is_absence)
            && may_return
            && self.is_settling(chosen.as_ref());
        Look { found, is_rotating }
    }

    /// One look at every snapshot, oldest first, which keeps only what `take` makes of each. Older
    /// ones that the node is deleting are left out.
    pub(super) fn look_at_all<T>(
        &self,
        take: impl Fn(Snapshot) -> Result<T, StoreError>,
    ) -> Look<Vec<Result<T, StoreError>>> {
        let mut older = match self.directories() {
            Ok(directories) => directories,
            Err(error) => {
                return Look {
                    found: vec![Err(error)],
                    is_rotating: false,
                };
            }
        };
        let newest = self.look_at(Vec::from_iter(older.pop()), None, &take);
        let mut found = Vec::new();
        for directory in &older {
            match self.open(directory).and_then(&take) {
                Err(error) if error.is_absence() && self.is_settling(Some(directory)) => {}
                outcome => found.push(outcome),
            }
        }
        if !matches!(newest.found, Err(StoreError::Empty(_))) {
            found.push(newest.found);
        }
        Look {
            found,
            is_rotating: newest.is_rotating,
        }
    }

    /// Whether a deleted file stays in its directory while it is open, so that the directory cannot
    /// be removed. NFS renames it to `.nfs*` and libfuse to `.fuse_hidden*`; SMB defers the delete.
    pub(super) fn keeps_open_files(&self) -> bool {
        crate::disk::filesystem::is_remote(&self.handle)
    }

    fn path_of<'a>(&self, directory: &'a DirName) -> &'a str {
        match self.alone {
            Some(_) => ".",
            None => directory.as_str(),
        }
    }

    fn is_settling(&self, directory: Option<&DirName>) -> bool {
        let fresh = |path: &str, span| {
            Stat::at(&self.handle, path).is_ok_and(|stat| stat.modified_within(span))
        };
        // A node writes the new meta last, then deletes the directory that it is about to replace.
        fresh(".", SETTLING)
            || directory.is_some_and(|directory| {
                fresh(self.path_of(directory), SETTLING)
                    || fresh(&format!("temp/{META_FILE}"), ROTATION_TIMEOUT)
            })
    }
}

/// The entry of `parent` as a snapshot directory, if it is one. A symlink is a broken one.
pub(super) fn as_snapshot(parent: BorrowedFd<'_>, name: &str, kind: FileType) -> Option<DirName> {
    let directory = name.parse().ok()?;
    (kind == FileType::Symlink || is_snapshot(parent, name, Some(&directory))).then_some(directory)
}

/// Whether the directory at `path` is a snapshot, whole or not. One with a snapshot's name and no
/// meta file may be a store instead.
pub(super) fn is_snapshot(base: BorrowedFd<'_>, path: &str, name: Option<&DirName>) -> bool {
    let holds_snapshots = || {
        let inside = beneath::directory(base, path).and_then(|d| beneath::branches(d.as_fd()));
        let is_named = |name: &str| name == "snapshot" || name.parse::<DirName>().is_ok();
        inside.is_ok_and(|inside| inside.iter().any(|(name, _)| is_named(name)))
    };
    beneath::has(base, &format!("{path}/{META_FILE}"))
        || (name.is_some_and(DirName::is_canonical) && !holds_snapshots())
}
