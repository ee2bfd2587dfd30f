//! Keeping a backup's inventory through a round.
//!
//! It is written at three moments: before a tree's first snapshot is published, so that a round that
//! is killed leaves a backup that knows what it lacks; as soon as something is to be spared; and at
//! the round's end. Each write changes the file as it is then, since two fetches may share a tree.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{
    error::FetchError,
    outcome::{Outcome, Status},
};
use crate::{
    disk::{Stat, Version},
    failure::Failure,
    fetch::context::Context,
    format::{DirName, StoreName, sealed},
    store::{
        INVENTORY_FILE, Inventory, NewestSnapshot, Root,
        write::{Doing, Replacement, WriteError},
    },
    text::Moment,
};

/// It has only names and times, which whoever may list the backup can see anyway.
const MODE: u32 = 0o666;

pub struct Books {
    dest: PathBuf,
    /// DEST's names for the stores that the sources have.
    named: Vec<StoreName>,
    has_announced: Mutex<bool>,
    /// Each of thousands of jobs asks what is spared.
    last_read: Mutex<Option<(Version, Arc<Inventory>)>>,
}

/// What a round knows of the stores that no source has named.
pub struct Coverage<'a> {
    pub exclude: &'a [StoreName],
    /// Whether every source has listed all its stores, so that any other has been dropped.
    pub is_total: bool,
}

impl Books {
    /// Starts a damaged inventory afresh. What it spared is unknown, so all that is there is.
    pub fn open(dest: &Path, named: Vec<StoreName>, context: &Context) -> Result<Self, WriteError> {
        let books = Self {
            dest: dest.into(),
            named,
            has_announced: Mutex::new(false),
            last_read: Mutex::new(None),
        };
        match books.read() {
            Err(damage) if damage.code() == Failure::Damaged => {
                context.notice(format_args!(
                    "{damage}; writing it afresh. --keep spares the snapshots that are there now"
                ));
                let (root, mut inventory) = (books.root()?, Inventory::default());
                for store in books.own_stores()? {
                    let held = root.store(&store)?.directories()?;
                    let entry = inventory.entry(&store, Moment::now());
                    entry.repaired_at = Some(entry.first_seen);
                    entry.spared.extend(held);
                }
                let new = Replacement::begin(&books.path(), MODE)?;
                new.finish(|file| sealed::write(file, &inventory))?;
            }
            read => drop(read?),
        }
        Ok(books)
    }

    /// Call it before a snapshot is published.
    pub fn announce(&self) -> Result<(), WriteError> {
        let mut has_announced = self.has_announced.lock();
        // A lone store cannot be half a backup, and must hold nothing before its first snapshot.
        if !*has_announced && self.named.len() > 1 {
            let (now, known) = (Moment::now(), self.read()?);
            if !self.named.iter().all(|it| known.stores.contains_key(it)) {
                self.change(|inventory| {
                    for store in &self.named {
                        inventory.entry(store, now);
                    }
                })?;
            }
        }
        *has_announced = true;
        Ok(())
    }

    pub fn spared(&self, store: &StoreName) -> Result<BTreeSet<DirName>, WriteError> {
        let inventory = self.read()?;
        let entry = inventory.stores.get(store);
        Ok(entry.map(|it| it.spared.clone()).unwrap_or_default())
    }

    /// Returns whether any of `snapshots` was not spared before.
    pub fn spare(&self, store: &StoreName, snapshots: &[DirName]) -> Result<bool, WriteError> {
        let spared = self.spared(store)?;
        let is_news = !snapshots.iter().all(|it| spared.contains(it));
        if is_news {
            self.change(|inventory| {
                let entry = inventory.entry(store, Moment::now());
                entry.spared.extend(snapshots.iter().cloned());
            })?;
        }
        Ok(is_news)
    }

