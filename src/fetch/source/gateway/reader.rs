//! A reader on a gateway: kept alive while we work, asked for hashes and blocks, and released.

use std::{
    fmt,
    sync::{Arc, Once, atomic::Ordering::Relaxed},
    time::Duration,
};

use http::Method;
use tokio_util::task::AbortOnDropHandle;

use super::endpoint::{Endpoint, Response};
use crate::{
    api::{self, BlockRange, BlocksRequest, Encoding, FrameHeader, ReaderTerms},
    digest::{Block, Hash, Sum},
    fetch::{
        error::{Cause, TransferError},
        progress::Traffic,
        source::remote::{BlockSink, SourceReader},
    },
    format::{FileName, MAX_META_BYTES, META_FILE},
    text::parse_base_url,
};

/// Ranges in one request, which keeps its body under the gateway's limit.
const MAX_RANGES: usize = 512;
/// A draining gateway waits only for readers that it has heard from in the last three seconds.
const LONGEST_RENEWAL: Duration = Duration::from_secs(1);
/// A lease of under a second is given as zero.
const SHORTEST_RENEWAL: Duration = Duration::from_millis(100);

pub struct GatewayReader {
    endpoint: Arc<Endpoint>,
    id: String,
    /// For errors.
    names: Vec<FileName>,
    features: Vec<String>,
    fresh: bool,
    released: Once,
    _renewing: AbortOnDropHandle<()>,
}

impl GatewayReader {
    pub fn hold(
        opened_at: &Arc<Endpoint>,
        terms: ReaderTerms,
        names: Vec<FileName>,
    ) -> Result<Self, TransferError> {
        if terms.id.len() != 32 || hex::decode(&terms.id).is_err() {
            return Err(Cause::Broken("its manifest has no valid id".into()).at(opened_at));
        }
        let ping = format!("/readers/{}/meta", terms.id);
        let endpoint = advertised(opened_at, &terms, &ping).unwrap_or_else(|| opened_at.clone());

        // Three renewals in a row may fail, and several fall within any silence.
        let pause = Duration::from_secs(terms.lease_seconds).min(endpoint.silence()) / 4;
        let pause = pause.clamp(SHORTEST_RENEWAL, LONGEST_RENEWAL);
        let renewed = endpoint.clone();
        let renewing = endpoint.client.context.runtime.spawn(async move {
            loop {
                tokio::time::sleep(pause).await;
                renewed.send_briefly(Method::HEAD, &ping).await;
            }
        });
        Ok(Self {
            endpoint,
            names,
            features: terms.features,
            id: terms.id,
            fresh: false,
            released: Once::new(),
            _renewing: AbortOnDropHandle::new(renewing),
        })
    }

    fn has(&self, feature: &str) -> bool {
        self.features.iter().any(|it| it == feature)
    }

    /// For a `route` that answers `N` bytes for each block.
    fn ask_for_each<const N: usize>(
        &self,
        route: &str,
        blocks: &[Block],
        traffic: &Traffic,
    ) -> Result<Vec<[u8; N]>, TransferError> {
        let mut answers = Vec::with_capacity(blocks.len());
        while answers.len() < blocks.len() {
            let (mut response, asked) = self.ask(route, &blocks[answers.len()..], 0)?;
            for _ in asked {
                answers.push(response.read_array()?);
            }
            traffic.on_wire.fetch_add(response.received, Relaxed);
            response.finish();
        }
        Ok(answers)
    }

    /// Asks `route` for as many of `blocks` as one request can name, and says which those are.
    fn ask<'b>(
        &self,
        route: &str,
        blocks: &'b [Block],
        zstd: u8,
    ) -> Result<(Response<'_>, &'b [Block]), TransferError> {
        let runs = || blocks.chunk_by(BlockRange::joins).take(MAX_RANGES);
        let wanted = BlocksRequest {
            ranges: runs().map(BlockRange::of).collect(),
            zstd,
            fresh: self.fresh,
        };
        let path = format!("/readers/{}/{route}", self.id);
        let response = self.endpoint.send(Method::POST, &path, Some(&wanted))?;
        Ok((response, &blocks[..runs().map(<[_]>::len).sum()]))
    }
}

