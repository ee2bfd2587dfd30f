//! A whole file's hash, made from those of its blocks.
//!
//! Threads verify blocks in any order. Each subtree is merged with its sibling as soon as both are
//! known, so the file is never read for this, and few hashes are kept however large it is.

use std::{collections::BTreeMap, fmt, ops::Range, str::FromStr};

use blake3::hazmat::{Mode, merge_subtrees_non_root, merge_subtrees_root};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::block::{Block, BlockSize, HOLE, Hash};
use crate::disk::sparse;

const SPARSE_PREFIX: &str = "sparse:";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(unnameable_types, reason = "it is a field of `FileHash`")]
pub enum HashKind {
    /// What `b3sum` prints.
    Plain,
    /// The same tree, but a subtree of whole spans that holds only zeros counts as [`HOLE`].
    /// BLAKE3 has no shortcut over zeros, and a terabyte of holes would take minutes.
    Sparse,
}

/// It is written in hex, after `sparse:` if it is of that kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[allow(
    unnameable_types,
    reason = "only a `From` for a standard type mentions it"
)]
pub struct FileHash {
    pub kind: HashKind,
    pub hash: Hash,
}

impl FileHash {
    pub fn plain(hash: blake3::Hash) -> Self {
        let (kind, hash) = (HashKind::Plain, hash.into());
        Self { kind, hash }
    }
}

impl fmt::Display for FileHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind == HashKind::Sparse {
            f.write_str(SPARSE_PREFIX)?;
        }
        blake3::Hash::from_bytes(self.hash).fmt(f)
    }
}

impl FromStr for FileHash {
    type Err = blake3::HexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, hex) = match text.strip_prefix(SPARSE_PREFIX) {
            Some(hex) => (HashKind::Sparse, hex),
            None => (HashKind::Plain, text),
        };
        let hash = blake3::Hash::from_hex(hex)?.into();
        Ok(Self { kind, hash })
    }
}

impl From<FileHash> for String {
    fn from(hash: FileHash) -> Self {
        hash.to_string()
    }
}

impl TryFrom<String> for FileHash {
    type Error = blake3::HexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// Takes each byte of one file once, in spans or slices, from any thread.
pub struct FileHasher {
    kind: HashKind,
    size: u64,
    tree: Mutex<Tree>,
}

#[derive(Default)]
struct Tree {
    /// The subtrees that wait for their siblings, by their offsets, with their widths.
    waiting: BTreeMap<u64, (u64, Subtree)>,
    whole: Option<FileHash>,
}

#[derive(Clone, Copy)]
struct Subtree {
    hash: Hash,
    /// Kept only for [`HashKind::Sparse`].
    is_zeros: bool,
}

impl FileHasher {
    pub fn new(kind: HashKind, size: u64) -> Self {
        let tree = Mutex::default();
        Self { kind, size, tree }
    }

    /// Forgets the blocks that it has taken.
    pub fn restart(&self) {
        *self.tree.lock() = Tree::default();
    }

    /// Takes the whole file's hash, in place of its blocks.
    pub fn settle(&self, hash: FileHash) {
        self.tree.lock().whole = Some(hash);
    }

    /// Takes what `part` has of the ordered `holes`, if this kind of hash has a shortcut over them.
    /// Returns the rest of `part`. All start at a span, and the holes end at one.
    pub fn skip_holes(&self, mut part: Range<u64>, holes: &[Range<u64>]) -> Vec<Range<u64>> {
        let mut rest = Vec::new();
        if self.kind == HashKind::Sparse {
            for hole in sparse::common(holes, std::slice::from_ref(&part)) {
                rest.push(part.start..hole.start);
                part.start = hole.end;
                self.add_hole(hole);
            }
        }
        rest.push(part);
        rest
    }

    /// Takes it as the fewest subtrees.
    fn add_hole(&self, mut hole: Range<u64>) {
        let (hash, is_zeros) = (HOLE, true);
        while !hole.is_empty() {
            let width = 1
                << (hole.end - hole.start)
                    .ilog2()
                    .min(hole.start.trailing_zeros());
            self.climb(hole.start, width, Subtree { hash, is_zeros });
            hole.start += width;
        }
    }

    /// Takes a block's bytes, or `None` for a hole, and their `hash`, which may be [`HOLE`].
    pub fn add(&self, block: Block, bytes: Option<&[u8]>, hash: Hash) {
        self.add_with(block, hash, || bytes == Some(block.zeros()));
    }

    /// Like [`Self::add`], when the bytes are not at hand.
    pub fn add_hash(&self, block: Block, hash: Hash) {
        self.add_with(block, hash, || hash == block.hash(block.zeros()));
    }

    fn add_with(&self, block: Block, mut hash: Hash, is_zeros: impl FnOnce() -> bool) {
        let is_zeros = self.kind == HashKind::Sparse && (hash == HOLE || is_zeros());
        let stays_a_hole = is_zeros && block.block_size == BlockSize::Span;
        if hash == HOLE && !stays_a_hole {
            hash = block.hash(block.zeros());
        }
        let subtree = Subtree { hash, is_zeros };
        self.climb(block.offset(), block.block_size.bytes(), subtree);
    }

