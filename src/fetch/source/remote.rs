//! A source, and a snapshot that is open at one.

use std::{collections::HashSet, fmt::Display, ops::Range};

use crate::{
    api::{Description, FileEntry, Listing},
    digest::{Block, BlockSize, FileHash, Hash, IdentityHash, Sum},
    fetch::{
        error::{Cause, TransferError},
        progress::Traffic,
    },
    format::{FileName, MAX_FILES, META_FILE, Meta, StoreName},
    store::Record,
};

/// No snapshot is larger: 1 PiB. It keeps sums of sizes from overflowing.
const MAX_BYTES: u64 = 1 << 50;

/// It displays as its URL.
pub trait Source: Display + Send + Sync {
    /// The snapshots of one store or of all. `None` if it has no directory of that name.
    fn list(&self, store: Option<&StoreName>) -> Result<Option<Listing>, TransferError>;

    /// Opens the snapshot with `index`, or else the newest.
    fn open(&self, store: &StoreName, index: Option<u64>) -> Result<RemoteSnapshot, TransferError>;

    /// Downloads the newest snapshots of small `stores` whole, and gives `take` those that it gets.
    /// Fails if the source cannot do that.
    fn bundle(
        &self,
        stores: &[StoreName],
        take: &mut dyn FnMut(RemoteSnapshot),
    ) -> Result<(), TransferError>;
}

/// Takes a block's bytes, or `None` for a hole, and the hash that they were sent with, if they
/// have come over a network.
pub type BlockSink<'a> =
    dyn FnMut(Block, Option<&[u8]>, Option<Hash>) -> Result<(), TransferError> + 'a;

/// The bytes of an open snapshot. It displays as the URL that they come from.
pub trait SourceReader: Display + Send + Sync {
    fn meta_file(&self) -> Result<Vec<u8>, TransferError>;

    /// One hash for each of `blocks`.
    fn hashes(&self, blocks: &[Block], traffic: &Traffic) -> Result<Vec<Hash>, TransferError>;

    /// One rolling sum for each of `blocks`, unless the source has none, or a search would save nothing.
    fn sums(&self, _blocks: &[Block], _: &Traffic) -> Result<Option<Vec<Sum>>, TransferError> {
        Ok(None)
    }

    /// Gives `sink` each of `blocks` in order, as it arrives.
    fn blocks(
        &self,
        blocks: &[Block],
        traffic: &Traffic,
        sink: &mut BlockSink<'_>,
    ) -> Result<(), TransferError>;

    /// From now on has the files read for every hash, in place of any hash that is remembered.
    /// Returns whether the source can do that.
    fn use_fresh_hashes(&mut self) -> bool;

    /// Lets the source free what it holds for us. Dropping the reader does so too.
    fn release(&self);
}

pub struct RemoteSnapshot {
    pub description: Description,
    /// In the meta's order, which is how a [`Block`] names its file.
    pub files: Vec<RemoteFile>,
    pub directory_mode: u32,
    pub meta_mode: u32,
    /// The directory of the node's `raft_meta`, from the store's parent.
    pub raft_meta: Option<StoreName>,
    pub reader: Box<dyn SourceReader>,
    /// If all of it has arrived already, the bytes that it took on the wire.
    pub bundled: Option<u64>,
    meta_blake3: String,
    group: Option<u32>,
}

#[derive(Debug)]
pub struct RemoteFile {
    pub name: FileName,
    pub size: u64,
    pub mode: u32,
    /// The bytes of disk that it takes, if it is sparse.
    pub allocated: Option<u64>,
    /// What a record says that it must hash to.
    pub recorded: Option<Box<FileHash>>,
    pub identity: Option<IdentityHash>,
    /// Long ones, in order, each of whole spans. It may have others.
    pub holes: Box<[Range<u64>]>,
}

