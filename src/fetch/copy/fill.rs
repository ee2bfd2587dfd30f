//! Filling spans of staged files from the cheapest place that has each block: a local file, a
//! mirror whose hashes agree, and lastly the source.

use super::{
    mirror::Mirror,
    plan::{Output, Plan},
    reuse::Reuse,
};
use crate::{digest::Block, fetch::error::TransferError};

/// One thread's work on a copy.
pub struct Filler<'a> {
    plan: &'a Plan<'a>,
    mirror: Option<&'a Mirror<'a>>,
    reuse: Reuse<'a>,
    output: Output<'a>,
}

impl<'a> Filler<'a> {
    pub fn new(plan: &'a Plan<'a>, mirror: Option<&'a Mirror<'a>>) -> Self {
        Self {
            plan,
            mirror,
            reuse: Reuse::new(plan),
            output: Output::new(plan),
        }
    }

    pub fn fill(&mut self, spans: Vec<Block>) -> Result<(), TransferError> {
        let missing = self.reuse.take(spans, &mut self.output);
        let filled = missing.and_then(|missing| self.download(missing));
        // What has arrived is kept even if the rest did not.
        self.output.flush()?;
        filled
    }

    fn download(&mut self, mut missing: Vec<Block>) -> Result<(), TransferError> {
        let attempt = self.plan.attempt;
        let mut write = |block, bytes: Option<&[u8]>, hash| self.output.write(block, bytes, hash);
        if let Some(mirror) = self.mirror {
            mirror.supply(attempt, &mut missing, &mut write)?;
        }
        attempt.download(missing, &mut write)
    }
}
