//! The hashes of the spans that a copy has verified, kept in staging for the next attempt.
//!
//! With them a resume need not have the source read again what has already arrived. They say only
//! what the source's file has, and not what is staged: each staged span is still hashed and compared.
//! So the file is never synced, and whatever of it is lost or garbled just costs a request.
//!
//! It is a series of runs: a file's identity, an offset, a count, and that many spans' hashes.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufReader, Read},
    os::unix::fs::FileExt,
};

use bytes::{Buf, BufMut};
use parking_lot::Mutex;

use crate::{
    api::BlockRange,
    digest::{Block, BlockSize, HOLE, Hash, IdentityHash},
    fetch::source::RemoteFile,
    format::FileName,
    store::write::{Staging, WriteError},
};

const HEADER: usize = IdentityHash::LENGTH + 2 * size_of::<u64>();
const HASH: u64 = size_of::<Hash>() as u64;
/// A hash gives away a small secret.
const MODE: u32 = 0o600;

pub struct PartialRecord<'a> {
    files: &'a [RemoteFile],
    file: File,
    /// What earlier attempts wrote, by identity and first offset.
    runs: BTreeMap<(IdentityHash, u64), Run>,
    /// Where the next run goes.
    end: Mutex<u64>,
}

struct Run {
    count: u64,
    /// Where its hashes start in the file.
    at: u64,
}

impl<'a> PartialRecord<'a> {
    pub fn open(staging: &Staging, files: &'a [RemoteFile]) -> Result<Self, WriteError> {
        let name = FileName::partial_record();
        let file = staging.file(&name, MODE)?;
        let length = staging.about(file.metadata(), "read", &name)?.len();
        let (mut runs, mut end) = (BTreeMap::new(), 0);
        let (mut reader, mut header) = (BufReader::new(&file), [0; HEADER]);
        while reader.read_exact(&mut header).is_ok() {
            let (identity, mut numbers) = header.split_first_chunk().expect("it is longer");
            let (offset, count) = (numbers.get_u64(), numbers.get_u64());
            let at = end + HEADER as u64;
            let is_whole = (1..=(length - at) / HASH).contains(&count);
            if !is_whole || reader.seek_relative((count * HASH) as i64).is_err() {
                break;
            }
            runs.insert((IdentityHash(*identity), offset), Run { count, at });
            end = at + count * HASH;
        }
        staging.about(file.set_len(end), "size", &name)?;
        let end = Mutex::new(end);
        Ok(Self {
            files,
            file,
            runs,
            end,
        })
    }

    /// The source's hash for the block, if an earlier attempt has noted it.
    pub fn hash_of(&self, block: Block) -> Option<Hash> {
        let identity = self.identity_of(block)?;
        let mut earlier = self.runs.range((identity, 0)..=(identity, block.offset()));
        let ((_, first), run) = earlier.next_back()?;
        let number = (block.offset() - first) / BlockSize::Span.bytes();
        let mut hash = HOLE;
        if number < run.count {
            let at = run.at + number * HASH;
            self.file.read_exact_at(&mut hash, at).ok()?;
        }
        // A power cut can leave zeros here, and they would vouch for a span that was never written.
        (hash != HOLE).then_some(hash)
    }

    /// Adds those of the verified `blocks` that are worth keeping.
    pub fn note(&self, mut blocks: Vec<(Block, Hash)>) {
        blocks.retain(|&(block, hash)| hash != HOLE && self.hash_of(block).is_none());
        blocks.sort_by_key(|(block, _)| (block.file, block.offset()));
        let mut bytes = Vec::new();
        for run in blocks.chunk_by(|a, b| BlockRange::joins(&a.0, &b.0)) {
            if let Some(identity) = self.identity_of(run[0].0) {
                bytes.put_slice(&identity.0);
                bytes.put_u64(run[0].0.offset());
                bytes.put_u64(run.len() as u64);
                bytes.extend(run.iter().flat_map(|(_, hash)| hash));
            }
        }
        let mut end = self.end.lock();
        // A disk that is full will fail the copy's own writes.
        if self.file.write_all_at(&bytes, *end).is_ok() {
            *end += bytes.len() as u64;
        }
    }

    /// Slices are too many to keep.
    fn identity_of(&self, block: Block) -> Option<IdentityHash> {
        let identity = self.files[block.file].identity;
        identity.filter(|_| block.block_size == BlockSize::Span)
    }
}
