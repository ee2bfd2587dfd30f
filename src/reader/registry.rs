//! The table of readers: opening them, finding them, and ending those that are in the way.
//!
//! Pinning blocks and leasing does not, so they are separate steps. Readers of one snapshot share a
//! pin, so that more clients cost no more descriptors.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use parking_lot::{Mutex, RwLock};

use super::{
    Descriptors, Ending, Pin, ReadError, Reader, ReaderId, TooManyReaders, Totals, Transfer,
    descriptors::Reservation, pressure,
};
use crate::{
    disk::{DiskQueue, Identity},
    format::{DirName, StoreName},
    store::{Root, Snapshot, Store, StoreError},
    throttle::{Share, Throttle},
};

/// A reader may be evicted once it has been idle for the lease divided by this: 30 s by default,
/// which is longer than a client that is still copying pauses.
const EVICTION_DIVISOR: u32 = 10;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub lease: Duration,
    pub max_readers: usize,
    pub max_age: Duration,
}

/// A node can replace a snapshot under the same name, so the meta file's identity is in the key.
type PinKey = (StoreName, DirName, Identity);

#[derive(Debug)]
pub struct Registry {
    pub limits: Limits,
    pub descriptors: Arc<Descriptors>,
    pub totals: Arc<Totals>,
    /// Each reader gets a share of it.
    pub throttle: Throttle,
    /// Where the readers' blocking work runs.
    pub disk: Arc<DiskQueue>,
    readers: RwLock<HashMap<ReaderId, Arc<Reader>>>,
    /// A slot is locked while its pin is made, or clients that come together would each make one.
    pins: Mutex<HashMap<PinKey, Arc<Mutex<Weak<Pin>>>>>,
    deleted_bytes: AtomicU64,
}

impl Registry {
    pub fn new(limits: Limits, throttle: Throttle, disk: Arc<DiskQueue>) -> Self {
        Self {
            limits,
            descriptors: Arc::new(Descriptors::of_this_process()),
            totals: Arc::default(),
            readers: RwLock::default(),
            pins: Mutex::default(),
            throttle,
            disk,
            deleted_bytes: AtomicU64::new(0),
        }
    }

    /// Pins a snapshot. Blocks.
    pub fn pin(
        &self,
        root: &Arc<Root>,
        store: &Store,
        index: Option<u64>,
    ) -> Result<Arc<Pin>, StoreError> {
        let may_hold = root.may_pin(store);
        store.with_snapshot(index, |snapshot| {
            self.pin_snapshot(root, snapshot, may_hold)
        })
    }

    fn pin_snapshot(
        &self,
        root: &Arc<Root>,
        snapshot: Snapshot,
        may_hold: bool,
    ) -> Result<Arc<Pin>, StoreError> {
        let (store, directory) = (snapshot.store.clone(), snapshot.directory.clone());
        let key = (store, directory, snapshot.meta_stat.identity);
        let slot = self.pins.lock().entry(key).or_default().clone();
        let mut slot = slot.lock();
        if let Some(pin) = slot.upgrade()
            && (may_hold || pin.held() == 0)
            && pin.still_matches(&snapshot)?
        {
            pin.shared.store(true, Relaxed);
            return Ok(pin);
        }
        let files = if may_hold {
            snapshot.meta.files.len()
        } else {
            0
        };
        let pin = Arc::new(Pin::open(root.clone(), snapshot, self.reserve(files))?);
        *slot = Arc::downgrade(&pin);
        Ok(pin)
    }

    /// Descriptors for all of the files if idle readers can make room for that, or else for some.
    fn reserve(&self, files: usize) -> Reservation {
        let holds_files = |reader: &&Arc<Reader>| reader.pin().is_ok_and(|pin| pin.held() > 0);
        if files > self.descriptors.for_pins {
            return self.descriptors.reserve_some(files);
        }
        loop {
            // Asked first: a pin that finished closing after the attempt below would otherwise go
            // unnoticed, and a reader be evicted for descriptors that are free.
            let closing = self.descriptors.any_closing();
            if let Some(room) = self.descriptors.reserve(files) {
                return room;
            } else if closing {
                thread::sleep(Duration::from_millis(1));
            } else if !self.evict_one(self.all().iter().filter(holds_files)) {
                return self.descriptors.reserve_some(files);
            }
        }
    }

