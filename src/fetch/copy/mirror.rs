//! A second source, which shares the load wherever its hashes agree with the first one's.
//!
//! Nodes take their snapshots independently, so even an equal index does not mean equal bytes.
//! Only the first source's hashes count. A mirror is a bonus, and is dropped at its first failure.

use std::{
    collections::HashMap,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use super::attempt::{Accept, Attempt};
use crate::{
    digest::Block,
    fetch::{
        error::TransferError,
        source::{RemoteSnapshot, Source},
    },
    format::{FileName, StoreName},
};

pub struct Mirror<'a> {
    source: &'a dyn Source,
    store: &'a StoreName,
    /// Opened by the first thread to need it.
    opened: OnceLock<Option<Opened>>,
    has_failed: AtomicBool,
}

struct Opened {
    remote: RemoteSnapshot,
    positions: HashMap<FileName, usize>,
}

impl<'a> Mirror<'a> {
    /// The newest snapshot of that source's `store`.
    pub fn new(source: &'a dyn Source, store: &'a StoreName) -> Self {
        Self {
            source,
            store,
            opened: OnceLock::new(),
            has_failed: AtomicBool::new(false),
        }
    }

    /// Gives `accept` those of the attempt's `missing` blocks that the mirror has, and takes them
    /// out of the list.
    pub(super) fn supply(
        &self,
        attempt: Attempt<'_>,
        missing: &mut Vec<Block>,
        accept: &mut Accept<'_>,
    ) -> Result<(), TransferError> {
        let Some(opened) = self.open() else {
            return Ok(());
        };
        let pair = |&block: &Block| Some((block, opened.counterpart(attempt.remote, block)?));
        let (ours, theirs): (Vec<_>, Vec<_>) = missing.iter().filter_map(pair).unzip();
        let expected = attempt.hashes(&ours)?;

        let mut received = Vec::new();
        let mut download = || {
            let offered = opened.remote.reader.hashes(&theirs, attempt.traffic)?;
            let agreed: Vec<_> = (0..ours.len())
                .filter(|&at| offered[at] == expected[at])
                .collect();
            let (blocks, hashes): (Vec<_>, Vec<_>) =
                agreed.iter().map(|&at| (theirs[at], expected[at])).unzip();
            attempt.download_once(&opened.remote, &blocks, &hashes, &mut |_, bytes, hash| {
                let block = ours[agreed[received.len()]];
                accept(block, bytes, hash)?;
                received.push(block);
                Ok(())
            })
        };
        let outcome = download();
        let mut received = received.into_iter().peekable();
        missing.retain(|block| received.next_if_eq(block).is_none());

        let Err(error @ TransferError::Source { .. }) = outcome else {
            return outcome;
        };
        if !self.has_failed.swap(true, Relaxed) {
            attempt
                .retry
                .context
                .notice(format_args!("{error}; going on without it"));
        }
        Ok(())
    }

    fn open(&self) -> Option<&Opened> {
        let opened = self.opened.get_or_init(|| {
            let remote = self.source.open(self.store, None).ok()?;
            let names = remote.files.iter().map(|file| file.name.clone());
            let positions = names.zip(0..).collect();
            Some(Opened { remote, positions })
        });
        opened.as_ref().filter(|_| !self.has_failed.load(Relaxed))
    }
}

impl Opened {
    /// The same place as `block` of `first`, if the mirror has a file of that name and size.
    fn counterpart(&self, first: &RemoteSnapshot, block: Block) -> Option<Block> {
        let wanted = &first.files[block.file];
        let position = *self.positions.get(&wanted.name)?;
        (self.remote.files[position].size == wanted.size).then(|| block.in_file(position))
    }
}
