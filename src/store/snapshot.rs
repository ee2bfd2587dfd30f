//! One snapshot directory, held open so that every file comes from the same one.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufReader, Read},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::FileExt,
    },
    path::PathBuf,
    sync::{Arc, Weak},
};

use crc_fast::{CrcAlgorithm, Digest};
use parking_lot::Mutex;

use super::{
    beneath,
    error::{Defect, Fault, StoreError},
    node::Node,
    record::{Record, Recorded},
};
use crate::{
    disk::Stat,
    format::{DirName, FileName, Listed, MAX_META_BYTES, Meta, StoreName},
    text::Moment,
};

/// A smaller meta file costs too little to be worth sharing.
const SHARED_FROM: u64 = 64 << 10;

/// The large metas that are in use. It stays locked while one is parsed, so that a crowd that
/// opens one snapshot parses it once.
static LARGE_METAS: Mutex<Vec<Weak<Meta>>> = Mutex::new(Vec::new());

/// A snapshot whose meta has been read. Its listed files may yet turn out to be missing.
#[derive(Debug)]
pub struct Snapshot {
    pub store: StoreName,
    pub directory: DirName,
    pub meta: Arc<Meta>,
    pub meta_stat: Stat,
    /// The meta is known to match it, and sizes are compared with it as they are looked at.
    pub record: Option<Arc<Record>>,
    store_path: PathBuf,
    store_mode: u32,
    handle: OwnedFd,
}

/// Where a snapshot lies.
pub(super) struct Place {
    pub store: StoreName,
    pub store_path: PathBuf,
    /// The permissions that the store and the directories above it, up to the root, all grant.
    pub store_mode: u32,
    pub directory: DirName,
}

/// A snapshot whose listed files were all found.
#[derive(Debug)]
pub struct Summary {
    pub store: StoreName,
    pub directory: DirName,
    pub meta: Arc<Meta>,
    /// One for each of the meta's files.
    pub stats: Vec<Stat>,
    pub meta_stat: Stat,
    /// The permissions that every directory between the root and the files grants.
    pub directory_mode: u32,
    pub record: Option<Arc<Record>>,
    pub taken_at: Moment,
    store_path: PathBuf,
}

impl Summary {
    /// The directory of the `raft_meta` of the node that took it, from the store's parent.
    pub fn raft_meta(&self) -> Option<StoreName> {
        match &self.record {
            Some(record) => record.raft_meta.clone(),
            None => Node::raft_meta_beside(&self.store_path),
        }
    }

    /// The group that all the files belong to, if there is one.
    pub fn group(&self) -> Option<u32> {
        Some(self.meta_stat.group)
            .filter(|group| self.stats.iter().all(|stat| stat.group == *group))
    }

    pub fn size(&self) -> u64 {
        self.stats.iter().map(Stat::size).sum()
    }
}

impl Snapshot {
    pub(super) fn new(
        place: Place,
        handle: OwnedFd,
        record: Option<Record>,
    ) -> Result<Self, StoreError> {
        let Place {
            store, directory, ..
        } = place;
        let read = read_meta(&handle).and_then(|(meta, stat)| {
            check_meta(&meta, &directory, record.as_ref())?;
            Ok((meta, stat))
        });
        match read {
            Ok((meta, meta_stat)) => Ok(Self {
                store,
                directory,
                meta,
                meta_stat,
                record: record.map(Arc::new),
                store_path: place.store_path,
                store_mode: place.store_mode,
                handle,
            }),
            Err(problem) => Err(StoreError::Broken {
                store,
                directory,
                problem,
            }),
        }
    }

    /// A node writes the meta file last, and `fetch` gives a copy's the same time.
    pub fn taken_at(&self) -> Moment {
        match &self.record {
            Some(record) => record.taken_at,
            None => Moment::of(self.meta_stat.identity.modified),
        }
    }

    /// Opens a listed file, or the meta file.
    pub fn open_file(&self, name: &FileName) -> Result<(File, Stat), StoreError> {
        beneath::file(self.handle.as_fd(), name).map_err(|fault| self.broken(name, fault))
    }

    /// Opens every listed file, and checks the applications' checksums that we know.
    pub fn check_application_checksums(&self) -> Result<(), StoreError> {
        self.meta.files.iter().try_for_each(|listed| {
            let (file, _) = self.open_file(&listed.name)?;
            check_checksum(listed, || Ok(file)).map_err(|problem| self.with(problem))
        })
    }

    /// Looks at a listed file.
    pub fn stat(&self, name: &FileName) -> Result<Stat, StoreError> {
        beneath::stat(self.handle.as_fd(), name).map_err(|fault| self.broken(name, fault))
    }

    /// Looks at each listed file.
    pub fn stats(&self) -> Result<Vec<Stat>, StoreError> {
        let mut stats = Vec::with_capacity(self.meta.files.len());
        for (position, name) in self.meta.names().enumerate() {
            stats.push(self.check_size(position, self.stat(name)?)?);
        }
        Ok(stats)
    }

