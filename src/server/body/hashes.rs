//! Hashes of blocks and of files, and the bodies that hold nothing else.
//!
//! Hashing reads as little as it can: a hash may be remembered, and a hole needs no reading. What
//! does come from the disk is owed to the throttle, though it is not sent.

use std::{fs::File, ops::Range, sync::Arc};

use async_stream::try_stream;
use axum::body::Body;
use bytes::Bytes;

use super::{
    batch::Batch,
    pieces::{first_piece, from_stream},
};
use crate::{
    digest::{Block, BlockSize, FileHasher, HOLE, Hash, HashCache, HashKind, Insertion},
    disk::{PieceHolder, Stat, sparse},
    format::META_FILE,
    reader::{ReadError, Transfer},
    store::Summary,
};

/// Hashing cached bytes never waits, so it yields after this many: under a millisecond's work,
/// which is all that a probe on the same thread has to wait.
const YIELD_AFTER: u64 = 1 << 20;

/// The body of `/hashes`: each block's hash.
pub fn of_blocks(
    mut hashes: BlockHashes,
    blocks: impl Iterator<Item = Block> + Send + 'static,
) -> Body {
    let mut batch = Batch::new(hashes.transfer.reader.share.clone());
    from_stream(try_stream! {
        let _holder = PieceHolder::new();
        for block in blocks {
            if hashes.is_hole(block).await? {
                batch.push(&HOLE);
            } else {
                let hash = hashes.compute(block, &mut batch).await?;
                batch.push(&hash);
            }
            while let Some(frame) = batch.due().await {
                yield frame;
            }
        }
        yield batch.flush();
    })
}

/// The body of `/checksums`: a line for each file, as `b3sum` prints it. A backup gives what its
/// record has, so that a copy of a damaged file fails the check.
pub fn checksums(mut hashes: BlockHashes) -> Body {
    let summary = hashes.transfer.reader.summary.clone();
    let mut batch = Batch::new(hashes.transfer.reader.share.clone());
    from_stream(try_stream! {
        let _holder = PieceHolder::new();
        for (file, listed) in summary.meta.files.iter().enumerate() {
            let recorded = summary.record.as_ref().map(|it| it.files[file].blake3);
            let mut hash = recorded.filter(|it| it.kind == HashKind::Plain);
            if hash.is_none() {
                let size = summary.stats[file].size();
                let hasher = FileHasher::new(HashKind::Plain, size);
                for block in Block::covering(file, size, 0..size, BlockSize::Span) {
                    hasher.add_hash(block, hashes.compute(block, &mut batch).await?);
                    while let Some(frame) = batch.due().await {
                        yield frame;
                    }
                }
                hash = hasher.finish();
            }
            let hash = hash.expect("it is recorded, or has been computed").hash;
            batch.push(b3sum_line(hash, listed.name.as_str()).as_bytes());
            while let Some(frame) = batch.due().await {
                yield frame;
            }
        }
        batch.push(b3sum_line(summary.meta.blake3.into(), META_FILE).as_bytes());
        yield batch.flush();
    })
}

/// With its length, a list that was cut shows as such through an HTTP/1.0 proxy too.
pub struct ChecksumsLength(pub usize);

impl ChecksumsLength {
    pub fn of(summary: &Arc<Summary>) -> Self {
        let names = summary.meta.files.iter().map(|listed| listed.name.as_str());
        let lines = names
            .chain([META_FILE])
            .map(|name| b3sum_line([0; 32], name));
        Self(lines.map(|line| line.len()).sum())
    }
}

/// b3sum escapes these characters in a name, and marks such a line with a backslash.
fn b3sum_line(hash: Hash, name: &str) -> String {
    let escaped = name
        .replace('\\', "\\\\")
        .replace('\n', "\\n")
        .replace('\r', "\\r");
    let mark = if escaped == name { "" } else { "\\" };
    format!("{mark}{}  {escaped}\n", hex::encode(hash))
}

/// Where one body gets its blocks' hashes.
pub struct BlockHashes {
    pub(super) transfer: Arc<Transfer>,
    cache: Arc<HashCache>,
    /// Whether remembered hashes are to be corrected, not trusted.
    fresh: bool,
    extent: Option<Extent>,
}

