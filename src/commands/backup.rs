//! A backup as `verify`, `plan-restore` and `restore` read it: a root, and what its inventories say
//! that it should hold.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use crate::{
    failure::Failure,
    format::StoreName,
    store::{Inventory, Root, StoreEntry, StoreError, write::WriteError},
    text::Moment,
};

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Path(PathBuf, std::io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("there is no snapshot in {}", .0.display())]
    NoSnapshot(PathBuf),
    #[error(
        "{0}: the backup should have this store, and has no snapshot of it. Fetch again, or do \
         without its data: pass --exclude"
    )]
    Missing(StoreName),
}

impl BackupError {
    pub fn code(&self) -> Failure {
        match self {
            Self::Path(..) => Failure::Io,
            Self::Store(error) => error.code(),
            Self::NoSnapshot(_) => Failure::NoSnapshot,
            Self::Missing(_) => Failure::MissingStore,
        }
    }
}

pub struct Backup {
    pub path: PathBuf,
    pub root: Root,
    /// By each store's name from the root.
    pub expected: BTreeMap<StoreName, StoreEntry>,
    /// The last whole success of each DEST in it. A directory may hold several backups.
    successes: BTreeMap<StoreName, Option<Moment>>,
}

impl Backup {
    pub fn open(path: &Path) -> Result<Self, BackupError> {
        let root = Root::new(path).map_err(|cause| BackupError::Path(path.into(), cause))?;
        let stores = root.contents()?.stores;
        let mut tops: BTreeSet<_> = stores.iter().flat_map(StoreName::ancestors).collect();
        tops.insert(StoreName::root());
        let (mut expected, mut successes) = (BTreeMap::new(), BTreeMap::new());
        for top in tops {
            let read = Inventory::read(path, &top).transpose();
            let Some(inventory) = read.filter(|_| !holds_a_node(&top.under(path))) else {
                continue;
            };
            let inventory = inventory?;
            for (store, entry) in inventory.stores {
                expected.extend(top.join(store).parse().ok().map(|name| (name, entry)));
            }
            successes.insert(top, inventory.last_success);
        }
        Ok(Self {
            path: path.into(),
            root,
            expected,
            successes,
        })
    }

    /// Whether an inventory would show that a store beside this one is gone.
    pub fn has_inventory_for(&self, store: &StoreName) -> bool {
        store
            .ancestors()
            .any(|top| self.successes.contains_key(&top))
    }

    /// The oldest of the last whole successes behind `stores`. `None` if one of them has had none.
    pub fn last_success<'a>(&self, stores: impl Iterator<Item = &'a StoreName>) -> Option<Moment> {
        let success =
            |store: &StoreName| *store.ancestors().find_map(|it| self.successes.get(&it))?;
        stores.map(success).min()?
    }
}

/// Once a node has started on a backup, its stores come and go as the node sees fit.
fn holds_a_node(top: &Path) -> bool {
    Root::new(top).is_ok_and(|root| root.holds_a_node::<WriteError>().unwrap_or(false))
}