    /// Enters the round's `outcomes`, one for each named store. Returns those of the stores that
    /// DEST has and no source named.
    pub fn close(
        &self,
        outcomes: &[Outcome],
        coverage: Coverage<'_>,
    ) -> Result<Vec<Outcome>, WriteError> {
        // A round that came to nothing may have been pointed at the wrong cluster.
        if outcomes
            .iter()
            .all(|it| it.snapshot.is_none() && !it.found_damage())
        {
            return Ok(Vec::new());
        }
        let (now, held) = (Moment::now(), self.own_stores()?);
        self.change(|inventory| {
            for (store, outcome) in self.named.iter().zip(outcomes) {
                self.enter(inventory, store, outcome, now);
            }
            if !outcomes.iter().all(|it| it.status.is_current()) {
                return Vec::new();
            }
            let others = self.enter_others(inventory, &held, coverage, now);
            if others.iter().all(|it| it.status == Status::Dropped) {
                inventory.last_success = Some(now);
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
        let path = store.under(&self.dest);
        entry.spared.retain(|it| path.join(it).exists());
    }

    /// Decides about the stores that are `held` or expected, and that no source named.
    fn enter_others(
        &self,
        inventory: &mut Inventory,
        held: &BTreeSet<StoreName>,
        coverage: Coverage<'_>,
        now: Moment,
    ) -> Vec<Outcome> {
        let mut others: BTreeSet<_> = held
            .iter()
            .chain(inventory.stores.keys())
            .cloned()
            .collect();
        for store in &self.named {
            others.remove(store);
        }
        let mut outcomes = Vec::new();
        for store in others {
            let (is_held, is_excluded) =
                (held.contains(&store), store.is_excluded(coverage.exclude));
            let entry = inventory.entry(&store, now);
            if !is_held && (is_excluded || (coverage.is_total && entry.newest.is_none())) {
                inventory.stores.remove(&store);
            } else if is_excluded {
                // It stays as it is.
            } else if !coverage.is_total && entry.dropped_at.is_none() {
                outcomes.push(Outcome::failed(&store, &FetchError::Unlisted));
            } else {
                let since = *entry.dropped_at.get_or_insert(now);
                let reason = format!("no source has had it since {since}; its snapshots stay");
                outcomes
                    .extend(is_held.then(|| Outcome::new(&store, Status::Dropped).because(reason)));
            }
        }
        outcomes
    }

    /// The stores that have a snapshot, but for those of another backup inside this one.
    fn own_stores(&self) -> Result<BTreeSet<StoreName>, WriteError> {
        let mut stores = self.root()?.contents()?.stores;
        let is_a_backup =
            |top: StoreName| !top.is_root() && top.under(&self.dest).join(INVENTORY_FILE).exists();
        stores.retain(|store| !store.ancestors().any(is_a_backup));
        Ok(stores)
    }

    fn read(&self) -> Result<Arc<Inventory>, WriteError> {
        let mut last_read = self.last_read.lock();
        let Ok(version) = Stat::at(rustix::fs::CWD, self.path()).map(|it| it.version()) else {
            return Ok(Arc::default());
        };
        if let Some((_, inventory)) = last_read.as_ref().filter(|it| it.0 == version) {
            return Ok(inventory.clone());
        }
        let inventory = Inventory::read(&self.dest, &StoreName::root())?;
        let inventory = Arc::new(inventory.unwrap_or_default());
        *last_read = Some((version, inventory.clone()));
        Ok(inventory)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Inventory) -> T) -> Result<T, WriteError> {
        let new = Replacement::begin(&self.path(), MODE)?;
        let mut inventory = Inventory::read(&self.dest, &StoreName::root())?.unwrap_or_default();
        let outcome = change(&mut inventory);
        new.finish(|file| sealed::write(file, &inventory))?;
        Ok(outcome)
    }

    fn root(&self) -> Result<Root, WriteError> {
        Root::new(&self.dest).doing("read", &self.dest)
    }

    fn path(&self) -> PathBuf {
        self.dest.join(INVENTORY_FILE)
    }
}
