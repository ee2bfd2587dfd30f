//! The basis: an older or a damaged snapshot on this machine, whose files may be the new one's under
//! any name.
//!
//! It is only a saving. Whatever of it cannot be read is downloaded, and is no failure.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;

use super::{
    attempt::Attempt,
    compare::{Pairs, unequal_pairs},
    digests::Digests,
    recorded,
    schedule::Schedule,
};
use crate::{
    digest::{Block, BlockSize, Hash, LocalReader},
    disk::Stat,
    fetch::{
        error::TransferError,
        source::{RemoteFile, RemoteSnapshot},
    },
    format::{DirName, FileName},
    store::{
        Recorded, Store,
        write::{Staging, WriteError},
    },
};

pub struct Basis<'a> {
    store: &'a Store,
    directory: &'a DirName,
    path: PathBuf,
    stats: HashMap<FileName, Stat>,
    /// Empty unless it is a backup's.
    record: Vec<(FileName, Recorded)>,
    /// Cleared at the first failure, which is the filesystem's and would repeat for every file.
    can_clone: AtomicBool,
}

/// What the basis has for one of the source's files.
#[derive(Clone, Copy)]
pub enum Match<'a> {
    Identical(&'a FileName),
    /// It may have some of the blocks.
    Similar(&'a FileName),
}

/// By the position of the source's file.
pub type Matches<'a> = HashMap<usize, Match<'a>>;

impl<'a> Match<'a> {
    pub fn name(&self) -> &'a FileName {
        let (Self::Identical(name) | Self::Similar(name)) = self;
        name
    }
}

impl<'a> Basis<'a> {
    /// `store` is open at `path`. If the meta is lost, the files are looked for under `new`'s names.
    pub fn open(
        store: &'a Store,
        path: &Path,
        directory: &'a DirName,
        new: &RemoteSnapshot,
    ) -> Self {
        let names: Vec<_> = match store.open_unrecorded(directory) {
            Ok(snapshot) => snapshot.meta.names().cloned().collect(),
            Err(_) => new.files.iter().map(|file| file.name.clone()).collect(),
        };
        // Each entry is true of the source whatever name it gets here, and no file is taken unread.
        let recorded = store.record(directory).into_iter().flat_map(|it| it.files);
        let record = names.iter().cloned().zip(recorded).collect();
        let stat = |name| {
            store
                .stat_file(directory, &name)
                .ok()
                .map(|stat| (name, stat))
        };
        Self {
            stats: names.into_iter().filter_map(stat).collect(),
            record,
            store,
            directory,
            path: path.join(directory),
            can_clone: AtomicBool::new(true),
        }
    }

    pub(super) fn open_file(&self, name: &FileName) -> Option<(File, Stat)> {
        self.store.open_file(self.directory, name).ok()
    }

    /// Its files, with their sizes.
    pub(super) fn files(&self) -> impl Iterator<Item = (&FileName, u64)> {
        self.stats.iter().map(|(name, stat)| (name, stat.size()))
    }

    pub(super) fn size(&self, name: &FileName) -> u64 {
        self.stats[name].size()
    }

