//! A store, read while its node may be publishing and deleting snapshots in it.

use std::{
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    thread,
    time::{Duration, Instant},
};

use rustix::fs::FileType;

use super::{
    Absence, DirName, Error, META_FILE, Problem, Snapshot, Stat, StoreName, Summary, beneath,
    error::Fault,
};

/// A directory that changed this recently may be in the middle of a rotation.
pub(super) const SETTLING: Duration = Duration::from_millis(500);
/// How long a rotation may keep a store without a whole newest snapshot.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(2);

#[derive(Debug)]
pub struct Store {
    pub name: StoreName,
    pub(super) handle: OwnedFd,
    pub(super) mode: u32,
    /// Set when `handle` is one snapshot directory that stands in for a store.
    pub(super) alone: Option<DirName>,
}

impl Store {
    /// The snapshot directories, oldest first.
    pub fn directories(&self) -> Result<Vec<DirName>, Error> {
        if let Some(directory) = &self.alone {
            return Ok(vec![directory.clone()]);
        }
        let branches = beneath::branches(self.handle.as_fd())
            .map_err(|errno| Error::Store(self.name.clone(), errno.into()))?;
        let mut found: Vec<_> = branches
            .iter()
            .filter_map(|(name, kind)| as_snapshot(self.handle.as_fd(), name, *kind))
            .collect();
        found.sort();
        Ok(found)
    }

    pub fn open(&self, directory: &DirName) -> Result<Snapshot, Error> {
        let handle = beneath::directory(self.handle.as_fd(), self.path_of(directory));
        let handle = handle.map_err(|errno| Error::Broken {
            store: self.name.clone(),
            directory: directory.clone(),
            problem: Problem::Directory(Fault::from(errno)),
        })?;
        Snapshot::new(self.name.clone(), self.mode, directory.clone(), handle)
    }

    /// Gives `take` the snapshot with `index`, or the newest. If something is missing because the
    /// node is replacing that snapshot, starts again; it never falls back to an older one.
    pub fn with_snapshot<T, E: Absence>(
        &self,
        index: Option<u64>,
        mut take: impl FnMut(Snapshot) -> Result<T, E>,
    ) -> Result<T, E> {
        let started = Instant::now();
        loop {
            let mut directories = self.directories()?;
            let outrun = directories.last().map(DirName::index) > index && index.is_some();
            directories.retain(|found| index.is_none_or(|index| found.index() == index));
            let chosen = directories.pop();
            let opened = match (&chosen, index) {
                (Some(directory), _) => self.open(directory),
                (None, Some(index)) => Err(Error::NoSuchIndex(self.name.clone(), index)),
                (None, None) => Err(Error::Empty(self.name.clone())),
            };
            let outcome = opened.map_err(E::from).and_then(&mut take);
            let may_return = chosen.is_some() || !outrun;
            match outcome {
                Err(error)
                    if error.is_absence()
                        && may_return
                        && self.is_settling(chosen.as_ref())
                        && started.elapsed() < PATIENCE =>
                {
                    thread::sleep(RETRY.max(started.elapsed() / 8));
                }
                outcome => return outcome,
            }
        }
    }

    /// Every snapshot, oldest first. Older ones that the node is deleting are left out.
    pub fn survey(&self) -> Vec<Result<Summary, Error>> {
        let newest = match self.with_snapshot(None, Snapshot::summarize) {
            Err(Error::Empty(_)) => return Vec::new(),
            newest => newest,
        };
        let (Ok(Summary { directory, .. }) | Err(Error::Broken { directory, .. })) = &newest else {
            return vec![newest];
        };
        let directories = self.directories().unwrap_or_default();
        let older = directories.iter().filter(|older| *older < directory);
        let mut survey: Vec<_> = older
            .filter_map(
                |older| match self.open(older).and_then(Snapshot::summarize) {
                    Err(error) if error.is_absence() && self.is_settling(Some(older)) => None,
                    outcome => Some(outcome),
                },
            )
            .collect();
        survey.push(newest);
        survey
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
                    || fresh(&format!("temp/{META_FILE}"), PATIENCE)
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
