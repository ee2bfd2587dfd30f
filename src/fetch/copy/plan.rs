//! What the threads of one copy share, and each thread's way of putting a block in its place.

use std::{collections::HashMap, mem};

use super::{
    attempt::Attempt,
    digests::Digests,
    guesses::Guesses,
    partial_record::PartialRecord,
    writer::{Target, Writer},
};
use crate::{
    digest::{Block, Hash},
    fetch::{error::TransferError, progress::CopyProgress},
    store::write::Staging,
};

/// A thread notes its blocks after this many bytes. A kill makes the source hash that much again.
const NOTE_AFTER: u64 = 4 << 20;

pub struct Plan<'a> {
    pub attempt: Attempt<'a>,
    pub staging: &'a Staging,
    /// The files that could not be linked, by their position.
    pub targets: HashMap<usize, Target<'a>>,
    /// `None` if there is no basis.
    pub guesses: Option<Guesses<'a>>,
    /// `None` for a copy that is too small to be worth one.
    pub partial_record: Option<PartialRecord<'a>>,
    pub progress: &'a CopyProgress<'a>,
    pub digests: &'a Digests,
}

impl Plan<'_> {
    /// The source's hash for each of `blocks`. It is asked only for those that are not known.
    pub fn hashes(&self, blocks: &[Block]) -> Result<Vec<Hash>, TransferError> {
        let known = |&block| self.partial_record.as_ref()?.hash_of(block);
        let known: Vec<_> = blocks.iter().map(known).collect();
        let unknown = blocks.iter().zip(&known).filter(|(_, hash)| hash.is_none());
        let unknown: Vec<_> = unknown.map(|(&block, _)| block).collect();
        let mut asked = self.attempt.hashes(&unknown)?.into_iter();
        let fill_in = |hash: Option<Hash>| hash.or_else(|| asked.next());
        Ok(known.into_iter().filter_map(fill_in).collect())
    }
}

/// Each verified block comes through here once.
pub struct Output<'a> {
    plan: &'a Plan<'a>,
    writer: Writer<'a>,
    /// For the partial record.
    unnoted: Vec<(Block, Hash)>,
    unnoted_bytes: u64,
}

impl<'a> Output<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        Self {
            plan,
            writer: Writer::new(plan.staging),
            unnoted: Vec::new(),
            unnoted_bytes: 0,
        }
    }

    /// No `bytes` means a hole.
    pub fn write(
        &mut self,
        block: Block,
        bytes: Option<&[u8]>,
        hash: Hash,
    ) -> Result<(), TransferError> {
        let target = &self.plan.targets[&block.file];
        self.writer.write(target, block, bytes)?;
        self.keep(block, bytes, hash);
        Ok(())
    }

    /// For a block that is in its place.
    pub fn keep(&mut self, block: Block, bytes: Option<&[u8]>, hash: Hash) {
        self.plan.digests.of(block.file).add(block, bytes, hash);
        self.plan.progress.advance(block.length());
        self.unnoted.push((block, hash));
        self.unnoted_bytes += block.length();
        if self.unnoted_bytes >= NOTE_AFTER {
            self.note();
        }
    }

    pub fn flush(&mut self) -> Result<(), TransferError> {
        self.note();
        Ok(self.writer.close()?)
    }

    fn note(&mut self) {
        let blocks = mem::take(&mut self.unnoted);
        self.unnoted_bytes = 0;
        if let Some(record) = &self.plan.partial_record {
            record.note(blocks);
        }
    }
}
