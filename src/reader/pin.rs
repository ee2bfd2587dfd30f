//! A snapshot's files, held open as far as that is possible.
//!
//! A file that is not held is *unpinned*: it is opened by its path for each read, and compared with
//! what was seen at first. So a pin needs no descriptor at all, and no snapshot is too large.

use std::{
    any::{Any, TypeId},
    cmp::Reverse,
    collections::HashMap,
    fs::File,
    ops::Range,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{ReadError, descriptors::Reservation, file::PinnedFile};
use crate::{
    disk::{self, Stat},
    format::{DirName, FileName},
    store::{Root, Snapshot, Store, StoreError, Summary},
};

/// The kernel reads ahead within a file, but not from one to the next.
const SMALL_FILE: u64 = 128 << 10;

type Derived = Arc<OnceLock<Arc<dyn Any + Send + Sync>>>;

/// Shared by every reader of one snapshot.
#[derive(Debug)]
pub struct Pin {
    pub summary: Arc<Summary>,
    pub(super) opened: Instant,
    /// Whether more than one reader has used it.
    pub(super) shared: AtomicBool,
    root: Arc<Root>,
    /// In the meta's order.
    files: Vec<PinnedFile>,
    positions: HashMap<FileName, usize>,
    derived: Mutex<HashMap<TypeId, Derived>>,
    reservation: Option<Reservation>,
}

impl Pin {
    /// Holds as many files as there is `room` for.
    pub(super) fn open(
        root: Arc<Root>,
        snapshot: Snapshot,
        room: Reservation,
    ) -> Result<Self, StoreError> {
        let count = snapshot.meta.files.len();
        let (mut files, mut stats) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let to_hold = choose_held(&snapshot, room.count())?;
        for (name, hold) in snapshot.meta.names().zip(to_hold) {
            let (held, stat) = if hold {
                let (file, stat) = snapshot.open_file(name)?;
                (Some(file), stat)
            } else {
                (None, snapshot.stat(name)?)
            };
            stats.push(snapshot.check_size(files.len(), stat)?);
            files.push(PinnedFile::new(held, &stat, snapshot.directory.index()));
        }
        Ok(Self {
            positions: snapshot.meta.names().cloned().zip(0..).collect(),
            summary: Arc::new(snapshot.into_summary(stats)),
            opened: Instant::now(),
            shared: AtomicBool::new(false),
            root,
            files,
            derived: Mutex::default(),
            reservation: Some(room),
        })
    }

    /// Where the file stands in the meta's table.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// How many files are held open.
    pub(super) fn held(&self) -> usize {
        self.reservation.as_ref().map_or(0, Reservation::count)
    }

    /// How many files are opened only as they are read.
    pub fn unpinned(&self) -> usize {
        self.files.len() - self.held()
    }

    /// Whether the file is held open. Anything that is done with another may block.
    pub fn holds(&self, position: usize) -> bool {
        self.files[position].held.is_some()
    }

    /// The one `T` that this snapshot's readers share, such as its serialised file table. The first
    /// caller makes it, and any others block until then.
    pub fn derived<T: Any + Send + Sync>(&self, make: impl FnOnce(&Arc<Summary>) -> T) -> Arc<T> {
        let slot = Arc::clone(self.derived.lock().entry(TypeId::of::<T>()).or_default());
        let made = slot.get_or_init(|| Arc::new(make(&self.summary))).clone();
        made.downcast().expect("a slot holds the type of its key")
    }

    /// Fails unless the file is still as it was when pinned.
    pub fn check(&self, position: usize) -> Result<(), ReadError> {
        let now = match &self.files[position].held {
            Some(file) => self.stat_of(position, file)?,
            None => self.reach(position, Store::stat_file)?,
        };
        self.compare(position, &now)
    }

    /// Gives `read` the file, and checks afterwards that it was unchanged. A write moves the file's
    /// times before it changes a byte, so that misses none. Blocks.
    pub fn with_file<T>(
        &self,
        position: usize,
        read: impl FnOnce(&File) -> T,
    ) -> Result<T, ReadError> {
        let opened;
        let file = match &self.files[position].held {
            Some(file) => file,
            None => {
                (opened, _) = self.reach(position, Store::open_file)?;
                &opened
            }
        };
        let outcome = read(file);
        self.compare(position, &self.stat_of(position, file)?)?;
        Ok(outcome)
    }

    fn stat_of(&self, position: usize, file: &File) -> Result<Stat, ReadError> {
        // NFS answers ESTALE for a file that another machine has deleted.
        Stat::of(file).map_err(|_| ReadError::Changed(self.name(position).clone()))
    }

    fn compare(&self, position: usize, now: &Stat) -> Result<(), ReadError> {
        let pinned = &self.summary.stats[position];
        if self.files[position].is_unchanged(pinned, now, || self.find_home(position)) {
            return Ok(());
        }
        Err(ReadError::Changed(self.name(position).clone()))
    }

    /// Gets at an unpinned file by its path. After a rotation, that is in the snapshot into which
    /// the node has linked it, as RocksDB does with most of its files.
    fn reach<T>(
        &self,
        position: usize,
        get: impl Fn(&Store, &DirName, &FileName) -> Result<T, StoreError>,
    ) -> Result<T, ReadError> {
        let name = self.name(position);
        let reach = || {
            let store = self.root.store(&self.summary.store)?;
            match get(&store, &self.summary.directory, name) {
                Err(absent) if absent.is_absence() => match self.home_in(&store, position)? {
                    Some(home) => get(&store, &home, name),
                    None => Err(absent),
                },
                got => got,
            }
        };
        reach().map_err(|error| {
            if error.is_absence() || matches!(error, StoreError::NoStore(_)) {
                return ReadError::Deleted(name.clone());
            }
            ReadError::Unopened(error)
        })
    }

    /// The index of the snapshot that has this very file now.
    fn find_home(&self, position: usize) -> Option<u64> {
        let store = self.root.store(&self.summary.store);
        match store.and_then(|store| self.home_in(&store, position)) {
            Ok(home) => home.map(|directory| directory.index()),
            // A move that cannot be confirmed must not excuse a new ctime.
            Err(_) => Some(self.summary.directory.index()),
        }
    }

    fn home_in(&self, store: &Store, position: usize) -> Result<Option<DirName>, StoreError> {
        let (name, pinned) = (self.name(position), &self.summary.stats[position]);
        // The newest is the last to be deleted.
        for directory in store.directories()?.into_iter().rev() {
            match store.stat_file(&directory, name) {
                Ok(found) if found.identity == pinned.identity => return Ok(Some(directory)),
                Err(error) if !error.is_absence() => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }

    fn name(&self, position: usize) -> &FileName {
        &self.summary.meta.files[position].name
    }

    /// Whether the byte at `offset` is known to need no wait for the disk.
    pub fn is_cached(&self, position: usize, offset: u64) -> bool {
        let pinned = &self.files[position];
        let is_cached = |file| disk::is_cached(file, offset, 1) == Some(true);
        !pinned.is_being_read_cold() && pinned.held.as_ref().is_some_and(is_cached)
    }

    /// Reads what needs no waiting, unchecked. Returns `None` for an unpinned file.
    pub(super) fn read_held(
        &self,
        position: usize,
        into: &mut [u8],
        offset: u64,
    ) -> Option<PartialRead> {
        let file = self.files[position].held.as_ref()?;
        Some(self.read_cached(position, file, into, offset))
    }

    fn read_cached(
        &self,
        position: usize,
        file: &File,
        into: &mut [u8],
        offset: u64,
    ) -> PartialRead {
        let (pinned, length) = (&self.files[position], into.len());
        let keep = self.is_worth_caching(position);
        let done = disk::read_cached(file, into, offset, keep);
        let cold = pinned.is_being_read_cold()
            || match done {
                Some(done) => done < length,
                None => disk::is_cached(file, offset, length as u64) != Some(true),
            };
        if cold {
            pinned.count_cold(length as u64);
            // Pages that are kept are not in flight for long, and a file must be able to turn warm.
            if done != Some(length) || !keep {
                pinned.note_read_ahead();
            }
        }
        let done = done.unwrap_or(0);
        PartialRead { done, cold }
    }

    /// Fills what [`Self::read_held`] has left of `into`, and checks the file. Returns whether the
    /// bytes came from the disk. Blocks.
    pub(super) fn read_rest(
        &self,
        position: usize,
        into: &mut [u8],
        offset: u64,
        partial: Option<PartialRead>,
    ) -> Result<bool, ReadError> {
        let read = self.with_file(position, |file| {
            let PartialRead { done, cold } =
                partial.unwrap_or_else(|| self.read_cached(position, file, into, offset));
            if done < into.len() {
                let keep = self.is_worth_caching(position);
                disk::read_cold(file, &mut into[done..], offset + done as u64, keep)?;
            }
            Ok(cold)
        })?;
        read.map_err(|cause| ReadError::Io(self.name(position).clone(), cause))
    }

    /// Starts the disk on the small files among `positions`, without waiting for it.
    pub fn prefetch(&self, positions: Range<usize>) {
        let mut scratch = vec![0; SMALL_FILE as usize];
        for position in positions.start..positions.end.min(self.files.len()) {
            let (pinned, size) = (&self.files[position], self.summary.stats[position].size());
            let (Some(file), Some(whole)) = (&pinned.held, scratch.get_mut(..size as usize)) else {
                break;
            };
            if disk::is_cached(file, 0, size.max(1)) != Some(true) {
                disk::read_cached(file, whole, 0, self.is_worth_caching(position));
                pinned.note_read_ahead();
            }
        }
    }

    /// Bytes that one client reads once should not push the node's own out of the page cache.
    fn is_worth_caching(&self, position: usize) -> bool {
        self.shared.load(Relaxed)
            || self.files[position].cold_bytes() > self.summary.stats[position].size()
    }

    /// Whether a new pin of `snapshot` would have the very same files.
    pub(super) fn still_matches(&self, snapshot: &Snapshot) -> Result<bool, StoreError> {
        if snapshot.meta.framed != self.summary.meta.framed
            || snapshot.record != self.summary.record
            || snapshot.taken_at() != self.summary.taken_at
        {
            return Ok(false);
        }
        for (position, then) in self.summary.stats.iter().enumerate() {
            let now = snapshot.stat(self.name(position))?;
            if (now.version(), now.mode) != (then.version(), then.mode)
                || self.files[position].was_seen_changed()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The files that take up disk only because they are held open.
    pub(super) fn deleted(&self) -> impl Iterator<Item = (&File, Stat)> {
        let files = self.files.iter().enumerate();
        files.filter_map(|(position, pinned)| {
            let file = pinned.held.as_ref()?;
            let stat = Stat::of(file).ok()?;
            // A change is remembered for the next read, by when a deletion could have hidden it.
            let _ = self.compare(position, &stat);
            (stat.links == 0).then_some((file, stat))
        })
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        if let Some(reservation) = self.reservation.take() {
            reservation.close(std::mem::take(&mut self.files));
        }
    }
}

/// The part of a read that needed no waiting.
#[derive(Debug, Clone, Copy)]
pub(super) struct PartialRead {
    pub done: usize,
    /// Whether the range is coming from the disk.
    pub cold: bool,
}

/// For each file, whether it is among the `room` largest. Those take longest to copy, so they are
/// the likeliest to meet a rotation.
fn choose_held(snapshot: &Snapshot, room: usize) -> Result<Vec<bool>, StoreError> {
    let count = snapshot.meta.files.len();
    let mut chosen = vec![room >= count; count];
    if (1..count).contains(&room) {
        let mut by_size = Vec::with_capacity(count);
        for (position, name) in snapshot.meta.names().enumerate() {
            by_size.push((Reverse(snapshot.stat(name)?.size()), position));
        }
        by_size.select_nth_unstable(room);
        for &(_, position) in &by_size[..room] {
            chosen[position] = true;
        }
    }
    Ok(chosen)
}
