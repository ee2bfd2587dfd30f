//! Downloading the small stores of a tree in batches, one request for each.
//!
//! A batch is only a saving. A store that it does not bring is opened like any other.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;

use super::offers::Offer;
use crate::{
    api::{MAX_BUNDLED_BYTES, MAX_BUNDLED_STORES},
    fetch::{
        copy::Workers,
        source::{RemoteSnapshot, Source},
    },
    format::StoreName,
};

/// Fewer small stores than this are over soon enough one by one.
const WORTH_BATCHES: usize = 16;
/// A batch is held in memory until its stores are written.
const MAX_BYTES: u64 = 1 << 20;

pub struct Batch {
    source: Arc<dyn Source>,
    stores: Vec<StoreName>,
    /// Downloaded by the first job that wants one of them.
    arrived: OnceLock<Mutex<HashMap<StoreName, RemoteSnapshot>>>,
}

impl Batch {
    /// The batch, if any, for each of the offers that are to be copied.
    pub fn for_each(offers: &[Option<&Offer>]) -> Vec<Option<Arc<Self>>> {
        let mut by_source = HashMap::<_, Vec<_>>::new();
        for (place, offer) in offers.iter().enumerate() {
            if let Some(offer) = offer
                && let Some(size) = offer.snapshot.size.filter(|&size| size < MAX_BUNDLED_BYTES)
            {
                let small = by_source.entry(offer.source.to_string()).or_default();
                small.push((place, *offer, size));
            }
        }
        let mut batches = vec![None; offers.len()];
        for small in by_source.into_values() {
            let source = &small[0].1.source;
            if small.len() < WORTH_BATCHES || source.bundle(&[], &mut drop).is_err() {
                continue;
            }
            let mut rest = &small[..];
            while !rest.is_empty() {
                let mut bytes = 0;
                let fitting = rest
                    .iter()
                    .take(MAX_BUNDLED_STORES)
                    .take_while(|(.., size)| {
                        bytes += size;
                        bytes <= MAX_BYTES
                    });
                let members;
                (members, rest) = rest.split_at(fitting.count());
                let batch = Arc::new(Self {
                    source: source.clone(),
                    stores: members
                        .iter()
                        .map(|it| it.1.snapshot.store.clone())
                        .collect(),
                    arrived: OnceLock::new(),
                });
                for &(place, ..) in members {
                    batches[place] = Some(batch.clone());
                }
            }
        }
        batches
    }

    /// The newest snapshot of the offer's store, if it has come. It is given only once.
    pub fn take(&self, offer: &Offer, workers: &Workers) -> Option<RemoteSnapshot> {
        if !Arc::ptr_eq(&self.source, &offer.source) {
            return None;
        }
        let arrived = self.arrived.get_or_init(|| {
            let mut arrived = HashMap::new();
            let mut take = |snapshot: RemoteSnapshot| {
                arrived.insert(snapshot.description.store.clone(), snapshot);
            };
            // Each store that is left will meet the failure again, under the retry policy.
            let _ = workers.in_turn(|| self.source.bundle(&self.stores, &mut take));
            Mutex::new(arrived)
        });
        arrived.lock().remove(&offer.snapshot.store)
    }
}
