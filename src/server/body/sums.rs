//! The body of `/sums`: the rolling checksum of each block's start.

use std::sync::Arc;

use async_stream::try_stream;
use axum::body::Body;
use futures_util::{StreamExt, stream};

use super::{batch::Batch, pieces::from_stream};
use crate::{
    digest::{Block, SUM_WINDOW, sum},
    reader::Transfer,
};

/// What the disk reads for a sum, and the throttle is owed.
const PAGE: u64 = 4 << 10;
/// The reads are scattered, so the kernel does not read ahead for them.
const READS_AT_ONCE: usize = 4;

pub fn of_blocks(transfer: Transfer, blocks: impl Iterator<Item = Block> + Send + 'static) -> Body {
    let transfer = Arc::new(transfer);
    let mut batch = Batch::new(transfer.reader.share.clone());
    let read = move |block: Block| {
        let transfer = transfer.clone();
        let window = block.offset()..block.offset() + block.length().min(SUM_WINDOW);
        async move {
            // The client is waiting for us, so its lease must not run out.
            transfer.reader.count_sent(0);
            transfer.read(block.file, window).await
        }
    };
    let mut windows = stream::iter(blocks).map(read).buffered(READS_AT_ONCE);
    from_stream(try_stream! {
        while let Some(window) = windows.next().await {
            let window = window?;
            batch.push(&sum(&window.bytes).to_be_bytes());
            if window.cold {
                batch.owe(PAGE);
            }
            tokio::task::consume_budget().await;
            while let Some(frame) = batch.due().await {
                yield frame;
            }
        }
        yield batch.flush();
    })
}
