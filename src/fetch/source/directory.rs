//! A snapshot on this machine as a source, so that `restore` copies as `fetch` does.

use std::{fmt, fs::File, io};

use super::remote::{BlockSink, RemoteSnapshot, SourceReader};
use crate::{
    api::Description,
    digest::{Block, FileHash, Hash, LocalReader},
    disk::sparse,
    fetch::{error::TransferError, progress::Traffic},
    store::{Fault, Snapshot, Summary},
};

struct DirectoryReader(Snapshot);

/// Opens `snapshot` as `summary` describes it. A copy fails unless its files have `hashes`.
pub fn open_directory(
    snapshot: Snapshot,
    summary: &Summary,
    hashes: &[FileHash],
) -> Result<RemoteSnapshot, TransferError> {
    let mut description = Description::full(summary);
    for entry in description.files.iter_mut().flatten() {
        if let (Some(size), Some(_)) = (entry.size, entry.allocated) {
            let (file, _) = snapshot.open_file(&entry.name)?;
            entry.holes = sparse::long_holes(&file, size).into();
        }
    }
    let mut remote = RemoteSnapshot::new(description, Box::new(DirectoryReader(snapshot)))?;
    remote.description.files = None;
    remote.expect(hashes.iter().copied());
    Ok(remote)
}

impl DirectoryReader {
    /// Gives `read` each block with its open file.
    fn each(
        &self,
        blocks: &[Block],
        mut read: impl FnMut(&File, Block) -> io::Result<Result<(), TransferError>>,
    ) -> Result<(), TransferError> {
        for blocks in blocks.chunk_by(|a, b| a.file == b.file) {
            let name = &self.0.meta.files[blocks[0].file].name;
            let (file, _) = self.0.open_file(name)?;
            for &block in blocks {
                read(&file, block).map_err(|why| self.0.broken(name, Fault::Unreadable(why)))??;
            }
        }
        Ok(())
    }
}

impl fmt::Display for DirectoryReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the store {:?}", self.0.store)
    }
}

impl SourceReader for DirectoryReader {
    fn meta_file(&self) -> Result<Vec<u8>, TransferError> {
        Ok(self.0.meta.framed.to_vec())
    }

    fn hashes(&self, blocks: &[Block], _: &Traffic) -> Result<Vec<Hash>, TransferError> {
        let (mut reader, mut hashes) = (LocalReader::default(), Vec::new());
        self.each(blocks, |file, block| {
            hashes.push(reader.hash(file, block)?);
            Ok(Ok(()))
        })?;
        Ok(hashes)
    }

    fn blocks(
        &self,
        blocks: &[Block],
        _: &Traffic,
        sink: &mut BlockSink<'_>,
    ) -> Result<(), TransferError> {
        let mut reader = LocalReader::default();
        self.each(blocks, |file, block| {
            Ok(sink(block, reader.read(file, block)?, None))
        })
    }

    fn use_fresh_hashes(&mut self) -> bool {
        true
    }

    fn release(&self) {}
}
