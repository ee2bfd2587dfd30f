//! A backup's inventory: the stores that it should have, and when it was last whole.
//!
//! A snapshot's record cannot show that a whole store is gone, or that backups have stopped. This
//! file, at the top of the backup, does. docs/backup-format.md describes it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io,
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{
    error::{Fault, StoreError},
    record::read_sealed,
};
use crate::{
    format::{DirName, StoreName},
    text::Moment,
};

pub const INVENTORY_FILE: &str = ".snapgate-backup.json";

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    /// When a round last ended with the source's newest snapshot of every store.
    pub last_success: Option<Moment>,
    /// That round's `--exclude`.
    pub excluded: Vec<StoreName>,
    pub stores: BTreeMap<StoreName, StoreEntry>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoreEntry {
    pub first_seen: Moment,
    pub last_seen: Moment,
    /// Whether the backup has had a whole success without it, so that it is known to be a new group.
    pub joined_later: bool,
    /// When the sources were first found to have it no longer.
    pub dropped_at: Option<Moment>,
    pub newest: Option<NewestSnapshot>,
    /// Whether `fetch` has found its newest snapshot damaged, and has not mended or replaced that since.
    pub damaged: bool,
    pub repaired_at: Option<Moment>,
    /// What the store held when its source changed history. `--keep` deletes none of these.
    pub spared: BTreeSet<DirName>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NewestSnapshot {
    pub directory: DirName,
    pub taken_at: Moment,
}

impl Inventory {
    /// The inventory of the backup whose top is `top`, beneath `root`, if it has one.
    pub fn read(root: &Path, top: &StoreName) -> Result<Option<Self>, StoreError> {
        let read = || {
            let file = match File::open(top.under(root).join(INVENTORY_FILE)) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
                opened => opened.map_err(Fault::Unreadable)?,
            };
            let size = file.metadata().map_err(Fault::Unreadable)?.len();
            read_sealed(file, size).map(Some)
        };
        read().map_err(|fault| StoreError::Inventory(top.join(INVENTORY_FILE), fault))
    }

    /// The entry of a store that exists `now`.
    pub fn entry(&mut self, store: &StoreName, now: Moment) -> &mut StoreEntry {
        self.stores.entry(store.clone()).or_insert(StoreEntry {
            first_seen: now,
            last_seen: now,
            joined_later: self.last_success.is_some() && !store.is_excluded(&self.excluded),
            dropped_at: None,
            newest: None,
            damaged: false,
            repaired_at: None,
            spared: BTreeSet::new(),
        })
    }
}

impl StoreEntry {
    /// Whether the group is known to have been dropped by `time`, or by now.
    pub fn was_dropped_by(&self, time: Option<Moment>) -> bool {
        let is_before_time = |dropped| time.is_none_or(|time| dropped < time);
        self.dropped_at.is_some_and(is_before_time)
    }

    /// Whether the group came only after `time`. One that was there from the first round may be of
    /// any age.
    pub fn joined_after(&self, time: Moment) -> bool {
        self.joined_later && self.first_seen > time
    }
}