    /// Looks at each listed file, and keeps only the sum of their sizes.
    pub fn size(&self) -> Result<u64, StoreError> {
        let size = |(position, name)| Ok(self.check_size(position, self.stat(name)?)?.size());
        self.meta.names().enumerate().map(size).sum()
    }

    /// Passes on the `stat` of the listed file at `position`, unless the record has another size.
    pub fn check_size(&self, position: usize, stat: Stat) -> Result<Stat, StoreError> {
        let actual = stat.size();
        match self.record.as_ref().map(|it| it.files[position].size) {
            Some(recorded) if recorded != actual => {
                let name = &self.meta.files[position].name;
                Err(self.broken(name, Fault::Resized { recorded, actual }))
            }
            _ => Ok(stat),
        }
    }

    pub fn summarize(self) -> Result<Summary, StoreError> {
        let stats = self.stats()?;
        Ok(self.into_summary(stats))
    }

    pub fn into_summary(self, stats: Vec<Stat>) -> Summary {
        let names = self.meta.files.iter().map(|listed| listed.name.as_str());
        let parents = names.map(|name| name.rsplit_once('/').map_or(".", |(parent, _)| parent));
        let parents: HashSet<_> = parents.chain(["."]).collect();
        let granted = |mode, parent| mode & beneath::granted(self.handle.as_fd(), parent);
        Summary {
            directory_mode: parents.into_iter().fold(self.store_mode, granted),
            taken_at: self.taken_at(),
            record: self.record,
            store_path: self.store_path,
            meta_stat: self.meta_stat,
            store: self.store,
            directory: self.directory,
            meta: self.meta,
            stats,
        }
    }

    pub fn broken(&self, name: &FileName, fault: Fault) -> StoreError {
        self.with(Defect::Listed(name.clone(), fault))
    }

    fn with(&self, problem: Defect) -> StoreError {
        StoreError::Broken {
            store: self.store.clone(),
            directory: self.directory.clone(),
            problem,
        }
    }
}

fn check_meta(meta: &Meta, directory: &DirName, record: Option<&Record>) -> Result<(), Defect> {
    let differs =
        |it: &Record| it.meta != Recorded::of_meta(meta) || it.files.len() != meta.files.len();
    if record.is_some_and(differs) {
        return Err(Defect::MetaFile(Fault::Altered));
    }
    // Both libraries name the directory after the meta.
    if meta.log_id.index != directory.index() {
        return Err(Defect::Index(meta.log_id.index));
    }
    Ok(())
}

pub(super) fn read_meta(directory: &OwnedFd) -> Result<(Arc<Meta>, Stat), Defect> {
    let opened = beneath::file(directory.as_fd(), &FileName::meta());
    let (file, stat) = opened.map_err(Defect::MetaFile)?;
    if stat.size() < SHARED_FROM {
        return Ok((Arc::new(read_meta_file(file)?), stat));
    }
    let mut in_use = LARGE_METAS.lock();
    in_use.retain(|meta| meta.strong_count() > 0);
    for meta in in_use.iter().filter_map(Weak::upgrade) {
        if meta.framed.len() as u64 == stat.size() && starts_with(&file, &meta.framed) {
            return Ok((meta, stat));
        }
    }
    let meta = Arc::new(read_meta_file(file)?);
    in_use.push(Arc::downgrade(&meta));
    Ok((meta, stat))
}

fn starts_with(file: &File, bytes: &[u8]) -> bool {
    let mut buffer = vec![0; SHARED_FROM as usize];
    let offsets = (0..).step_by(buffer.len());
    let mut pieces = bytes.chunks(buffer.len()).zip(offsets);
    pieces.all(|(expected, offset)| {
        let found = &mut buffer[..expected.len()];
        file.read_exact_at(found, offset).is_ok() && found == expected
    })
}

/// Parses an open meta file.
pub fn read_meta_file(file: File) -> Result<Meta, Defect> {
    let size = file.metadata().map_or(0, |found| found.len());
    let mut framed = Vec::with_capacity(size.min(MAX_META_BYTES + 1) as usize);
    let read = file.take(MAX_META_BYTES + 1).read_to_end(&mut framed);
    read.map_err(|cause| Defect::MetaFile(Fault::Unreadable(cause)))?;
    Meta::parse(framed.into()).map_err(Defect::Meta)
}

/// Checks RheaKV's and Nacos's own checksums. Any other file passes unread.
pub fn check_checksum(
    listed: &Listed,
    open: impl FnOnce() -> io::Result<File>,
) -> Result<(), Defect> {
    /// Large enough that system calls cost little, and small enough for the CPU's cache.
    const BUFFER: usize = 256 << 10;
    let Some(recorded) = listed.recorded_crc() else {
        return Ok(());
    };
    let mut digest = Digest::new(CrcAlgorithm::Crc64Ecma182);
    let read =
        open().and_then(|file| io::copy(&mut BufReader::with_capacity(BUFFER, file), &mut digest));
    let fault = match (read, digest.finalize()) {
        (Err(cause), _) => Fault::Unreadable(cause),
        (Ok(_), actual) if actual != recorded => Fault::Damaged { recorded, actual },
        _ => return Ok(()),
    };
    Err(Defect::Listed(listed.name.clone(), fault))
}