    /// Makes a reader of a pin.
    pub fn lease(&self, pin: Arc<Pin>, client: String) -> Result<Transfer, TooManyReaders> {
        self.lease_with(pin, self.throttle.share(), client)
    }

    /// Like [`Self::lease`], with a share that may be of another throttle.
    pub fn lease_with(
        &self,
        pin: Arc<Pin>,
        share: Share,
        client: String,
    ) -> Result<Transfer, TooManyReaders> {
        let mut readers = self.readers.write();
        let most = self.limits.max_readers;
        if readers.len() >= most {
            readers.retain(|_, reader| !reader.has_ended());
            if readers.len() >= most && !self.evict_one(readers.values()) {
                return Err(TooManyReaders(most));
            }
        }
        let reader = Arc::new(Reader::new(pin, share, client, self.totals.clone()));
        readers.insert(reader.id, reader.clone());
        Ok(Transfer::new(reader, self.disk.clone()))
    }

    /// Ends the longest-idle reader, if it has been idle for a tenth of the lease.
    fn evict_one<'a>(&self, readers: impl Iterator<Item = &'a Arc<Reader>>) -> bool {
        let idlest = readers.max_by_key(|reader| reader.idle());
        let victim = idlest.filter(|reader| reader.idle() >= self.limits.lease / EVICTION_DIVISOR);
        victim
            .inspect(|reader| reader.end(Ending::Evicted))
            .is_some()
    }

    /// Begins a response on a reader, which renews its lease.
    pub fn transfer(&self, id: &str) -> Result<Transfer, ReadError> {
        let id: ReaderId = id.parse().map_err(|_| ReadError::NoReader)?;
        let reader = self.readers.read().get(&id).cloned();
        let Some(reader) = reader else {
            let ending = self.totals.ending_of(id);
            return Err(ending.map_or(ReadError::NoReader, ReadError::Ended));
        };
        reader.pin().map_err(ReadError::Ended)?;
        if reader.is_released() {
            return Err(ReadError::Ended(Ending::Released));
        }
        reader.renew();
        Ok(Transfer::new(reader, self.disk.clone()))
    }

    /// The readers that hold a pin, oldest first.
    pub fn all(&self) -> Vec<Arc<Reader>> {
        let mut readers: Vec<_> = self.readers.read().values().cloned().collect();
        readers.retain(|reader| !reader.has_ended());
        readers.sort_by_cached_key(|reader| std::cmp::Reverse(reader.age()));
        readers
    }

    pub fn end_all(&self) {
        self.all()
            .iter()
            .for_each(|reader| reader.end(Ending::Shutdown));
    }

    /// Ends the readers whose time is up.
    pub fn expire(&self) {
        for reader in self.all() {
            if reader.age() >= self.limits.max_age {
                reader.end(Ending::TooOld);
            } else if reader.idle() >= self.limits.lease {
                reader.end(Ending::Expired);
            }
        }
        self.readers.write().retain(|_, reader| !reader.has_ended());
        self.pins.lock().retain(|_, slot| match Arc::get_mut(slot) {
            Some(unused) => unused.get_mut().strong_count() > 0,
            None => true,
        });
    }

    /// The disk space that only pins hold, at the last look.
    pub fn deleted_bytes(&self) -> u64 {
        self.deleted_bytes.load(Relaxed)
    }

    /// Drops the oldest pins while deleted files take more of a disk than is free. Blocks.
    pub fn relieve_full_disks(&self) {
        let held = pressure::relieve(self.all());
        self.deleted_bytes.store(held, Relaxed);
    }
}
