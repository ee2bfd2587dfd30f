//! Filling spans of staged files from the cheapest place that has each block: the staged file
//! itself, the basis, a mirror whose hashes agree, and lastly the source.

use std::{collections::HashMap, fs::File};

use super::{
    attempt::Attempt,
    basis::Basis,
    digests::Digests,
    mirror::Mirror,
    writer::{Target, Writer},
};
use crate::{
    digest::{Block, BlockSize, HOLE, Hash, LocalReader},
    disk::sparse,
    fetch::{error::TransferError, progress::CopyProgress},
    store::write::Staging,
};

/// What the threads of one copy share.
pub struct Plan<'a> {
    pub attempt: Attempt<'a>,
    pub staging: &'a Staging,
    pub basis: Option<&'a Basis<'a>>,
    /// The files that could not be linked, by their position.
    pub targets: HashMap<usize, Target<'a>>,
    pub progress: CopyProgress<'a>,
    pub digests: &'a Digests,
}

/// One thread's work on a copy.
pub struct Filler<'a> {
    plan: &'a Plan<'a>,
    mirror: Option<&'a Mirror<'a>>,
    reader: LocalReader,
    writer: Writer<'a>,
}

impl<'a> Filler<'a> {
    pub fn new(plan: &'a Plan<'a>, mirror: Option<&'a Mirror<'a>>) -> Self {
        Self {
            plan,
            mirror,
            reader: LocalReader::default(),
            writer: Writer::new(plan.staging),
        }
    }

    pub fn fill(&mut self, spans: Vec<Block>) -> Result<(), TransferError> {
        let filled = self
            .take_locally(spans)
            .and_then(|missing| self.download(missing));
        // What has arrived is kept even if the rest did not.
        self.writer.close()?;
        filled
    }

    fn download(&mut self, mut missing: Vec<Block>) -> Result<(), TransferError> {
        let attempt = self.plan.attempt;
        let mut write = |block, bytes: Option<&[u8]>, hash| {
            self.plan.write(&mut self.writer, block, bytes, hash)
        };
        if let Some(mirror) = self.mirror {
            mirror.supply(attempt, &mut missing, &mut write)?;
        }
        attempt.download(missing, &mut write)
    }

    /// Compares spans, and then the slices of those that differ. Returns what is still missing.
    fn take_locally(&mut self, spans: Vec<Block>) -> Result<Vec<Block>, TransferError> {
        let Unmatched {
            differing,
            absent: mut missing,
        } = self.reuse(&spans)?;
        let (divisible, small): (Vec<_>, Vec<_>) = differing
            .into_iter()
            .partition(|span| span.length() > BlockSize::Slice.bytes());
        missing.extend(small);

        let slices: Vec<_> = divisible.iter().flat_map(|span| span.slices()).collect();
        let Unmatched { differing, absent } = self.reuse(&slices)?;
        let mut slices = [differing, absent].concat();
        slices.sort_by_key(place);
        for span in divisible {
            let own = within(span, &slices);
            // A span of which nothing was found is asked for whole, which the gateway prefers.
            if own.len() == span.slices().count() {
                missing.push(span);
            } else {
                missing.extend(own);
            }
        }
        missing.sort_by_key(place);
        Ok(missing)
    }

    /// Keeps or copies the blocks that a local file has, and returns the others.
    fn reuse(&mut self, blocks: &[Block]) -> Result<Unmatched, TransferError> {
        let (mut present, mut unmatched) = (Vec::new(), Unmatched::default());
        for blocks in blocks.chunk_by(|a, b| a.file == b.file) {
            let local = LocalFiles::open(self.plan, blocks[0].file)?;
            for &block in blocks {
                if local.staged(block).or(local.basis(block)).is_some() {
                    present.push(block);
                } else {
                    unmatched.absent.push(block);
                }
            }
        }
        let mut expected = self.plan.attempt.hashes(&present)?.into_iter();
        for blocks in present.chunk_by(|a, b| a.file == b.file) {
            let local = LocalFiles::open(self.plan, blocks[0].file)?;
            for (&block, expected) in blocks.iter().zip(&mut expected) {
                if self.take_from(&local, block, expected)? {
                    self.plan.attempt.retry.verified(block.length());
                } else {
                    unmatched.differing.push(block);
                }
            }
        }
        Ok(unmatched)
    }