/// Behind a load balancer only the advertised gateway has the reader. But through a tunnel it is
/// out of reach, and over plain HTTP it would expose what https was chosen to hide.
fn advertised(opened_at: &Endpoint, terms: &ReaderTerms, ping: &str) -> Option<Arc<Endpoint>> {
    let base = terms
        .reader_uri
        .strip_suffix(&format!("/readers/{}", terms.id))?;
    if !terms.advertised || base == opened_at.base() {
        return None;
    }
    let url = parse_base_url(base).ok()?;
    if url.scheme() == "http" && opened_at.url.scheme() == "https" {
        return None;
    }
    let endpoint = Endpoint::new(&opened_at.client, url, None);
    let runtime = &opened_at.client.context.runtime;
    let answers = runtime.block_on(endpoint.send_briefly(Method::HEAD, ping));
    answers.then_some(endpoint)
}

impl fmt::Display for GatewayReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.endpoint.fmt(f)
    }
}

impl SourceReader for GatewayReader {
    fn meta_file(&self) -> Result<Vec<u8>, TransferError> {
        let path = format!("/files/{}/{META_FILE}", self.id);
        let response = self.endpoint.send(Method::GET, &path, None::<&()>)?;
        response.bytes(MAX_META_BYTES as usize)
    }

    fn hashes(&self, blocks: &[Block], traffic: &Traffic) -> Result<Vec<Hash>, TransferError> {
        self.ask_for_each("hashes", blocks, traffic)
    }

    fn sums(&self, blocks: &[Block], traffic: &Traffic) -> Result<Option<Vec<Sum>>, TransferError> {
        if !self.has(api::SUMS) {
            return Ok(None);
        }
        let sums = self.ask_for_each("sums", blocks, traffic)?;
        Ok(Some(sums.into_iter().map(Sum::from_be_bytes).collect()))
    }

    fn blocks(
        &self,
        mut blocks: &[Block],
        traffic: &Traffic,
        sink: &mut BlockSink<'_>,
    ) -> Result<(), TransferError> {
        let client = &self.endpoint.client;
        let mut decoder = FrameDecoder::default();
        while !blocks.is_empty() {
            let mut trial = client.compression.begin();
            let (mut response, asked) = self.ask("blocks", trial.fitting(blocks), trial.level)?;
            trial.start_timing();
            for &block in asked {
                let before = response.received;
                let frame = decoder.read(&mut response, block);
                traffic
                    .on_wire
                    .fetch_add(response.received - before, Relaxed);
                let Some(frame) = frame? else {
                    let name = format!("{:?}", self.names[block.file]);
                    return Err(Cause::Corrupted(name).at(self));
                };
                sink(block, frame.bytes, Some(frame.hash))?;
                trial.count(frame.bytes.map_or(0, <[u8]>::len));
                client
                    .context
                    .block_on(client.throttle.pace(frame.payload as u64))?;
            }
            trial.finish();
            response.finish();
            blocks = &blocks[asked.len()..];
        }
        Ok(())
    }

    fn use_fresh_hashes(&mut self) -> bool {
        self.fresh = self.has(api::FRESH_HASHES);
        self.fresh
    }

    fn release(&self) {
        self.released.call_once(|| {
            let path = format!("/readers/{}", self.id);
            let runtime = &self.endpoint.client.context.runtime;
            runtime.block_on(self.endpoint.send_briefly(Method::DELETE, &path));
        });
    }
}

impl Drop for GatewayReader {
    fn drop(&mut self) {
        self.release();
    }
}

/// One block of a `/blocks` response.
struct Frame<'a> {
    /// `None` for a hole.
    bytes: Option<&'a [u8]>,
    hash: Hash,
    /// The bytes that were sent for it.
    payload: usize,
}

#[derive(Default)]
struct FrameDecoder {
    plain: Vec<u8>,
    packed: Vec<u8>,
    zstd: Option<zstd::bulk::Decompressor<'static>>,
}

impl FrameDecoder {
    /// Reads the frame of `block`. Returns `None` if what comes is no such frame.
    fn read(
        &mut self,
        response: &mut Response<'_>,
        block: Block,
    ) -> Result<Option<Frame<'_>>, TransferError> {
        let Some(header) = FrameHeader::decode(response.read_array()?, block) else {
            return Ok(None);
        };
        let plain = block.room_in(&mut self.plain);
        match header.encoding {
            Encoding::Raw => response.read_exact(plain)?,
            Encoding::Zstd => {
                let packed = &mut block.room_in(&mut self.packed)[..header.payload];
                response.read_exact(packed)?;
                let zstd = self.zstd.get_or_insert_default();
                if zstd.decompress_to_buffer(packed, plain).ok() != Some(plain.len()) {
                    return Ok(None);
                }
            }
            Encoding::Hole => {}
        }
        Ok(Some(Frame {
            bytes: (header.encoding != Encoding::Hole).then_some(plain),
            hash: response.read_array()?,
            payload: header.payload,
        }))
    }
}
