//! Reading and changing the inventory file that covers DEST.
//!
//! Each change is made to the file as it is then, since two fetches may share a tree.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::{
    disk::{Stat, Version},
    format::{StoreName, sealed},
    store::{
        INVENTORY_FILE, Inventory, Node, Root,
        write::{Doing, Replacement, WriteError},
    },
};

/// It has only names and times, which whoever may list the backup can see anyway.
const MODE: u32 = 0o666;

pub struct InventoryFile {
    /// The top of the backup.
    pub top: PathBuf,
    /// DEST's name in it. That is the root, unless DEST is a part of a larger backup.
    pub dest: StoreName,
    /// Each of thousands of jobs asks what is spared.
    last_read: Mutex<Option<(Version, Arc<Inventory>)>>,
}

impl InventoryFile {
    /// DEST's own, unless it has none and a backup above it has stores in it.
    pub fn covering(dest: &Path) -> Self {
        let real = dest
            .canonicalize()
            .ok()
            .filter(|_| !dest.join(INVENTORY_FILE).exists());
        let enclosing = |top: &Path| {
            let inventory = Inventory::read(top, &StoreName::root()).ok()??;
            let name: StoreName = real
                .as_ref()?
                .strip_prefix(top)
                .ok()?
                .to_str()?
                .parse()
                .ok()?;
            let has_dest = inventory.stores.keys().any(|store| store.is_within(&name));
            has_dest.then(|| (top.to_owned(), name))
        };
        let found = real
            .iter()
            .flat_map(|it| it.ancestors())
            .find_map(enclosing);
        let (top, dest) = found.unwrap_or_else(|| (dest.into(), StoreName::root()));
        Self {
            top,
            dest,
            last_read: Mutex::new(None),
        }
    }

    pub fn exists(&self) -> bool {
        self.path().exists()
    }

    /// The inventory's name for a store of DEST.
    pub fn name_of(&self, store: &StoreName) -> StoreName {
        self.dest
            .join(store)
            .parse()
            .unwrap_or_else(|_| store.clone())
    }

    /// An empty one if there is no file.
    pub fn read(&self) -> Result<Arc<Inventory>, WriteError> {
        let mut last_read = self.last_read.lock();
        let Ok(version) = Stat::at(rustix::fs::CWD, self.path()).map(|it| it.version()) else {
            return Ok(Arc::default());
        };
        if let Some((_, inventory)) = last_read.as_ref().filter(|it| it.0 == version) {
            return Ok(inventory.clone());
        }
        let inventory = Arc::new(self.read_afresh()?);
        *last_read = Some((version, inventory.clone()));
        Ok(inventory)
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Inventory) -> T) -> Result<T, WriteError> {
        let new = Replacement::begin(&self.path(), MODE)?;
        let mut inventory = self.read_afresh()?;
        let outcome = change(&mut inventory);
        new.finish(|file| sealed::write(file, &inventory))?;
        Ok(outcome)
    }

    pub fn overwrite(&self, inventory: &Inventory) -> Result<(), WriteError> {
        Replacement::begin(&self.path(), MODE)?.finish(|file| sealed::write(file, inventory))
    }

    /// The backup's stores that have a snapshot, but for `known` ones, a node's, and those of another
    /// backup inside it.
    pub fn stores_on_disk(&self, known: &[StoreName]) -> Result<BTreeSet<StoreName>, WriteError> {
        if !self.top.exists() {
            return Ok(BTreeSet::new());
        }
        let mut stores = Root::new(&self.top)
            .doing("read", &self.top)?
            .contents()?
            .stores;
        for store in known {
            stores.remove(store);
        }
        let is_a_backup =
            |top: StoreName| !top.is_root() && top.under(&self.top).join(INVENTORY_FILE).exists();
        let has_node = |it: &StoreName| Node::is_seen_beside(&it.under(&self.top));
        stores.retain(|store| !store.ancestors().any(is_a_backup) && !has_node(store));
        Ok(stores)
    }

    fn read_afresh(&self) -> Result<Inventory, WriteError> {
        Ok(Inventory::read(&self.top, &StoreName::root())?.unwrap_or_default())
    }

    fn path(&self) -> PathBuf {
        self.top.join(INVENTORY_FILE)
    }
}
