//! Keeping a backup's inventory through a round.
//!
//! It is written at three moments: as soon as something is to be spared; before a tree's first
//! snapshot is published, so that a round that is killed leaves a backup that knows what it lacks;
//! and at the round's end.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use super::{
    error::FetchError,
    inventory_file::InventoryFile,
    outcome::{Outcome, Status},
};
use crate::{
    failure::Failure,
    fetch::context::Context,
    format::{DirName, StoreName},
    store::{
        Inventory, NewestSnapshot,
        write::{WriteError, existing_store},
    },
    text::Moment,
};

/// Snapshots to spare, by DEST's name for their store.
pub type Spares = BTreeMap<StoreName, BTreeSet<DirName>>;

pub struct Books<'a> {
    /// Otherwise DEST is a seed or a node's, and nothing is written.
    pub is_backup: bool,
    file: InventoryFile,
    /// What is spared where nothing is written, for as long as the process runs.
    unwritten: &'a Mutex<Spares>,
    /// The inventory's names for the stores that the sources have.
    named: Vec<StoreName>,
    has_announced: Mutex<bool>,
}

/// How much of what the sources have a round has asked for, and heard of.
#[derive(Clone, Copy)]
pub struct Coverage<'a> {
    pub exclude: &'a [StoreName],
    /// Whether every source has listed all its stores, so that any other has been dropped.
    pub is_total: bool,
    /// `--index` may ask for an older one.
    pub wants_newest: bool,
}

