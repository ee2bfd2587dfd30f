//! Choosing the snapshot to restore for each store of a backup.
//!
//! `plan-restore` and each node's `restore` all choose for themselves, and the ticket's digest shows
//! that they have chosen alike. A broken snapshot is never passed over for an older one.

use std::collections::BTreeMap;

use serde::Serialize;

use super::error::RestoreError;
use crate::{
    commands::backup::{Backup, BackupError},
    format::{DirName, LogId, META_FILE, StoreName},
    store::{Root, Snapshot, StoreEntry, StoreError, Summary},
    text::Moment,
};

pub struct Choice {
    pub chosen: Vec<Chosen>,
    pub left_out: Vec<LeftOut>,
    /// The highest index and the highest term of any snapshot, chosen or not. An old member may have
    /// come that far.
    pub reached: LogId,
}

pub struct Chosen {
    /// The summary's own may end in `incoming`.
    pub store: StoreName,
    pub summary: Summary,
}

#[derive(Serialize)]
pub struct LeftOut {
    pub store: StoreName,
    pub reason: String,
}

/// One snapshot directory, whole or not.
struct Candidate {
    /// `None` if nothing says. It then counts as taken at any time.
    taken_at: Option<Moment>,
    opened: Result<Opened, StoreError>,
}

struct Opened {
    store: StoreName,
    directory: DirName,
    log_id: LogId,
    lists_files: bool,
}

pub fn choose(
    backup: &Backup,
    at: Option<Moment>,
    exclude: &[StoreName],
) -> Result<Choice, RestoreError> {
    let stores = candidates(backup)?;
    let mut choice = Choice {
        chosen: Vec::new(),
        left_out: Vec::new(),
        reached: reached(stores.values().flatten().chain(&siblings(backup))),
    };
    for (store, candidates) in stores {
        let reason = if store.is_excluded(exclude) {
            Some("it is excluded".into())
        } else {
            let entry = backup.expected.stores.get(&store);
            entry.and_then(|entry| why_absent(entry, &candidates, at))
        };
        if let Some(reason) = reason {
            choice.left_out.push(LeftOut { store, reason });
            continue;
        }
        let opened = newest_by(&store, candidates, at)?;
        let snapshot = backup.root.store(&opened.store)?.open(&opened.directory)?;
        let summary = snapshot.summarize()?;
        choice.chosen.push(Chosen { store, summary });
    }
    if choice.chosen.is_empty() {
        return Err(BackupError::NoSnapshot(backup.path.clone()).into());
    }
    Ok(choice)
}

/// Oldest first, for each store that the backup has or should have.
fn candidates(backup: &Backup) -> Result<BTreeMap<StoreName, Vec<Candidate>>, StoreError> {
    let root = &backup.root;
    let candidate = |found: Result<(Moment, Opened), StoreError>| Candidate {
        taken_at: match &found {
            Ok((taken_at, _)) => Some(*taken_at),
            Err(StoreError::Broken {
                store, directory, ..
            }) => {
                let recorded = backup
                    .expected
                    .stores
                    .get(store)
                    .and_then(|it| it.newest.as_ref());
                let recorded = recorded.filter(|newest| newest.directory == *directory);
                let own = root.store(store).ok().and_then(|it| it.taken_at(directory));
                own.or(recorded.map(|newest| newest.taken_at))
            }
            Err(_) => None,
        },
        opened: found.map(|(_, opened)| opened),
    };

    let mut stores = BTreeMap::<_, Vec<_>>::new();
    for (store, found) in backup.expected.survey(root, describe)? {
        stores.entry(store).or_default().push(candidate(found));
    }
    for incoming in root.contents()?.unpacked {
        let store = incoming.ancestors().nth(1).unwrap_or_else(StoreName::root);
        let found = root.survey_with(Some(&incoming), describe)?.into_iter();
        let unpacked = || found.map(|(_, found)| candidate(found)).collect();
        stores.entry(store).or_insert_with(unpacked);
    }
    Ok(stores)
}

/// If BACKUP is one snapshot's directory, the other snapshots of its store.
fn siblings(backup: &Backup) -> Vec<Candidate> {
    if !backup.path.join(META_FILE).exists() {
        return Vec::new();
    }
    let store = Root::new(&backup.path.join("..")).ok();
    let found = store.and_then(|it| it.survey_with(Some(&StoreName::root()), describe).ok());
    let candidate = |(_, found): (_, Result<(_, Opened), _>)| Candidate {
        taken_at: None,
        opened: found.map(|(_, opened)| opened),
    };
    found.into_iter().flatten().map(candidate).collect()
}

fn describe(snapshot: Snapshot) -> Result<(Moment, Opened), StoreError> {
    let taken_at = snapshot.taken_at();
    let opened = Opened {
        log_id: snapshot.meta.log_id,
        lists_files: !snapshot.meta.files.is_empty(),
        store: snapshot.store,
        directory: snapshot.directory,
    };
    Ok((taken_at, opened))
}

fn reached<'a>(candidates: impl Iterator<Item = &'a Candidate>) -> LogId {
    let mut reached = LogId { term: 0, index: 0 };
    for candidate in candidates {
        let (term, index) = match &candidate.opened {
            Ok(opened) => (opened.log_id.term, opened.log_id.index),
            Err(StoreError::Broken { directory, .. }) => (0, directory.index()),
            Err(_) => continue,
        };
        (reached.term, reached.index) = (reached.term.max(term), reached.index.max(index));
    }
    reached
}

/// Why the group did not exist at that time, or now, if that is known.
fn why_absent(entry: &StoreEntry, candidates: &[Candidate], at: Option<Moment>) -> Option<String> {
    if entry.was_dropped_by(at) {
        let seen = entry.last_seen;
        return Some(format!(
            "the source has dropped it, and last had it at {seen}; see --at"
        ));
    }
    let at = at?;
    let is_older = |it: &Candidate| it.taken_at.is_some_and(|taken_at| taken_at <= at);
    let is_new = entry.joined_after(at) && !candidates.iter().any(is_older);
    is_new.then(|| format!("it was first seen at {}", entry.first_seen))
}

fn newest_by(
    store: &StoreName,
    mut candidates: Vec<Candidate>,
    at: Option<Moment>,
) -> Result<Opened, RestoreError> {
    let oldest = candidates.iter().filter_map(|it| it.taken_at).min();
    candidates.retain(|it| at.is_none_or(|at| it.was_taken_by(at)));
    let Some(newest) = candidates.pop() else {
        let store = store.clone();
        return Err(match at.zip(oldest) {
            Some((at, oldest)) => RestoreError::NoneSoOld { store, at, oldest },
            None => StoreError::Missing(store).into(),
        });
    };
    let newest = newest.opened?;
    let lists_files = |it: &&Candidate| it.opened.as_ref().is_ok_and(|it| it.lists_files);
    match candidates
        .iter()
        .rfind(lists_files)
        .and_then(|it| it.taken_at)
    {
        Some(older) if !newest.lists_files => Err(RestoreError::NoFiles(
            newest.store.join(&newest.directory),
            older,
        )),
        _ => Ok(newest),
    }
}

impl Candidate {
    fn was_taken_by(&self, at: Moment) -> bool {
        self.taken_at.is_none_or(|taken_at| taken_at <= at)
    }
}
