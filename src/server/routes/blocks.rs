//! The routes that make a copy verifiable: blocks with their hashes, hashes or rolling sums alone,
//! and whole files' checksums.
//!
//! `fetch` copies through all but the last. All that can be refused is checked before the body begins,
//! since afterwards an error can only cut it short.

use std::sync::Arc;

use axum::{
    extract::State,
    response::{IntoResponse, Response},
};
use http::header;

use super::{
    conditional::OCTETS,
    context::{Leased, ReaderContext, check_disk_queue, paced},
    extract::JsonBody,
};
use crate::{
    api::{BlockRange, BlocksRequest, MAX_ZSTD_LEVEL},
    digest::Block,
    disk::Stat,
    reader::{ReadError, Transfer},
    server::{
        body::{
            self,
            hashes::{BlockHashes, ChecksumsLength},
        },
        error::Error,
    },
};

pub async fn blocks(
    State(context): State<Arc<ReaderContext>>,
    Leased(transfer): Leased,
    JsonBody(wanted): JsonBody<BlocksRequest>,
) -> Result<Response, Error> {
    let BlocksRequest { fresh, zstd, .. } = wanted;
    let blocks = resolve(&transfer, wanted).await?;
    check_disk_queue(&transfer)?;
    paced(transfer, |transfer| {
        let hashes = BlockHashes::new(transfer, context.hashes.clone(), fresh);
        let body = body::blocks::frames(hashes, blocks, zstd);
        ([(header::CONTENT_TYPE, OCTETS)], body).into_response()
    })
}

pub async fn hashes(
    State(context): State<Arc<ReaderContext>>,
    Leased(transfer): Leased,
    JsonBody(wanted): JsonBody<BlocksRequest>,
) -> Result<Response, Error> {
    let fresh = wanted.fresh;
    let blocks = resolve(&transfer, wanted).await?;
    check_disk_queue(&transfer)?;
    paced(transfer, |transfer| {
        let hashes = BlockHashes::new(transfer, context.hashes.clone(), fresh);
        let body = body::hashes::of_blocks(hashes, blocks);
        ([(header::CONTENT_TYPE, OCTETS)], body).into_response()
    })
}

pub async fn sums(
    Leased(transfer): Leased,
    JsonBody(wanted): JsonBody<BlocksRequest>,
) -> Result<Response, Error> {
    let blocks = resolve(&transfer, wanted).await?;
    check_disk_queue(&transfer)?;
    paced(transfer, |transfer| {
        let body = body::sums::of_blocks(transfer, blocks);
        ([(header::CONTENT_TYPE, OCTETS)], body).into_response()
    })
}

pub async fn checksums(
    State(context): State<Arc<ReaderContext>>,
    Leased(transfer): Leased,
) -> Result<Response, Error> {
    let checked = move || {
        transfer.check_all()?;
        let length = transfer.pin()?.derived(ChecksumsLength::of).0;
        Ok::<_, ReadError>((transfer, length))
    };
    let (transfer, length) = context.registry.disk.wait_turn(checked).await?;
    check_disk_queue(&transfer)?;
    paced(transfer, |transfer| {
        let hashes = BlockHashes::new(transfer, context.hashes.clone(), false);
        let headers = [
            (header::CONTENT_TYPE, "text/plain; charset=utf-8".into()),
            (header::CONTENT_LENGTH, length.to_string()),
        ];
        (headers, body::hashes::checksums(hashes)).into_response()
    })
}

/// The blocks of the wanted ranges, once each range is found sound and its file unchanged.
async fn resolve(
    transfer: &Transfer,
    wanted: BlocksRequest,
) -> Result<impl Iterator<Item = Block> + use<>, Error> {
    if wanted.zstd > MAX_ZSTD_LEVEL {
        return Err(Error::bad_request(format!(
            "zstd is a level from 0 to {MAX_ZSTD_LEVEL}"
        )));
    }
    let summary = transfer.reader.summary.clone();
    for range in &wanted.ranges {
        let BlockRange {
            file,
            offset,
            count,
            block,
        } = *range;
        let size = summary.stats.get(file).map(Stat::size);
        let size = size.ok_or_else(|| Error::bad_request(format!("there is no file {file}")))?;
        let end = offset.saturating_add(count);
        let aligned = offset % block.bytes() == 0 && (end % block.bytes() == 0 || end == size);
        if !aligned || count == 0 || end > size {
            return Err(Error::bad_request(format!(
                "offset {offset} and count {count} are not whole blocks of file {file}, \
                 which has {size} bytes"
            )));
        }
    }
    let files = wanted.ranges.iter().map(|range| range.file);
    transfer.check(files).await?;
    Ok(wanted.ranges.into_iter().flat_map(move |range| {
        let size = summary.stats[range.file].size();
        Block::covering(
            range.file,
            size,
            range.offset..range.offset + range.count,
            range.block,
        )
    }))
}
