//! The hashes of spans, remembered for each file identity within a fixed amount of memory.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use super::{Block, Grain, Hash};
use crate::snapshot::{Identity, Stat};

/// Enough for about 100 GiB of files.
const CAPACITY: u64 = 16 << 20;
/// Spans are kept in groups, which spreads the cost of a key and lets a huge file stay in part.
const GROUP: u64 = 256;
const ENTRY_BYTES: u64 = 160;
/// Within one tick of the kernel's clock, a file can change and keep its identity.
const TICK: Duration = Duration::from_millis(20);

type Key = (Identity, u64);
type Group = Arc<[OnceLock<Hash>]>;

#[derive(Debug)]
pub struct Cache(quick_cache::sync::Cache<Key, Group, Memory>);

#[derive(Clone)]
struct Memory;

impl quick_cache::Weighter<Key, Group> for Memory {
    fn weight(&self, _: &Key, group: &Group) -> u64 {
        ENTRY_BYTES + size_of_val(&**group) as u64
    }
}

impl Cache {
    pub fn new() -> Self {
        Self(quick_cache::sync::Cache::with_weighter(
            16_384, CAPACITY, Memory,
        ))
    }

    pub fn get(&self, file: &Stat, block: Block) -> Option<Hash> {
        let (key, slot) = place(file, block)?;
        self.0.get(&key)?[slot].get().copied()
    }

    pub fn insert(&self, file: &Stat, block: Block, hash: Hash) {
        let Some((key, slot)) = place(file, block).filter(|_| !file.modified_within(TICK)) else {
            return;
        };
        let spans = file.size().div_ceil(Grain::Span.bytes()) - key.1 * GROUP;
        let empty = || (0..spans.min(GROUP)).map(|_| OnceLock::new()).collect();
        let Ok(group) = self
            .0
            .get_or_insert_with(&key, || Ok::<_, std::convert::Infallible>(empty()));
        group[slot].get_or_init(|| hash);
    }
}

/// Slices are too many to keep.
fn place(file: &Stat, block: Block) -> Option<(Key, usize)> {
    let span = block.offset() / Grain::Span.bytes();
    let place = ((file.identity, span / GROUP), (span % GROUP) as usize);
    (block.grain == Grain::Span).then_some(place)
}