/// The last answer to where a sparse file has data. It serves all blocks up to that data's end.
struct Extent {
    file: usize,
    asked_from: u64,
    data: Range<u64>,
    /// Otherwise what lies before the data must be read too, though it will likely compress well.
    is_trusted: bool,
}

impl BlockHashes {
    pub fn new(transfer: Transfer, cache: Arc<HashCache>, fresh: bool) -> Self {
        Self {
            transfer: Arc::new(transfer),
            cache,
            fresh,
            extent: None,
        }
    }

    fn stat(&self, block: Block) -> &Stat {
        &self.transfer.reader.summary.stats[block.file]
    }

    pub(super) fn known(&self, block: Block) -> Option<Hash> {
        if self.fresh {
            return None;
        }
        self.cache.get(self.stat(block), block)
    }

    pub(super) fn remember(&self, block: Block, hash: Hash) -> Hash {
        if self.cache.insert(self.stat(block), block, hash) == Insertion::Corrected {
            let summary = &self.transfer.reader.summary;
            tracing::warn!(
                store = summary.store.as_str(),
                directory = summary.directory.as_str(),
                file = summary.meta.files[block.file].name.as_str(),
                "a file has changed without a change in its size or times"
            );
        }
        hash
    }

    /// What must come from the disk for it is owed by `batch`.
    async fn compute(&mut self, block: Block, batch: &mut Batch) -> Result<Hash, ReadError> {
        if let Some(known) = self.known(block) {
            tokio::task::consume_budget().await;
            return Ok(known);
        }
        let mut hasher = block.hasher();
        let mut rest = block.range();
        if self.is_hole(block).await? {
            hasher.update(block.zeros());
            rest.start = rest.end;
        }
        while !rest.is_empty() {
            let piece = self.transfer.read(block.file, first_piece(&rest)).await?;
            hasher.update(&piece.bytes);
            rest.start += piece.bytes.len() as u64;
            if piece.cold {
                batch.owe(piece.bytes.len() as u64);
            }
        }
        // The client is waiting for us, so its lease must not run out.
        self.transfer.reader.count_sent(0);
        if block.range().end.is_multiple_of(YIELD_AFTER) {
            tokio::task::yield_now().await;
        }
        tokio::task::consume_budget().await;
        Ok(self.remember(block, hasher.finish()))
    }

    /// The whole block and its hash. The caller has set memory aside for it.
    pub(super) async fn read(&self, block: Block) -> Result<(Bytes, Hash), ReadError> {
        let bytes = self.transfer.read(block.file, block.range()).await?.bytes;
        let known = self.known(block);
        let hash = known.unwrap_or_else(|| self.remember(block, block.hash(&bytes)));
        Ok((bytes, hash))
    }

    pub(super) async fn is_hole(&mut self, block: Block) -> Result<bool, ReadError> {
        if !self.stat(block).is_sparse() {
            return Ok(false);
        }
        let (file, offset) = (block.file, block.offset());
        if self.extent_of(block).is_none() {
            let pin = self.transfer.pin()?;
            // It is checked because past the end of a file that has shrunk, all looks like a hole.
            let seek = move |open: &File| Extent {
                file,
                asked_from: offset,
                data: sparse::reported_data(open, offset),
                is_trusted: sparse::can_trust_holes(open),
            };
            let seek = move || pin.with_file(file, seek);
            self.extent = Some(self.transfer.disk.wait_turn(seek).await?);
        }
        let extent = self.extent_of(block);
        Ok(extent.is_some_and(|it| it.is_trusted && it.data.start >= block.range().end))
    }

    /// Whether part of the block that [`Self::is_hole`] last looked at is reported as a hole.
    pub(super) fn has_hole(&self, block: Block) -> bool {
        let data = self.extent_of(block).map(|extent| &extent.data);
        data.is_some_and(|data| data.start > block.offset() || data.end < block.range().end)
    }

    fn extent_of(&self, block: Block) -> Option<&Extent> {
        let serves = |it: &&Extent| {
            it.file == block.file && (it.asked_from..it.data.end).contains(&block.offset())
        };
        self.extent.as_ref().filter(serves)
    }
}