    /// Merges a subtree with its siblings, up to the first that is not known yet.
    fn climb(&self, mut offset: u64, mut width: u64, mut subtree: Subtree) {
        let tree = &mut *self.tree.lock();
        loop {
            let is_root = width >= self.size;
            if subtree.is_zeros && (is_root || width >= BlockSize::Span.bytes()) {
                subtree.hash = HOLE;
            }
            if is_root {
                let (kind, hash) = (self.kind, subtree.hash);
                // An emptied map keeps a node of half a kilobyte.
                (tree.waiting, tree.whole) = (BTreeMap::new(), Some(FileHash { kind, hash }));
                return;
            }
            // At the file's end a subtree has no sibling, and stands for its parent.
            let beside = offset ^ width;
            if beside < self.size {
                let Some(&(_, sibling)) = tree.waiting.get(&beside).filter(|it| it.0 == width)
                else {
                    tree.waiting.insert(offset, (width, subtree));
                    return;
                };
                tree.waiting.remove(&beside);
                let makes_root = 2 * width >= self.size;
                subtree = if offset < beside {
                    merge(subtree, sibling, makes_root)
                } else {
                    merge(sibling, subtree, makes_root)
                };
            }
            (offset, width) = (offset & !width, 2 * width);
        }
    }

    /// `None` until it has taken every byte.
    pub fn finish(&self) -> Option<FileHash> {
        if self.size > 0 {
            return self.tree.lock().whole;
        }
        let (kind, hash) = (self.kind, blake3::hash(&[]).into());
        Some(FileHash { kind, hash })
    }
}

fn merge(left: Subtree, right: Subtree, makes_root: bool) -> Subtree {
    let hash = if makes_root {
        merge_subtrees_root(&left.hash, &right.hash, Mode::Hash).into()
    } else {
        merge_subtrees_non_root(&left.hash, &right.hash, Mode::Hash)
    };
    let is_zeros = left.is_zeros && right.is_zeros;
    Subtree { hash, is_zeros }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SLICE: usize = BlockSize::Slice.bytes() as usize;
    const SPAN: usize = BlockSize::Span.bytes() as usize;

    /// `choices` decide which spans come as slices, which zeros come as holes, and the order.
    fn hash(kind: HashKind, bytes: &[u8], choices: &[u8]) -> Hash {
        let size = bytes.len() as u64;
        let mut choices = choices.iter().cycle();
        let mut blocks = Vec::new();
        for span in Block::covering(0, size, 0..size, BlockSize::Span) {
            match choices.next().unwrap() % 2 {
                0 => blocks.push(span),
                _ => blocks.extend(span.slices()),
            }
        }
        blocks.sort_by_cached_key(|_| choices.next());
        let hasher = FileHasher::new(kind, size);
        for block in blocks {
            assert_eq!(hasher.finish(), None);
            let own = &bytes[block.offset() as usize..block.range().end as usize];
            match choices.next().unwrap() % 3 {
                1 if own == block.zeros() => hasher.add(block, None, HOLE),
                2 => hasher.add_hash(block, block.hash(own)),
                _ => hasher.add(block, Some(own), block.hash(own)),
            }
        }
        hasher.finish().unwrap().hash
    }

    proptest! {
        #![proptest_config(crate::seeded::cases(48))]

        #[test]
        fn the_hash_is_the_same_however_the_blocks_come(
            spans in 0..6usize,
            tail in prop::sample::select(&[0, 1, SLICE, SLICE + 1, 5 * SLICE, SPAN - 1]),
            marks in prop::collection::vec(0..6 * SPAN, 0..8),
            choices in prop::collection::vec(any::<u8>(), 1..50),
        ) {
            let mut bytes = vec![0; spans * SPAN + tail];
            for mark in marks {
                bytes.get_mut(mark).into_iter().for_each(|byte| *byte = 1);
            }
            let b3sum: Hash = blake3::hash(&bytes).into();
            prop_assert_eq!(hash(HashKind::Plain, &bytes, &choices), b3sum);

            let sparse = hash(HashKind::Sparse, &bytes, &choices);
            prop_assert_eq!(sparse, hash(HashKind::Sparse, &bytes, &[0]));
            let has_span_of_zeros = bytes.chunks(SPAN).any(|span| !span.contains(&1));
            prop_assert_eq!(sparse != b3sum, has_span_of_zeros);
        }

        #[test]
        fn skipping_holes_changes_no_hash(
            spans in prop::collection::vec(prop::bool::weighted(0.2), 1..20),
            tail in 0..2u64,
        ) {
            let size = (spans.len() * SPAN) as u64 + tail;
            let (mut bytes, mut holes, mut at) = (vec![0; size as usize], Vec::new(), 0);
            for run in spans.chunk_by(|a, b| a == b) {
                let end = at + run.len() * SPAN;
                bytes[at..end].fill(run[0].into());
                holes.extend((!run[0]).then_some(at as u64..end as u64));
                at = end;
            }
            let hasher = FileHasher::new(HashKind::Sparse, size);
            for rest in hasher.skip_holes(0..size, &holes) {
                for span in Block::covering(0, size, rest, BlockSize::Span) {
                    let own = &bytes[span.offset() as usize..span.range().end as usize];
                    hasher.add(span, Some(own), span.hash(own));
                }
            }
            prop_assert_eq!(hasher.finish().unwrap().hash, hash(HashKind::Sparse, &bytes, &[0]));
        }
    }

    #[test]
    fn the_sparse_hash_tells_where_the_data_lies() {
        let with_data_at = |at: usize| {
            let mut bytes = vec![0; 4 * SPAN];
            bytes[at] = 1;
            hash(HashKind::Sparse, &bytes, &[0])
        };
        assert_ne!(with_data_at(0), with_data_at(SPAN));
        assert_ne!(with_data_at(SPAN), with_data_at(3 * SPAN));
    }
}
