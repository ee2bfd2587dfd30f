//! Cutting files into blocks, and hashing them.
//!
//! Blocks have fixed sizes and offsets, so both sides name the same ones without agreeing first.

use std::ops::Range;

use blake3::hazmat::HasherExt;
use serde::{Deserialize, Serialize};

pub type Hash = [u8; 32];

/// Stands for the hash of a block that is a hole, so that neither side hashes gigabytes of zeros.
pub const HOLE: Hash = [0; 32];

/// The size of a block. Spans are compared first, and only those that differ by their slices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u64", into = "u64")]
#[allow(
    unnameable_types,
    reason = "only a `From` for a standard type mentions it"
)]
pub enum BlockSize {
    Slice = 16 << 10,
    Span = 256 << 10,
}

impl BlockSize {
    pub const fn bytes(self) -> u64 {
        self as u64
    }
}

impl From<BlockSize> for u64 {
    fn from(block_size: BlockSize) -> Self {
        block_size.bytes()
    }
}

impl TryFrom<u64> for BlockSize {
    type Error = &'static str;

    fn try_from(bytes: u64) -> Result<Self, Self::Error> {
        let known = [Self::Slice, Self::Span]
            .into_iter()
            .find(|block_size| block_size.bytes() == bytes);
        known.ok_or("a block is 16384 or 262144 bytes")
    }
}

/// A non-empty, aligned part of a file, which makes it a subtree that BLAKE3 accepts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Block {
    /// The file's position in the meta's table.
    pub file: usize,
    pub block_size: BlockSize,
    offset: u64,
    file_size: u64,
}

impl Block {
    /// The blocks that `range` touches in a file of `file_size` bytes.
    pub fn covering(
        file: usize,
        file_size: u64,
        range: Range<u64>,
        block_size: BlockSize,
    ) -> impl Iterator<Item = Self> + use<> {
        let numbers =
            range.start / block_size.bytes()..range.end.min(file_size).div_ceil(block_size.bytes());
        numbers.map(move |number| Self {
            file,
            block_size,
            offset: number * block_size.bytes(),
            file_size,
        })
    }

    /// The block that has the byte at `offset`.
    pub fn at(file: usize, file_size: u64, offset: u64, block_size: BlockSize) -> Self {
        let mut only = Self::covering(file, file_size, offset..offset + 1, block_size);
        only.next().expect("the byte is in the file")
    }

    pub fn slices(self) -> impl Iterator<Item = Self> {
        Self::covering(self.file, self.file_size, self.range(), BlockSize::Slice)
    }

    /// The same block of an equally long file.
    pub fn in_file(self, file: usize) -> Self {
        Self { file, ..self }
    }

    pub fn offset(self) -> u64 {
        self.offset
    }

    pub fn file_size(self) -> u64 {
        self.file_size
    }

    pub fn length(self) -> u64 {
        self.block_size.bytes().min(self.file_size - self.offset)
    }

    pub fn range(self) -> Range<u64> {
        self.offset..self.offset + self.length()
    }

    pub fn is_whole_file(self) -> bool {
        self.length() == self.file_size
    }

    pub fn hasher(self) -> BlockHasher {
        let mut hasher = blake3::Hasher::new();
        hasher.set_input_offset(self.offset);
        BlockHasher {
            hasher,
            root: self.is_whole_file(),
        }
    }

    /// `bytes` must be exactly the block's length.
    pub fn hash(self, bytes: &[u8]) -> Hash {
        let mut hasher = self.hasher();
        hasher.update(bytes);
        hasher.finish()
    }

    /// No `bytes` means a hole.
    pub fn hash_or_hole(self, bytes: Option<&[u8]>) -> Hash {
        bytes.map_or(HOLE, |bytes| self.hash(bytes))
    }

    /// The block's length of `buffer`, which grows if it must.
    pub fn room_in(self, buffer: &mut Vec<u8>) -> &mut [u8] {
        let length = self.length() as usize;
        if buffer.len() < length {
            *buffer = vec![0; length];
        }
        &mut buffer[..length]
    }

    pub fn zeros(self) -> &'static [u8] {
        static ZEROS: std::sync::LazyLock<Vec<u8>> =
            std::sync::LazyLock::new(|| vec![0; BlockSize::Span.bytes() as usize]);
        &ZEROS[..self.length() as usize]
    }
}

pub struct BlockHasher {
    hasher: blake3::Hasher,
    /// Whether the block is its whole file, whose hash BLAKE3 finishes differently.
    root: bool,
}

impl BlockHasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
    }

    pub fn finish(&self) -> Hash {
        if self.root {
            return self.hasher.finalize().into();
        }
        self.hasher.finalize_non_root()
    }
}
