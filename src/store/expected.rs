//! What the inventories under a root say that it should hold, and what of that is gone.
//!
//! `verify`, `plan-restore`, `restore` and the gateway all survey through this, so that none of them
//! takes what is left of a backup for the whole.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    error::{Defect, StoreError},
    inventory::{Inventory, StoreEntry},
    node::Node,
    root::{Root, Surveyed},
    snapshot::Snapshot,
};
use crate::{format::StoreName, text::Moment};

#[derive(Default)]
pub struct Expected {
    /// By each store's name from the root.
    pub stores: BTreeMap<StoreName, StoreEntry>,
    /// The last whole success of each DEST in it. A directory may hold several backups.
    successes: BTreeMap<StoreName, Option<Moment>>,
}

impl Expected {
    pub fn of(root: &Root) -> Result<Self, StoreError> {
        let found = root.contents()?.stores;
        let mut tops: BTreeSet<_> = found.iter().flat_map(StoreName::ancestors).collect();
        tops.insert(StoreName::root());
        let has_node = |it: &StoreName| Node::is_seen_beside(&it.under(root.path()));
        let mut expected = Self::default();
        for top in tops {
            let inventory = match Inventory::read(root.path(), &top) {
                Ok(Some(inventory)) => inventory,
                Err(error) if !found.iter().any(|it| it.is_within(&top) && has_node(it)) => {
                    return Err(error);
                }
                _ => continue,
            };
            let named = |(store, entry)| Some((top.join(store).parse().ok()?, entry));
            let stores: BTreeMap<_, _> = inventory.stores.into_iter().filter_map(named).collect();
            // Once a node has started on a backup, its stores come and go as the node sees fit.
            if !stores.keys().any(has_node) {
                expected.stores.extend(stores);
                expected.successes.insert(top, inventory.last_success);
            }
        }
        Ok(expected)
    }

    /// Like [`Root::survey_with`] of all stores, with an error in the place of each store, and each
    /// store's newest snapshot, that is gone.
    pub fn survey<T>(
        &self,
        root: &Root,
        take: impl Fn(Snapshot) -> Result<T, StoreError>,
    ) -> Result<Surveyed<T>, StoreError> {
        let mut found = root.survey_with(None, take)?;
        let present: BTreeSet<_> = found.iter().map(|(store, _)| store.clone()).collect();
        for (store, entry) in &self.stores {
            if !present.contains(store) {
                found.push((store.clone(), Err(StoreError::Missing(store.clone()))));
                continue;
            }
            let held = root.store(store).and_then(|it| it.directories());
            if let (Some(newest), Some(held)) =
                (&entry.newest, held.ok().and_then(|mut it| it.pop()))
                && held < newest.directory
            {
                let lost = StoreError::Broken {
                    store: store.clone(),
                    directory: newest.directory.clone(),
                    problem: Defect::Lost,
                };
                found.push((store.clone(), Err(lost)));
            }
        }
        // It is stable, so each store's stay oldest first.
        found.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(found)
    }

    pub fn is_dropped(&self, store: &StoreName) -> bool {
        self.stores
            .get(store)
            .is_some_and(|it| it.dropped_at.is_some())
    }

    /// Whether an inventory would show that a store beside this one is gone.
    pub fn covers(&self, store: &StoreName) -> bool {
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