    /// Returns whether one of the `local` files had the block.
    fn take_from(
        &mut self,
        local: &LocalFiles,
        block: Block,
        expected: Hash,
    ) -> Result<bool, TransferError> {
        let (plan, writer) = (self.plan, &mut self.writer);
        if let Some(staged) = local.staged(block)
            && let Some(bytes) = self.reader.matching(staged, block, expected)
        {
            if expected == HOLE {
                // Zeros that are staged where a hole belongs are punched out.
                plan.write(writer, block, None, HOLE)?;
            } else {
                plan.count(block, Some(bytes), expected);
            }
            return Ok(true);
        }
        if let Some(basis) = local.basis(block)
            && let Some(bytes) = self.reader.matching(basis, block, expected)
        {
            plan.write(
                writer,
                block,
                Some(bytes).filter(|_| expected != HOLE),
                expected,
            )?;
            return Ok(true);
        }
        Ok(false)
    }
}

impl<'a> Plan<'a> {
    /// No `bytes` means a hole.
    fn write(
        &'a self,
        writer: &mut Writer<'a>,
        block: Block,
        bytes: Option<&[u8]>,
        hash: Hash,
    ) -> Result<(), TransferError> {
        writer.write(&self.targets[&block.file], block, bytes)?;
        self.count(block, bytes, hash);
        Ok(())
    }

    /// Each block comes here once, when it is in its place.
    fn count(&self, block: Block, bytes: Option<&[u8]>, hash: Hash) {
        self.digests.of(block.file).add(block, bytes, hash);
        self.progress.advance(block.length());
    }
}

/// Blocks that no local file could give.
#[derive(Default)]
struct Unmatched {
    /// A local file has other bytes in their place.
    differing: Vec<Block>,
    /// No local file has any.
    absent: Vec<Block>,
}

/// Orders blocks by file, then by offset.
fn place(block: &Block) -> (usize, u64) {
    (block.file, block.offset())
}

/// Those of the ordered `slices` that lie in `span`.
fn within(span: Block, slices: &[Block]) -> &[Block] {
    let before = |offset| slices.partition_point(|slice| place(slice) < (span.file, offset));
    &slices[before(span.offset())..before(span.range().end)]
}

/// The local files that may have a target's blocks.
struct LocalFiles {
    staged: Option<File>,
    /// With its size.
    basis: Option<(File, u64)>,
}

impl LocalFiles {
    fn open(plan: &Plan<'_>, position: usize) -> Result<Self, TransferError> {
        let target = &plan.targets[&position];
        let mut local = Self {
            staged: None,
            basis: None,
        };
        if target.resumed {
            local.staged = Some(plan.staging.file(&target.remote.name, target.remote.mode)?);
        }
        if let (Some(basis), Some(name)) = (plan.basis, target.basis)
            && let Some((file, stat)) = basis.open_file(name)
        {
            local.basis = Some((file, stat.size()));
        }
        Ok(local)
    }

    /// The staged file, if it has anything in the block's place.
    fn staged(&self, block: Block) -> Option<&File> {
        let file = self.staged.as_ref()?;
        sparse::has_data(file, block.range()).then_some(file)
    }

    /// The basis's file, if it has anything in the block's place.
    fn basis(&self, block: Block) -> Option<&File> {
        let (file, size) = self.basis.as_ref()?;
        (block.offset() < *size && sparse::has_data(file, block.range())).then_some(file)
    }
}
