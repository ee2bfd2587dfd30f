//! The hashes of spans, remembered for each version of a file within a fixed amount of memory.
//!
//! A later copy, or a later snapshot that links the same file, then needs no read to compare it.

use std::{convert::Infallible, sync::Arc};

use parking_lot::Mutex;

use super::{Block, BlockSize, Hash};
use crate::disk::{Stat, Version};

/// Enough for about 100 GiB of files.
const CAPACITY: u64 = 16 << 20;
/// Only a hint for the size of the cache's tables: most files are small, and so are their groups.
const EXPECTED_GROUPS: usize = 16_384;
/// Spans are kept in groups, which spreads the cost of a key and lets a huge file stay in part.
const GROUP: u64 = 256;
/// What a group costs besides its hashes: the key, and its place in the cache's tables.
const ENTRY_BYTES: u64 = 256;

type Key = (Version, u64);
type Group = Arc<[Mutex<Option<Hash>>]>;

#[derive(Debug, PartialEq, Eq)]
pub enum Insertion {
    Agreed,
    /// Another hash was remembered, so the file has changed in a way that `stat` does not show.
    Corrected,
}

#[derive(Debug)]
pub struct HashCache(quick_cache::sync::Cache<Key, Group, BytesWeighter>);

#[derive(Clone)]
struct BytesWeighter;

impl quick_cache::Weighter<Key, Group> for BytesWeighter {
    fn weight(&self, _: &Key, group: &Group) -> u64 {
        ENTRY_BYTES + size_of_val(&**group) as u64
    }
}

impl HashCache {
    pub fn new() -> Self {
        Self(quick_cache::sync::Cache::with_weighter(
            EXPECTED_GROUPS,
            CAPACITY,
            BytesWeighter,
        ))
    }

    pub fn get(&self, file: &Stat, block: Block) -> Option<Hash> {
        let (key, slot) = locate(file, block)?;
        *self.0.get(&key)?[slot].lock()
    }

    pub fn insert(&self, file: &Stat, block: Block, hash: Hash) -> Insertion {
        let Some((key, slot)) = locate(file, block).filter(|_| !file.is_too_fresh()) else {
            return Insertion::Agreed;
        };
        let spans = file.size().div_ceil(BlockSize::Span.bytes());
        let in_group = (spans - key.1 * GROUP).min(GROUP);
        let empty = || Ok::<_, Infallible>((0..in_group).map(|_| Mutex::new(None)).collect());
        let Ok(group) = self.0.get_or_insert_with(&key, empty);
        let remembered = group[slot].lock().replace(hash);
        if remembered.is_none_or(|remembered| remembered == hash) {
            return Insertion::Agreed;
        }
        // None of the file's other hashes can be trusted either.
        for group in 0..spans.div_ceil(GROUP) {
            self.0.remove(&(key.0, group));
        }
        Insertion::Corrected
    }
}

/// Slices are too many to keep.
fn locate(file: &Stat, block: Block) -> Option<(Key, usize)> {
    let span = block.offset() / BlockSize::Span.bytes();
    let location = ((file.version(), span / GROUP), (span % GROUP) as usize);
    (block.block_size == BlockSize::Span).then_some(location)
}