    /// Pairs files by its record, and the others by size and first span, comparing the rest of those.
    /// `digests` gets the hash of each file that is identical.
    pub(super) fn compare(
        &self,
        attempt: Attempt<'_>,
        digests: &Digests,
    ) -> Result<Matches<'_>, TransferError> {
        let mut unchanged = recorded::claimed(&self.record, &attempt.remote.files);
        recorded::keep_intact(attempt, &mut unchanged, |name, size| {
            let has_size = self.stats.get(name)?.size() == size;
            has_size.then(|| Some(self.open_file(name)?.0))?
        })?;
        let pairs = self.pair_by_first_span(attempt, &unchanged, digests)?;
        let (open, rest) = (
            |name: &_| Some(self.open_file(name)?.0),
            |size| BlockSize::Span.bytes()..size,
        );
        let stop_early = true;
        let differing = unequal_pairs(attempt, open, &pairs, rest, stop_early, digests)?;
        let found = |(position, file): (usize, &RemoteFile)| {
            if let Some(&(name, hash)) = unchanged.get(&position) {
                digests.of(position).settle(hash);
                return Some((position, Match::Identical(name)));
            }
            let namesake = self.stats.get_key_value(&file.name).map(|(name, _)| name);
            let found = match pairs.get(&position) {
                Some(name) if !differing.contains(&position) => Match::Identical(name),
                pair => Match::Similar(namesake.or(pair.copied())?),
            };
            Some((position, found))
        };
        Ok(attempt
            .remote
            .files
            .iter()
            .enumerate()
            .filter_map(found)
            .collect())
    }

    /// Whether `new` has each of its files that has any bytes, unchanged and under the same name.
    pub(super) fn is_contained_in(&self, new: &RemoteSnapshot, matches: &Matches<'_>) -> bool {
        let is_kept = |&(&position, found): &(&usize, &Match<'_>)| {
            matches!(found, Match::Identical(_)) && *found.name() == new.files[position].name
        };
        let with_bytes = self.stats.values().filter(|stat| stat.size() > 0);
        matches.iter().filter(is_kept).count() == with_bytes.count()
    }

    fn pair_by_first_span(
        &self,
        attempt: Attempt<'_>,
        unchanged: &recorded::Unchanged<'_>,
        digests: &Digests,
    ) -> Result<Pairs<'_>, TransferError> {
        let taken: HashSet<_> = unchanged.values().map(|(name, _)| *name).collect();
        let mut old: Vec<_> = self.stats.keys().filter(|it| !taken.contains(it)).collect();
        old.sort_unstable();
        let old_sizes: Vec<_> = old.iter().map(|name| self.size(name)).enumerate().collect();
        let new_sizes = attempt.remote.files.iter().map(|it| it.size).enumerate();
        let new_sizes: Vec<_> = new_sizes
            .filter(|it| !unchanged.contains_key(&it.0))
            .collect();
        let ours = first_spans(attempt, &old_sizes, &new_sizes, |spans| {
            let mut reader = LocalReader::default();
            let hash = |span: &Block| {
                let (file, _) = self.open_file(old[span.file])?;
                reader.hash(&file, *span).ok()
            };
            Ok(spans.iter().map(hash).collect())
        })?;
        let theirs = first_spans(attempt, &new_sizes, &old_sizes, |spans| {
            let hashes = attempt.hashes(spans)?;
            for (&span, &hash) in spans.iter().zip(&hashes) {
                digests.of(span.file).add_hash(span, hash);
            }
            Ok(hashes.into_iter().map(Some).collect())
        })?;

        let by_start: HashMap<_, _> = ours
            .iter()
            .map(|(file, start)| (start, old[*file]))
            .collect();
        let by_name: HashMap<_, _> = ours
            .iter()
            .map(|(file, start)| (old[*file], start))
            .collect();
        // Among equal files, the one of the same name is preferred.
        let pair = |(position, start): &(usize, _)| match by_name
            .get_key_value(&attempt.remote.files[*position].name)
        {
            Some((namesake, ours)) if *ours == start => Some((*position, *namesake)),
            _ => Some((*position, *by_start.get(start)?)),
        };
        Ok(theirs.iter().filter_map(pair).collect())
    }

    /// Stages the old file as `remote` without copying it. Returns false if it must be copied.
    pub(super) fn link(
        &self,
        old: &FileName,
        remote: &RemoteFile,
        staging: &Staging,
    ) -> Result<bool, WriteError> {
        let (compared, path) = (self.stats[old], staging.path.join(&remote.name));
        if self.can_clone.load(Relaxed) {
            let Some((original, _)) = self.open_file(old) else {
                return Ok(false);
            };
            let clone = staging.file(&remote.name, remote.mode)?;
            staging.about(clone.set_len(0), "empty", &remote.name)?;
            if rustix::fs::ioctl_ficlone(&clone, &original).is_ok()
                && Stat::of(&original).is_ok_and(|now| now.is_unchanged_since(&compared))
            {
                return Ok(true);
            }
            staging.remove(&remote.name)?;
            self.can_clone.store(false, Relaxed);
        }
        // A hard link shares its mode and its owner, which we may not change.
        let fits = compared.mode & 0o600 == 0o600 && compared.mode & !(remote.mode | 0o600) == 0;
        if !fits || compared.owner != staging.owner() {
            return Ok(false);
        }
        staging.remove(&remote.name)?;
        let is_unchanged = |path: &Path| {
            Stat::at(rustix::fs::CWD, path).is_ok_and(|now| now.is_unchanged_since(&compared))
        };
        // The new link moves the ctime, so that is looked at first.
        let original = self.path.join(old);
        let linked = is_unchanged(&original)
            && fs::hard_link(&original, &path).is_ok()
            && is_unchanged(&path);
        if !linked {
            staging.remove(&remote.name)?;
        }
        Ok(linked)
    }
}

/// A file's size and the hash of its first span.
type Start = (u64, Hash);

/// The start of each of the `files`, given as number and size, whose size one of the `others` has.
/// One that `hash` cannot read has none, so it is paired with nothing.
fn first_spans(
    attempt: Attempt<'_>,
    files: &[(usize, u64)],
    others: &[(usize, u64)],
    hash: impl Fn(&[Block]) -> Result<Vec<Option<Hash>>, TransferError> + Sync,
) -> Result<Vec<(usize, Start)>, TransferError> {
    let others: HashSet<_> = others.iter().map(|(_, size)| size).collect();
    let files = files.iter().filter(|(_, size)| others.contains(size));
    let first = files.map(|&(file, size)| (file, size, 0..size.min(BlockSize::Span.bytes())));
    let starts = Mutex::new(Vec::new());
    Schedule::new(first).run(attempt.workers, |_| {
        |task: Vec<Block>| {
            let hashed = task.iter().zip(hash(&task)?);
            starts.lock().extend(
                hashed.filter_map(|(span, hash)| Some((span.file, (span.file_size(), hash?)))),
            );
            attempt
                .retry
                .verified(task.iter().map(|span| span.length()).sum());
            Ok(())
        }
    })?;
    Ok(starts.into_inner())
}
