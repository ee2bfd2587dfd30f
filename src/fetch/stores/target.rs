//! A store of DEST within a round: what it shares with the others, and what it keeps and deletes.

use std::{
    collections::{HashMap, HashSet},
    fmt,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{
    books::Books,
    error::FetchError,
    retention::{self, Candidate, Condition},
    sparing::Sparing,
};
use crate::{
    api::Description,
    failure::Failure,
    fetch::{
        context::Context, copy::Workers, options::Options, progress::Progress, source::Source,
    },
    format::{DirName, META_FILE, StoreName},
    store::{
        Snapshot,
        write::{Hosts, LockedStore, SharedSync, WriteError},
    },
};

/// `--follow` reads a snapshot that stays the newest this often. Between, it checks sizes.
const REREAD_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// What the jobs of one round share.
pub struct Shared<'a> {
    pub options: &'a Options,
    pub context: &'a Context,
    pub workers: &'a Workers,
    pub progress: &'a Progress,
    pub hosts: Hosts,
    pub books: &'a Books<'a>,
    pub checks: &'a Checks,
    /// A permit for each store that may hold a reader.
    pub readers: Semaphore,
    /// The sources that a store has waited for in vain. If each further one waited as long, a tree
    /// could take hours to fail.
    pub gone: Mutex<HashSet<String>>,
    /// While many stores are written at once.
    pub sync: Option<Arc<SharedSync>>,
}

impl Shared<'_> {
    pub fn is_gone(&self, source: &dyn Source) -> bool {
        self.gone.lock().contains(&source.to_string())
    }
}

/// For each store, the snapshot whose bytes were last verified, and when.
#[derive(Default)]
pub struct Checks(Mutex<HashMap<StoreName, (DirName, SystemTime)>>);

impl Checks {
    pub fn note(&self, store: &StoreName, directory: &DirName, now: SystemTime) {
        self.0
            .lock()
            .insert(store.clone(), (directory.clone(), now));
    }

    pub fn is_due(&self, store: &StoreName, directory: &DirName, now: SystemTime) -> bool {
        let is_recent = |then| now.duration_since(then).is_ok_and(|it| it < REREAD_AFTER);
        let checks = self.0.lock();
        !(checks.get(store)).is_some_and(|(checked, then)| checked == directory && is_recent(*then))
    }
}

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub shared: &'a Shared<'a>,
    /// The source's name for it.
    pub name: &'a StoreName,
    pub local_name: &'a StoreName,
}

impl Target<'_> {
    /// For a snapshot that has been opened, which need not be the one that was offered.
    pub fn spare_if_history_changed(
        &self,
        store: &Path,
        opened: &Description,
    ) -> Result<(), WriteError> {
        let Shared {
            books,
            context,
            options,
            ..
        } = self.shared;
        let mut sparing = Sparing::new(books, context, options.other_history);
        sparing.consider(self.local_name, store, &[opened])?;
        sparing.finish()
    }

    /// Deletes what `--keep` does not cover. The newest snapshot must be known to be good.
    pub fn prune(&self, locked: &LockedStore<'_>) -> Result<(), FetchError> {
        let Some(keep) = self.shared.options.keep else {
            return Ok(());
        };
        let (store, keep_for) = (&locked.store, self.shared.options.keep_for);
        let directories = store.directories()?;
        if directories.len() <= keep as usize {
            return Ok(());
        }
        let spared = self.shared.books.spared(self.local_name)?;
        let candidate = |directory: DirName| {
            let is_young = |span| store.taken_at(&directory).is_none_or(|it| it.age() < span);
            Candidate {
                condition: condition_of(locked, &directory),
                is_protected: spared.contains(&directory) || keep_for.is_some_and(is_young),
                directory,
            }
        };
        let candidates: Vec<_> = directories.into_iter().map(candidate).collect();
        for directory in retention::surplus(&candidates, keep as usize) {
            match locked.discard(directory) {
                // The newest is in place, and that is what was asked for.
                Err(stuck @ WriteError::Io { .. }) => self.notice(format_args!("{stuck}")),
                outcome => outcome?,
            }
        }
        // The next copy may need the space. The job's end tries again, and reports a failure.
        let _ = locked.leftovers.empty_trash();
        Ok(())
    }

    pub fn notice(&self, text: fmt::Arguments<'_>) {
        self.shared.context.notice(self.name.about(text));
    }
}

fn condition_of(locked: &LockedStore<'_>, directory: &DirName) -> Condition {
    let has_meta = || locked.path.join(directory).join(META_FILE).exists();
    match locked.store.open(directory).and_then(Snapshot::summarize) {
        Ok(whole) if whole.stats.is_empty() => Condition::NoFiles,
        Ok(_) => Condition::Whole,
        Err(error) if error.code() == Failure::LaterVersion => Condition::Unknown,
        Err(_) if has_meta() || locked.store.record(directory).is_some() => Condition::Broken,
        Err(_) => Condition::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Format;

    #[test]
    fn bytes_are_read_at_the_start_for_another_snapshot_and_daily() {
        let (checks, store, start) = (Checks::default(), StoreName::root(), SystemTime::now());
        let [first, second] = [1, 2].map(|index| DirName::new(index, Format::Jraft));
        let after = |hours: u64| start + Duration::from_secs(hours * 3600);
        assert!(checks.is_due(&store, &first, start));
        checks.note(&store, &first, start);
        assert!(!checks.is_due(&store, &first, after(23)));
        assert!(checks.is_due(&store, &first, after(24)));
        assert!(checks.is_due(&store, &second, after(1)));
    }
}
