//! Reading a snapshot's files on every core, to hash them or to check them against the record.

use std::{collections::HashMap, num::NonZero, ops::Range, sync::OnceLock, thread};

use parking_lot::Mutex;

use super::{
    error::{Fault, StoreError},
    snapshot::Snapshot,
};
use crate::{
    digest::{Block, BlockSize, FileHash, FileHasher, HashKind, LocalReader},
    disk::{Version, sparse},
    priority,
};

/// A thread reads this much of a file in order, which lets the kernel read ahead.
const STRETCH: u64 = 8 << 20;
/// Eight cores hash faster than any disk reads.
const MAX_THREADS: usize = 8;
/// Less work than this is over before a thread has started.
const WORTH_A_THREAD: u64 = 512 << 10;

/// Hears how many more bytes are done, and may stop the work.
pub type Watch<'a, E> = dyn Fn(u64) -> Result<(), E> + Sync + 'a;

/// Remembers the hashes of files with several links, which a store's snapshots share.
#[derive(Default)]
pub struct SnapshotHasher {
    linked: HashMap<Linked, FileHash>,
}

type Linked = (Version, HashKind);

impl SnapshotHasher {
    /// Checks every byte against the record. With no record, only an application's own checksums
    /// can be checked.
    pub fn check<E: From<StoreError> + Send>(
        &mut self,
        snapshot: &Snapshot,
        watch: &Watch<'_, E>,
    ) -> Result<(), E> {
        let Some(record) = &snapshot.record else {
            snapshot.check_application_checksums()?;
            return watch(snapshot.size()?);
        };
        let files = record.files.iter();
        let files = files.map(|it| Expected::new(it.size, it.blake3.kind));
        let hashes = self.read(snapshot, files.collect(), watch)?;
        for ((name, recorded), actual) in snapshot.meta.names().zip(&record.files).zip(hashes) {
            if recorded.blake3 != actual {
                return Err(snapshot.broken(name, Fault::Altered).into());
            }
        }
        Ok(())
    }

    /// The hash of each listed file, of the `kind` for its position.
    pub fn hash<E: From<StoreError> + Send>(
        &mut self,
        snapshot: &Snapshot,
        kind: impl Fn(usize) -> HashKind,
        watch: &Watch<'_, E>,
    ) -> Result<Vec<FileHash>, E> {
        let stats = snapshot.stats()?.into_iter().enumerate();
        let files = stats.map(|(at, stat)| Expected::new(stat.size(), kind(at)));
        self.read(snapshot, files.collect(), watch)
    }

    fn read<E: From<StoreError> + Send>(
        &mut self,
        snapshot: &Snapshot,
        files: Vec<Expected>,
        watch: &Watch<'_, E>,
    ) -> Result<Vec<FileHash>, E> {
        let reading = Reading {
            snapshot,
            known: &self.linked,
            files: &files,
        };
        reading.run(watch)?;

        let finish = |file: Expected| {
            let hash = || file.hasher.finish().expect("all of it was read");
            match file.linked.get().copied().flatten() {
                Some(key) => *self.linked.entry(key).or_insert_with(hash),
                None => hash(),
            }
        };
        Ok(files.into_iter().map(finish).collect())
    }
}

/// A listed file that is to be hashed.
struct Expected {
    size: u64,
    kind: HashKind,
    hasher: FileHasher,
    /// Set when it is first opened, to `None` if it has one link.
    linked: OnceLock<Option<Linked>>,
}

impl Expected {
    fn new(size: u64, kind: HashKind) -> Self {
        Self {
            size,
            kind,
            hasher: FileHasher::new(kind, size),
            linked: OnceLock::new(),
        }
    }
}

struct Reading<'a> {
    snapshot: &'a Snapshot,
    known: &'a HashMap<Linked, FileHash>,
    files: &'a [Expected],
}

impl Reading<'_> {
    fn run<E: From<StoreError> + Send>(&self, watch: &Watch<'_, E>) -> Result<(), E> {
        let mut parts = Vec::with_capacity(self.files.len());
        for (at, file) in self.files.iter().enumerate() {
            let rest = file.hasher.skip_holes(0..file.size, &self.long_holes(at)?);
            watch(file.size - rest.iter().map(|it| it.end - it.start).sum::<u64>())?;
            parts.extend(rest.into_iter().map(|part| (at, part)));
        }
        // An empty part has one stretch too, so that an empty file is found to be readable.
        let stretches = parts.into_iter().flat_map(|(at, part)| {
            let starts = (part.start..part.end.max(part.start + 1)).step_by(STRETCH as usize);
            starts.map(move |start| (at, start..part.end.min(start + STRETCH)))
        });
        let left = &Mutex::new(stretches);
        let steps = |_| {
            let mut reader = LocalReader::default();
            move || {
                let Some((position, stretch)) = left.lock().next() else {
                    return Ok(false);
                };
                watch(self.read(&mut reader, position, stretch)?)?;
                Ok(true)
            }
        };
        match self.threads() {
            0 => priority::run_here(steps(0)),
            threads => priority::run_workers(threads, steps),
        }
    }

    fn long_holes(&self, position: usize) -> Result<Vec<Range<u64>>, StoreError> {
        let expected = &self.files[position];
        if expected.kind == HashKind::Plain {
            return Ok(Vec::new());
        }
        let name = &self.snapshot.meta.files[position].name;
        let (file, _) = self.snapshot.open_file(name)?;
        Ok(sparse::long_holes(&file, expected.size))
    }

    /// None if the work is not worth any.
    fn threads(&self) -> usize {
        let work = |file: &Expected| file.size.max(BlockSize::Slice.bytes());
        let worthwhile = self.files.iter().map(work).sum::<u64>() / WORTH_A_THREAD;
        if worthwhile < 2 {
            return 0;
        }
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        cores.min(MAX_THREADS).min(worthwhile as usize)
    }

    /// Returns how many bytes the file has in the stretch.
    fn read(
        &self,
        reader: &mut LocalReader,
        position: usize,
        stretch: Range<u64>,
    ) -> Result<u64, StoreError> {
        let name = &self.snapshot.meta.files[position].name;
        let (expected, length) = (&self.files[position], stretch.end - stretch.start);
        let (file, stat) = self.snapshot.open_file(name)?;
        self.snapshot.check_size(position, stat)?;
        let linked = || (stat.links > 1).then(|| (stat.version(), expected.kind));
        if let Some(key) = expected.linked.get_or_init(linked)
            && self.known.contains_key(key)
        {
            return Ok(length);
        }
        for span in Block::covering(position, expected.size, stretch, BlockSize::Span) {
            let bytes = reader.read(&file, span);
            let bytes = bytes.map_err(|why| self.snapshot.broken(name, Fault::Unreadable(why)))?;
            expected.hasher.add(span, bytes, span.hash_or_hole(bytes));
        }
        Ok(length)
    }
}
