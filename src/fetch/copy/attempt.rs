//! Asking one open snapshot for hashes and blocks, under the retry policy.
//!
//! No block is handed on until it matches its hash, so nothing after this file sees a damaged one.

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::workers::Workers;
use crate::{
    digest::{Block, HOLE, Hash, Sum},
    fetch::{
        error::{Cause, TransferError},
        progress::Traffic,
        retry::Retry,
        source::RemoteSnapshot,
    },
    format::Meta,
};

/// Few enough that the sums of a modest file are shared among the connections.
const SUMS_PER_REQUEST: usize = 256;

/// One try at a copy or a comparison. It ends when its reader does.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub remote: &'a RemoteSnapshot,
    pub workers: &'a Workers,
    pub retry: &'a Retry,
    pub traffic: &'a Traffic,
}

/// Takes a verified block's bytes, or `None` for a hole, and their hash.
pub(super) type Accept<'a> =
    dyn FnMut(Block, Option<&[u8]>, Hash) -> Result<(), TransferError> + 'a;

impl Attempt<'_> {
    pub(super) fn meta(&self) -> Result<Meta, TransferError> {
        self.retry.request(|| self.remote.meta())
    }

    pub(super) fn hashes(&self, blocks: &[Block]) -> Result<Vec<Hash>, TransferError> {
        self.retry
            .request(|| self.remote.reader.hashes(blocks, self.traffic))
    }

    pub(super) fn sums(&self, blocks: &[Block]) -> Result<Option<Vec<Sum>>, TransferError> {
        self.retry
            .request(|| self.remote.reader.sums(blocks, self.traffic))
    }

    /// Each of `blocks` with its sum, by file and then by offset. A source that has no sums gives none.
    pub(super) fn sums_in_parallel(
        &self,
        blocks: &[Block],
    ) -> Result<Vec<(Block, Sum)>, TransferError> {
        let answers = Mutex::new(Vec::new());
        self.workers
            .each(blocks.chunks(SUMS_PER_REQUEST), |blocks| {
                let sums = self.sums(blocks)?.unwrap_or_default();
                answers.lock().extend(blocks.iter().copied().zip(sums));
                Ok(())
            })?;
        let mut answers = answers.into_inner();
        answers.sort_unstable_by_key(|(block, _)| (block.file, block.offset()));
        Ok(answers)
    }

    /// Downloads `missing`, going on from the last good block after a failure.
    pub(super) fn download(
        &self,
        mut missing: Vec<Block>,
        accept: &mut Accept<'_>,
    ) -> Result<(), TransferError> {
        self.retry.request(|| {
            let mut received = 0;
            let outcome =
                self.download_once(self.remote, &missing, &[], &mut |block, bytes, hash| {
                    accept(block, bytes, hash)?;
                    received += 1;
                    Ok(())
                });
            missing.drain(..received);
            // A link that cannot carry a whole span may still carry its slices.
            if let (0, Some(&failed)) = (received, missing.first()) {
                missing.splice(..1, failed.slices());
            }
            outcome
        })
    }

    /// Downloads `blocks` of any snapshot. They must also match the `expected` hashes, if any.
    pub(super) fn download_once(
        &self,
        from: &RemoteSnapshot,
        blocks: &[Block],
        expected: &[Hash],
        accept: &mut Accept<'_>,
    ) -> Result<(), TransferError> {
        let mut expected = expected.iter();
        from.reader
            .blocks(blocks, self.traffic, &mut |block, bytes, sent| {
                let hash = block.hash_or_hole(bytes);
                if !is_sound(block, hash, sent, expected.next()) {
                    let name = format!("{:?}", from.files[block.file].name);
                    return Err(Cause::Corrupted(name).at(&from.reader));
                }
                accept(block, bytes, hash)?;
                let length = bytes.map_or(0, <[u8]>::len);
                self.traffic.downloaded.fetch_add(length as u64, Relaxed);
                match bytes {
                    Some(_) => self.retry.downloaded(block.length()),
                    // A hole leaves no trace in staging, so every attempt gets it again.
                    None => self.retry.verified(block.length()),
                }
                Ok(())
            })
    }
}

fn is_sound(block: Block, hash: Hash, sent: Option<Hash>, expected: Option<&Hash>) -> bool {
    let is_expected = |&expected: &Hash| {
        expected == hash || (hash == HOLE && expected == block.hash(block.zeros()))
    };
    sent.is_none_or(|sent| sent == hash) && expected.is_none_or(is_expected)
}