impl RemoteSnapshot {
    /// Copying starts before the meta file has confirmed the table, so this much is checked first.
    pub fn new(
        description: Description,
        reader: Box<dyn SourceReader>,
    ) -> Result<Self, TransferError> {
        let invalid = |why: &str| Cause::Broken(format!("its manifest {why}")).at(&reader);
        let Some(on_disk) = description.on_disk.clone() else {
            return Err(invalid("lacks the meta's hash"));
        };
        let files = description.files.iter().flatten().map(RemoteFile::of);
        let files: Vec<_> = files
            .collect::<Option<_>>()
            .ok_or_else(|| invalid("lacks a size"))?;
        check_table(&files).map_err(|why| invalid(&why))?;
        Ok(Self {
            description,
            files,
            directory_mode: on_disk.directory_mode.0,
            meta_mode: on_disk.meta_mode.0,
            // No gateway looks further than that, and a file may be written there.
            raft_meta: on_disk.raft_meta.filter(|it| !it.as_str().contains('/')),
            reader,
            bundled: None,
            meta_blake3: on_disk.meta_blake3,
            group: on_disk.group,
        })
    }

    /// Gets the meta file, and checks it and the table against each other.
    pub fn meta(&self) -> Result<Meta, TransferError> {
        let framed = self.reader.meta_file()?;
        if blake3::hash(&framed).to_hex().as_str() != self.meta_blake3 {
            return Err(Cause::Corrupted(META_FILE.into()).at(&self.reader));
        }
        let broken =
            |why: &dyn Display| Cause::Broken(format!("its meta file {why}")).at(&self.reader);
        let meta = Meta::parse(framed.into()).map_err(|why| broken(&why))?;
        let has_same_files = meta.names().eq(self.files.iter().map(|file| &file.name));
        if !has_same_files || meta.log_id != self.description.log_id() {
            return Err(broken(&"disagrees with its manifest"));
        }
        if meta.log_id.index != self.description.directory.index() {
            return Err(broken(&"disagrees with its directory's name"));
        }
        Ok(meta)
    }

    /// Whether `record` was made of this very snapshot, and not of another member's at its index.
    /// With no time to go by, an equal meta must do.
    pub fn is_the_original_of(&self, record: &Record) -> bool {
        (self.description.taken_at).is_none_or(|time| time == record.taken_at)
            && self.meta_blake3 == record.meta.blake3.to_string()
    }

    /// Makes a copy fail unless the files have these hashes.
    pub fn expect(&mut self, hashes: impl Iterator<Item = FileHash>) {
        for (file, hash) in self.files.iter_mut().zip(hashes) {
            file.recorded = Some(hash.into());
        }
    }

    /// Another group than the source's gets only what the source grants to everyone.
    pub fn narrow_modes_for(&mut self, group: u32) {
        if self.group != Some(group) {
            let files = self.files.iter_mut().map(|file| &mut file.mode);
            for mode in files.chain([&mut self.directory_mode, &mut self.meta_mode]) {
                let as_everyone = (*mode & 0o007) << 3;
                *mode &= 0o707 | as_everyone;
            }
        }
    }

    pub fn size(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }
}

fn check_table(files: &[RemoteFile]) -> Result<(), String> {
    if files.len() > MAX_FILES {
        return Err(format!("lists more than the limit of {MAX_FILES} files"));
    }
    let sizes = files.iter().map(|file| file.size);
    if sizes.fold(0, u64::saturating_add) > MAX_BYTES {
        return Err("lists more than the limit of 1 PiB".into());
    }
    if let Some(file) = files.iter().find(|file| !file.has_possible_holes()) {
        return Err(format!("gives {:?} holes that it cannot have", file.name));
    }
    // One entry could be linked to an older snapshot's file, and the other written through it.
    let mut seen = HashSet::with_capacity(files.len());
    match files.iter().find(|file| !seen.insert(&file.name)) {
        Some(repeated) => Err(format!("lists {:?} twice", repeated.name)),
        None => Ok(()),
    }
}

impl RemoteFile {
    fn of(entry: &FileEntry) -> Option<Self> {
        Some(Self {
            name: entry.name.clone(),
            size: entry.size?,
            mode: entry.mode?.0,
            allocated: entry.allocated,
            recorded: entry.blake3.clone(),
            identity: entry.identity,
            holes: entry.holes.clone(),
        })
    }

    fn has_possible_holes(&self) -> bool {
        let edges = || self.holes.iter().flat_map(|hole| [hole.start, hole.end]);
        edges().all(|edge| edge.is_multiple_of(BlockSize::Span.bytes()))
            && edges().chain([self.size]).is_sorted()
            && (self.holes.is_empty() || self.allocated.is_some())
    }
}
