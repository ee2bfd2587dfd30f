//! Reading blocks of local files, and hashing them.

use std::{fs::File, io, os::unix::fs::FileExt};

use super::block::{Block, HOLE, Hash};
use crate::disk::sparse;

/// One thread's buffer.
#[derive(Default)]
pub struct LocalReader(Vec<u8>);

impl LocalReader {
    /// What `file` has in the block's place, or `None` for a hole. A short file is an error.
    pub fn read(&mut self, file: &File, block: Block) -> io::Result<Option<&[u8]>> {
        self.read_at(file, block.offset(), block)
    }

    fn read_at(&mut self, file: &File, offset: u64, block: Block) -> io::Result<Option<&[u8]>> {
        let end = offset + block.length();
        if sparse::is_hole(file, offset..end) && file.metadata()?.len() >= end {
            return Ok(None);
        }
        let bytes = block.room_in(&mut self.0);
        file.read_exact_at(bytes, offset)?;
        Ok(Some(bytes))
    }

    /// The hash that a gateway would give for the block of `file`.
    pub fn hash(&mut self, file: &File, block: Block) -> io::Result<Hash> {
        Ok(block.hash_or_hole(self.read(file, block)?))
    }

    /// What `file` has at `offset`, if it can be read and would give the block its `expected` hash.
    /// A hole equals written zeros.
    pub fn matching(
        &mut self,
        file: &File,
        offset: u64,
        block: Block,
        expected: Hash,
    ) -> Option<&[u8]> {
        let bytes = self.read_at(file, offset, block).ok()?;
        let matches = match expected {
            HOLE => bytes.is_none_or(|bytes| bytes == block.zeros()),
            _ => block.hash(bytes.unwrap_or(block.zeros())) == expected,
        };
        matches.then_some(bytes.unwrap_or(block.zeros()))
    }
}
