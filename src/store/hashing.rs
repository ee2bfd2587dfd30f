//! Reading a snapshot's files on every core, to hash them or to check them against the record.

use std::{collections::HashMap, num::NonZero, ops::Range, thread};

use parking_lot::Mutex;

use super::{
    error::{Fault, StoreError},
    snapshot::Snapshot,
};
use crate::{
    digest::{Block, BlockSize, FileHash, FileHasher, HashKind, LocalReader},
    disk::{Stat, Version},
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
    linked: HashMap<(Version, HashKind), FileHash>,
}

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
        let hashes = self.hash(snapshot, |at| record.files[at].blake3.kind, watch)?;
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
        let stats = snapshot.stats()?;
        let key = |at: usize| (stats[at].version(), kind(at));
        let (known, unknown): (Vec<_>, Vec<_>) =
            (0..stats.len()).partition(|&at| self.linked.contains_key(&key(at)));
        watch(known.iter().map(|&at| stats[at].size()).sum())?;

        let hasher = |(at, stat): (usize, &Stat)| FileHasher::new(kind(at), stat.size());
        let reading = Reading {
            snapshot,
            hashers: stats.iter().enumerate().map(hasher).collect(),
            stats: &stats,
        };
        reading.run(&unknown, watch)?;

        let finish = |(at, hasher): (usize, &FileHasher)| {
            let known = self.linked.get(&key(at)).copied();
            let hash = known.or(hasher.finish()).expect("all of it was read");
            if stats[at].links > 1 {
                self.linked.insert(key(at), hash);
            }
            hash
        };
        Ok(reading.hashers.iter().enumerate().map(finish).collect())
    }
}

struct Reading<'a> {
    snapshot: &'a Snapshot,
    stats: &'a [Stat],
    hashers: Vec<FileHasher>,
}

impl Reading<'_> {
    fn run<E: From<StoreError> + Send>(
        &self,
        positions: &[usize],
        watch: &Watch<'_, E>,
    ) -> Result<(), E> {
        // An empty file has one stretch too, so that it is found to be readable.
        let stretches = positions.iter().flat_map(|&at| {
            let starts = (0..self.stats[at].size().max(1)).step_by(STRETCH as usize);
            starts.map(move |start| (at, start..start + STRETCH))
        });
        // Emptied at the first failure.
        let left = Mutex::new(Some(stretches));
        let work = || {
            let mut reader = LocalReader::default();
            for (position, stretch) in std::iter::from_fn(|| left.lock().as_mut()?.next()) {
                let read = self.read(&mut reader, position, stretch);
                let outcome = read.map_err(E::from).and_then(watch);
                outcome.inspect_err(|_| *left.lock() = None)?;
            }
            Ok(())
        };
        thread::scope(|scope| {
            let others: Vec<_> = (1..self.threads(positions))
                .map(|_| scope.spawn(work))
                .collect();
            let join = |other: thread::ScopedJoinHandle<'_, _>| {
                other
                    .join()
                    .unwrap_or_else(|it| std::panic::resume_unwind(it))
            };
            let own: Result<(), E> = work();
            others.into_iter().map(join).fold(own, Result::and)
        })
    }

    fn threads(&self, positions: &[usize]) -> usize {
        let work = |&at: &usize| self.stats[at].size().max(BlockSize::Slice.bytes());
        let worthwhile = positions.iter().map(work).sum::<u64>() / WORTH_A_THREAD;
        if worthwhile < 2 {
            return 1;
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
        let (file, _) = self.snapshot.open_file(name)?;
        let mut done = 0;
        for span in Block::covering(
            position,
            self.stats[position].size(),
            stretch,
            BlockSize::Span,
        ) {
            let bytes = reader.read(&file, span);
            let bytes = bytes.map_err(|why| self.snapshot.broken(name, Fault::Unreadable(why)))?;
            self.hashers[position].add(span, bytes, span.hash_or_hole(bytes));
            done += span.length();
        }
        Ok(done)
    }
}
