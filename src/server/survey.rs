//! What the gateway last saw on disk.
//!
//! Probes, metrics and the status page answer from here, so a stuck disk cannot hold them up.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    api::{Description, Entry},
    format::{FileName, StoreName},
    store::{Expected, INVENTORY_FILE, Root, Snapshot, StoreError, Surveyed},
};

/// How many of a snapshot's file names are remembered: as many as the status page shows.
const FIRST_FILES: usize = 3;

/// One snapshot, whole or broken.
#[derive(Debug)]
pub struct SeenSnapshot {
    pub entry: Entry,
    pub files: usize,
    pub first_files: Vec<FileName>,
}

#[derive(Debug)]
pub struct Survey {
    root: Arc<Root>,
    last: Mutex<Option<Arc<[SeenSnapshot]>>>,
}

/// The snapshots, and the stores of the groups that have none.
type Findings = (Arc<[SeenSnapshot]>, Vec<StoreName>);

impl Survey {
    pub fn new(root: Arc<Root>) -> Self {
        Self {
            root,
            last: Mutex::new(None),
        }
    }

    /// Lists the snapshots of one store or of all, by store and then oldest first. Blocks.
    pub fn take(&self, only: Option<&StoreName>) -> Result<Findings, StoreError> {
        let taken = self.look(only).map(|found| {
            let (mut seen, mut without_snapshot) = (Vec::new(), Vec::new());
            for one in found {
                match one {
                    (store, Err(StoreError::Empty(_))) => without_snapshot.push(store),
                    (store, Err(error)) => seen.push(SeenSnapshot::broken(store, error)),
                    (_, Ok(whole)) => seen.push(whole),
                }
            }
            (Arc::from(seen), without_snapshot)
        });
        if only.is_none() {
            *self.last.lock() = taken.as_ref().ok().map(|(seen, _)| Arc::clone(seen));
        }
        taken
    }

    /// A client takes the list of all stores for the whole. So that of a backup shows what the
    /// backup has lost, and leaves out what its source has dropped.
    fn look(&self, only: Option<&StoreName>) -> Result<Surveyed<SeenSnapshot>, StoreError> {
        if only.is_some() {
            return self.root.survey_with(only, SeenSnapshot::of);
        }
        let (expected, damage) = match Expected::of(&self.root) {
            Err(damage @ StoreError::Inventory(..)) => (Expected::default(), Some(damage)),
            read => (read?, None),
        };
        let mut found = expected.survey(&self.root, SeenSnapshot::of)?;
        found.retain(|(store, _)| !expected.is_dropped(store));
        if let Some(damage) = damage {
            // Under its own name, so that it neither passes for a store nor hides one.
            let name = INVENTORY_FILE.parse().expect("it is a clean name");
            found.insert(
                found.partition_point(|(store, _)| *store < name),
                (name, Err(damage)),
            );
        }
        Ok(found)
    }

    /// `None` while the root cannot be read.
    pub fn last(&self) -> Option<Arc<[SeenSnapshot]>> {
        self.last.lock().clone()
    }
}

impl SeenSnapshot {
    fn of(snapshot: Snapshot) -> Result<Self, StoreError> {
        let size = Some(snapshot.size()?);
        let meta = &snapshot.meta;
        Ok(Self {
            files: meta.files.len(),
            first_files: meta.names().take(FIRST_FILES).cloned().collect(),
            entry: Entry::Whole(Description {
                size,
                taken_at: Some(snapshot.taken_at()),
                ..Description::of_meta(snapshot.store, snapshot.directory, meta)
            }),
        })
    }

    fn broken(store: StoreName, error: StoreError) -> Self {
        Self {
            entry: Entry::new(store, Err(error)),
            files: 0,
            first_files: Vec::new(),
        }
    }

    pub fn whole(&self) -> Option<&Description> {
        match &self.entry {
            Entry::Whole(snapshot) => Some(snapshot),
            Entry::Broken { .. } => None,
        }
    }

    pub fn age(&self) -> Option<std::time::Duration> {
        Some(self.whole()?.taken_at?.age())
    }
}
