//! Reading a `/bundle` response, whose snapshots are then copied from memory.

use std::fmt;

use bytes::Bytes;
use http::Method;

use super::endpoint::Endpoint;
use crate::{
    api::{BundleHeader, BundleRequest, Description},
    digest::{Block, Hash},
    fetch::{
        error::{Cause, TransferError},
        progress::Traffic,
        source::remote::{BlockSink, RemoteSnapshot, SourceReader},
    },
    format::StoreName,
};

pub fn download(
    endpoint: &Endpoint,
    stores: &[StoreName],
    take: &mut dyn FnMut(RemoteSnapshot),
) -> Result<(), TransferError> {
    let (client, corrupted) = (&endpoint.client, || {
        Cause::Corrupted("a bundle".into()).at(endpoint)
    });
    let request = BundleRequest {
        stores: stores.into(),
    };
    let mut response = endpoint.send(Method::POST, "/bundle", Some(&request))?;
    for _ in stores {
        let header = BundleHeader::decode(response.read_array()?).ok_or_else(corrupted)?;
        let mut frame = vec![0; header.description + header.contents];
        response.read_exact(&mut frame)?;
        if blake3::hash(&frame) != response.read_array()? {
            return Err(corrupted());
        }
        let on_wire = (BundleHeader::LENGTH + frame.len() + size_of::<Hash>()) as u64;
        client.context.block_on(client.throttle.pace(on_wire))?;
        if let Some(mut snapshot) = unpack(endpoint, header, frame.into()) {
            snapshot.bundled = Some(on_wire);
            take(snapshot);
        }
    }
    response.finish();
    Ok(())
}

/// `None` for a store that was left out, or that makes no sense. A reader will tell why.
fn unpack(endpoint: &Endpoint, header: BundleHeader, mut frame: Bytes) -> Option<RemoteSnapshot> {
    let description: Description =
        serde_json::from_slice(&frame.split_to(header.description)).ok()?;
    let mut files = Vec::new();
    for entry in description.files.as_ref()? {
        let size = entry.size.filter(|&size| size <= frame.len() as u64)?;
        files.push(frame.split_to(size as usize));
    }
    let reader = MemoryReader {
        url: endpoint.to_string(),
        files,
        meta: frame,
    };
    RemoteSnapshot::new(description, Box::new(reader)).ok()
}

struct MemoryReader {
    url: String,
    files: Vec<Bytes>,
    meta: Bytes,
}

impl MemoryReader {
    fn bytes(&self, block: Block) -> &[u8] {
        &self.files[block.file][block.offset() as usize..][..block.length() as usize]
    }
}

impl fmt::Display for MemoryReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}

impl SourceReader for MemoryReader {
    fn meta_file(&self) -> Result<Vec<u8>, TransferError> {
        Ok(self.meta.to_vec())
    }

    fn hashes(&self, blocks: &[Block], _: &Traffic) -> Result<Vec<Hash>, TransferError> {
        Ok(blocks.iter().map(|&it| it.hash(self.bytes(it))).collect())
    }

    fn blocks(
        &self,
        blocks: &[Block],
        _: &Traffic,
        sink: &mut BlockSink<'_>,
    ) -> Result<(), TransferError> {
        blocks
            .iter()
            .try_for_each(|&it| sink(it, Some(self.bytes(it)), None))
    }

    fn use_fresh_hashes(&mut self) -> bool {
        true
    }

    fn release(&self) {}
}