impl<'a> Books<'a> {
    /// `stores` are DEST's names for those that the sources have.
    pub fn new<'s>(
        file: InventoryFile,
        is_backup: bool,
        unwritten: &'a Mutex<Spares>,
        stores: impl Iterator<Item = &'s StoreName>,
    ) -> Self {
        Self {
            named: stores.map(|store| file.name_of(store)).collect(),
            is_backup,
            file,
            unwritten,
            has_announced: Mutex::new(false),
        }
    }

    /// Fails unless the round may go ahead. An inventory that is damaged or lost is started afresh.
    pub fn open(&self, context: &Context) -> Result<(), WriteError> {
        if !self.is_backup {
            return Ok(());
        }
        let is_damaged = match self.file.read() {
            Ok(_) if !self.file.exists() => false,
            Ok(inventory) => return self.check_level(&inventory),
            Err(damage) if damage.code() == Failure::Damaged => {
                context.notice(format_args!("{damage}; writing it afresh"));
                true
            }
            Err(error) => return Err(error),
        };
        let (now, mut inventory) = (Moment::now(), Inventory::default());
        for name in self.file.stores_on_disk(&[])? {
            let Some(store) = existing_store(&name.under(&self.file.top))? else {
                continue;
            };
            let mut held = store.directories()?;
            if !is_damaged {
                // A first round that was killed has one snapshot, and 0.1.0's have no records.
                held.pop();
                held.retain(|directory| store.record(directory).is_some());
            }
            if !held.is_empty() {
                let entry = inventory.entry(&name, now);
                entry.repaired_at = is_damaged.then_some(now);
                entry.spared.extend(held);
            }
        }
        if is_damaged || !inventory.stores.is_empty() {
            context.notice(
                "it is not known what --keep was to spare, so it spares the older snapshots",
            );
            self.file.overwrite(&inventory)?;
        }
        Ok(())
    }

    fn check_level(&self, inventory: &Inventory) -> Result<(), WriteError> {
        let root = StoreName::root();
        if self.named == [root.clone()]
            && !inventory.stores.is_empty()
            && !inventory.stores.contains_key(&root)
        {
            return Err(WriteError::TopOfATree);
        }
        Ok(())
    }

    /// Call it before a snapshot is published.
    pub fn announce(&self) -> Result<(), WriteError> {
        let mut has_announced = self.has_announced.lock();
        // A lone store cannot be half a backup, and must hold nothing before its first snapshot.
        if self.is_backup && !*has_announced && self.named.len() > 1 {
            let (now, known) = (Moment::now(), self.file.read()?);
            if !self.named.iter().all(|it| known.stores.contains_key(it)) {
                self.file.change(|inventory| {
                    for store in &self.named {
                        inventory.entry(store, now);
                    }
                })?;
            }
        }
        *has_announced = true;
        Ok(())
    }

    /// A fetch that makes no backup still leaves alone what one has spared.
    pub fn spared(&self, store: &StoreName) -> Result<BTreeSet<DirName>, WriteError> {
        let mut spared = self
            .unwritten
            .lock()
            .get(store)
            .cloned()
            .unwrap_or_default();
        match self.file.read() {
            Ok(inventory) => {
                let entry = inventory.stores.get(&self.file.name_of(store));
                spared.extend(entry.iter().flat_map(|it| it.spared.iter().cloned()));
            }
            Err(error) if self.is_backup => return Err(error),
            Err(_) => {}
        }
        Ok(spared)
    }

    pub fn spare(&self, spares: Spares) -> Result<(), WriteError> {
        if !self.is_backup {
            for (store, snapshots) in spares {
                self.unwritten
                    .lock()
                    .entry(store)
                    .or_default()
                    .extend(snapshots);
            }
        } else if !spares.is_empty() {
            self.file.change(|inventory| {
                for (store, snapshots) in spares {
                    let entry = inventory.entry(&self.file.name_of(&store), Moment::now());
                    entry.spared.extend(snapshots);
                }
            })?;
        }
        Ok(())
    }

    /// Enters the round's `outcomes`, one for each named store. Returns those of the stores that
    /// DEST has and no source named.
    pub fn close(
        &self,
        outcomes: &[Outcome],
        coverage: Coverage<'_>,
    ) -> Result<Vec<Outcome>, WriteError> {
        // A round that came to nothing may have been pointed at the wrong cluster.
        let came_to_nothing = |it: &Outcome| it.snapshot.is_none() && !it.found_damage();
        if !self.is_backup || outcomes.iter().all(came_to_nothing) {
            return Ok(Vec::new());
        }
        let (now, held) = (Moment::now(), self.file.stores_on_disk(&self.named)?);
        self.file.change(|inventory| {
            for (store, outcome) in self.named.iter().zip(outcomes) {
                self.enter(inventory, store, outcome, now);
            }
            let is_a_stranger = outcomes
                .iter()
                .any(|it| it.code == Some(Failure::OtherCluster));
            if !self.file.dest.is_root()
                || is_a_stranger
                || !outcomes.iter().any(|it| it.status.is_current())
            {
                return Vec::new();
            }
            let others = self.enter_others(inventory, &held, outcomes, coverage, now);
            if coverage.wants_newest
                && outcomes.iter().all(|it| it.status.is_current())
                && others.iter().all(|it| it.status == Status::Dropped)
            {
                inventory.last_success = Some(now);
                inventory.excluded = coverage.exclude.into();
            }
            others
        })
    }

    fn enter(&self, inventory: &mut Inventory, store: &StoreName, outcome: &Outcome, now: Moment) {
        let entry = inventory.entry(store, now);
        (entry.last_seen, entry.dropped_at) = (now, None);
        entry.damaged |= outcome.found_damage();
        if let Some(newest) = &outcome.snapshot {
            entry.damaged = false;
            entry.newest = Some(NewestSnapshot {
                directory: newest.directory.clone(),
                taken_at: newest.taken_at.unwrap_or(now),
            });
        }
        if outcome.status == Status::Repaired {
            entry.repaired_at = Some(now);
        }
        // Deleting a spared snapshot is how it is let go.
        let path = store.under(&self.file.top);
        entry.spared.retain(|it| path.join(it).exists());
    }

    /// Decides about the stores that are `held` or expected, and that no source named.
    fn enter_others(
        &self,
        inventory: &mut Inventory,
        held: &BTreeSet<StoreName>,
        outcomes: &[Outcome],
        coverage: Coverage<'_>,
        now: Moment,
    ) -> Vec<Outcome> {
        let mut others: BTreeSet<_> = held
            .iter()
            .chain(inventory.stores.keys())
            .cloned()
            .collect();
        for (store, outcome) in self.named.iter().zip(outcomes) {
            others.remove(store);
            // It may be a directory that the gateway cannot look into.
            if outcome.code == Some(Failure::BrokenSource) {
                others.retain(|other| !other.is_within(store));
            }
        }
        let mut reports = Vec::new();
        for store in others {
            let (is_held, is_excluded) =
                (held.contains(&store), store.is_excluded(coverage.exclude));
            let entry = inventory.entry(&store, now);
            if !is_held && (is_excluded || (coverage.is_total && entry.newest.is_none())) {
                inventory.stores.remove(&store);
            } else if is_excluded {
                // It stays as it is.
            } else if !coverage.is_total && entry.dropped_at.is_none() {
                reports.push(Outcome::failed(&store, &FetchError::Unlisted));
            } else {
                let since = *entry.dropped_at.get_or_insert(now);
                // A group of its name that comes later is another one.
                if let Ok(Some(held)) = existing_store(&store.under(&self.file.top))
                    && let Ok(directories) = held.directories()
                {
                    entry.spared = directories.into_iter().collect();
                }
                let reason = format!("no source has had it since {since}; its snapshots stay");
                reports
                    .extend(is_held.then(|| Outcome::new(&store, Status::Dropped).because(reason)));
            }
        }
        reports
    }
}
