//! A snapshot's record: what its bytes were when it was backed up.
//!
//! It lies in the snapshot's own directory, so one rename publishes both, and any tool that copies
//! the directory takes it along. docs/backup-format.md describes it.

use std::{
    fs::File,
    io::{self, Read, Write},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, Serializer, de::DeserializeOwned};

use super::error::Fault;
use crate::{
    digest::{FileHash, IdentityHash},
    format::{FileName, Meta, StoreName, sealed},
    text::Moment,
};

/// Room for the most files, also if every byte of their names must be escaped.
const MAX_BYTES: u64 = 256 << 20;
/// Files from this size up are parsed one at a time, so that many listings hold one in memory.
const LARGE: u64 = 1 << 20;

#[derive(Debug, PartialEq, Deserialize)]
pub struct Record {
    /// When the source took the snapshot or, if it did not say, when that was copied.
    pub taken_at: Moment,
    /// The directory of the source's `raft_meta`, from its store's parent.
    pub raft_meta: Option<StoreName>,
    pub meta: Recorded,
    /// In the meta's order. Their names are written for people, and not read: the meta has them.
    pub files: Vec<Recorded>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Recorded {
    pub size: u64,
    pub blake3: FileHash,
    /// That of the source's file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<IdentityHash>,
}

impl Recorded {
    pub fn of_meta(meta: &Meta) -> Self {
        Self {
            size: meta.framed.len() as u64,
            blake3: FileHash::plain(meta.blake3),
            identity: None,
        }
    }
}

impl Record {
    /// The meta's hash, and each file's.
    pub fn hashes(&self) -> impl Iterator<Item = FileHash> {
        [&self.meta]
            .into_iter()
            .chain(&self.files)
            .map(|it| it.blake3)
    }

    pub fn write(&self, to: impl Write, meta: &Meta) -> io::Result<()> {
        #[derive(Serialize)]
        struct Written<'a> {
            taken_at: Moment,
            raft_meta: &'a Option<StoreName>,
            meta: Recorded,
            #[serde(serialize_with = "with_names")]
            files: (&'a Meta, &'a [Recorded]),
        }
        let written = Written {
            taken_at: self.taken_at,
            raft_meta: &self.raft_meta,
            meta: self.meta,
            files: (meta, &self.files),
        };
        sealed::write(to, &written)
    }
}

fn with_names<S: Serializer>(files: &(&Meta, &[Recorded]), to: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Named<'a> {
        name: &'a FileName,
        #[serde(flatten)]
        file: &'a Recorded,
    }
    let named = files.0.names().zip(files.1);
    to.collect_seq(named.map(|(name, file)| Named { name, file }))
}

/// Reads a record or an inventory.
pub(super) fn read_sealed<T: DeserializeOwned>(file: File, size: u64) -> Result<T, Fault> {
    static TURN: Mutex<()> = Mutex::new(());
    if size > MAX_BYTES {
        let why = "it is larger than the limit of 256 MiB".into();
        return Err(sealed::SealError::Invalid(why).into());
    }
    let _turn = (size >= LARGE).then(|| TURN.lock());
    let mut bytes = Vec::with_capacity(size as usize);
    let read = file.take(size).read_to_end(&mut bytes);
    read.map_err(Fault::Unreadable)?;
    Ok(sealed::parse(&bytes)?)
}
