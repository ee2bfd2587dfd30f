//! Our own entries in and beside a store: staging that a later run can resume, and trash.
//!
//! JRaft and braft ignore them. Typesense takes any entry of its store for a snapshot, so staging
//! does not stay in a store that has none: it is *parked* next door.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{error::WriteError, lock::Lock, staging::remove};
use crate::{
    disk::Stat,
    format::{DirName, FileName, META_FILE},
    store::beneath::OURS,
};

const STAGING: &str = ".snapgate-staging";
/// Starts the name of a snapshot that is being deleted.
const TRASH: &str = ".snapgate-trash";
/// Deeper than any application keeps its stores.
const SEARCH_DEPTH: usize = 8;

/// Only whoever holds the store's lock has one.
#[derive(Debug)]
pub struct Leftovers {
    store: PathBuf,
}

impl Leftovers {
    pub(super) fn of(store: &Path) -> Self {
        let store = store.into();
        Self { store }
    }

    /// Lets `clear` at what an earlier run has left for `store`, unless a run is at work there.
    /// It touches no snapshot, so it asks no guard.
    pub fn with_lock(
        store: &Path,
        clear: impl FnOnce(&Self) -> Result<(), WriteError>,
    ) -> Result<(), WriteError> {
        let leftovers = Self::of(store);
        let is_parked = leftovers.parking().is_some_and(|parked| parked.exists());
        if !is_parked && leftovers.entries(OURS).is_empty() {
            return Ok(());
        }
        match Lock::take(store) {
            Ok(_held) => clear(&leftovers),
            Err(WriteError::Locked(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// The stores under `tree` that have staging in them.
    pub fn find(tree: &Path) -> Vec<PathBuf> {
        let mut found = Vec::new();
        let mut pending = vec![(tree.to_owned(), SEARCH_DEPTH)];
        while let Some((directory, depth)) = pending.pop() {
            for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
                if entry.file_name() == STAGING {
                    found.push(directory.clone());
                } else if depth > 0
                    && entry.file_type().is_ok_and(|kind| kind.is_dir())
                    && !entry.file_name().to_string_lossy().contains(OURS)
                    && !entry.path().join(META_FILE).exists()
                {
                    pending.push((entry.path(), depth - 1));
                }
            }
        }
        found
    }

    pub fn has_staging(store: &Path) -> bool {
        store.join(STAGING).exists()
    }

    /// The bytes of disk that an earlier run has filled for these files of `store`.
    pub fn staged_space<'n>(store: &Path, names: impl Iterator<Item = &'n FileName>) -> u64 {
        let places = [Some(store.join(STAGING)), Self::of(store).parking()];
        let Some(staging) = places.into_iter().flatten().find(|it| it.exists()) else {
            return 0;
        };
        let stats = names.filter_map(|name| Stat::at(rustix::fs::CWD, staging.join(name)).ok());
        stats.map(|stat| stat.space()).sum()
    }

    /// Moves parked staging back into the store, and returns its path there.
    pub(super) fn take_back(&self) -> Result<PathBuf, WriteError> {
        let staging = self.store.join(STAGING);
        if let Some(parked) = self.parking().filter(|parked| parked.exists())
            && fs::rename(&parked, &staging).is_err()
        {
            remove(&parked)?;
        }
        Ok(staging)
    }

    /// Keeps what has arrived for the next run. If it must be parked and cannot be, it is deleted.
    pub fn keep_staging(&self) -> Result<(), WriteError> {
        let staging = self.store.join(STAGING);
        let is_gone = !staging.exists() || fs::remove_dir(&staging).is_ok();
        if is_gone || !self.entries(DirName::PREFIX).is_empty() {
            return Ok(());
        }
        match self.parking().map(|parked| fs::rename(&staging, parked)) {
            Some(Ok(())) => Ok(()),
            _ => remove(&staging),
        }
    }

    pub fn remove_staging(&self) -> Result<(), WriteError> {
        remove(&self.store.join(STAGING))?;
        self.parking().map_or(Ok(()), |parked| remove(&parked))
    }

    /// A free name, since older trash may be impossible to delete.
    pub(super) fn new_trash(&self) -> PathBuf {
        self.free_name(TRASH)
    }

    /// A free name for a snapshot that a repair displaces, and that only a person may delete.
    pub fn aside(&self, directory: &DirName) -> PathBuf {
        self.free_name(&format!("{OURS}displaced-{}", directory.index()))
    }

    fn free_name(&self, start: &str) -> PathBuf {
        let mut names = (0u64..).map(|number| self.store.join(format!("{start}-{number}")));
        let free = names.find(|path| path.symlink_metadata().is_err());
        free.expect("the numbers do not run out")
    }

    /// Deletes all that it can, and returns the first failure.
    pub fn empty_trash(&self) -> Result<(), WriteError> {
        let outcomes: Vec<_> = self.entries(TRASH).iter().map(|it| remove(it)).collect();
        outcomes.into_iter().collect()
    }

    fn entries(&self, prefix: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.store).into_iter().flatten().flatten();
        let named = entries.filter(|it| it.file_name().to_string_lossy().starts_with(prefix));
        named.map(|entry| entry.path()).collect()
    }

    fn parking(&self) -> Option<PathBuf> {
        let path = std::path::absolute(&self.store).ok()?;
        let name = format!(".{}{STAGING}", path.file_name()?.to_str()?);
        Some(path.with_file_name(name))
    }
}
