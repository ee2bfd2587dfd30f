//! A reader: one client's lease on a pin.
//!
//! Clients vanish without a word, so a reader lasts only while it is used. It alone keeps the pin,
//! so that ending it frees the files whatever its responses are waiting for.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Ending, Pin, ReaderId, Totals};
use crate::{store::Summary, throttle::Share};

#[derive(Debug)]
pub struct Reader {
    pub id: ReaderId,
    pub client: String,
    pub summary: Arc<Summary>,
    pub share: Share,
    sent: AtomicU64,
    totals: Arc<Totals>,
    opened: Instant,
    state: Mutex<LeaseState>,
    transfers: AtomicUsize,
    released: AtomicBool,
}

#[derive(Debug)]
struct LeaseState {
    /// The pin, or why the reader has let go of it.
    pin: Result<Arc<Pin>, Ending>,
    last_active: Instant,
}

impl Reader {
    pub(super) fn new(pin: Arc<Pin>, share: Share, client: String, totals: Arc<Totals>) -> Self {
        let (id, summary, opened) = (ReaderId::random(), pin.summary.clone(), Instant::now());
        tracing::info!(
            reader = id.prefix(),
            client,
            store = summary.store.as_str(),
            directory = summary.directory.as_str(),
            bytes = summary.size(),
            unpinned = Some(pin.unpinned()).filter(|count| *count > 0),
            "reader opened"
        );
        Self {
            id,
            client,
            summary,
            share,
            sent: AtomicU64::new(0),
            totals,
            opened,
            state: Mutex::new(LeaseState {
                pin: Ok(pin),
                last_active: opened,
            }),
            transfers: AtomicUsize::new(0),
            released: AtomicBool::new(false),
        }
    }

    pub(super) fn renew(&self) {
        self.state.lock().last_active = Instant::now();
    }

    pub(super) fn pin(&self) -> Result<Arc<Pin>, Ending> {
        self.state.lock().pin.clone()
    }

    pub fn age(&self) -> Duration {
        self.opened.elapsed()
    }

    /// Waiting for the throttle is not the client's idleness.
    pub fn idle(&self) -> Duration {
        let mut state = self.state.lock();
        if self.share.waiting() > 0 {
            state.last_active = Instant::now();
        }
        state.last_active.elapsed()
    }

    /// Moving bytes renew the lease.
    pub fn count_sent(&self, bytes: u64) {
        self.renew();
        self.sent.fetch_add(bytes, SeqCst);
        self.totals.count_sent(bytes);
    }

    pub fn bytes_sent(&self) -> u64 {
        self.sent.load(SeqCst)
    }

    pub fn transfers(&self) -> usize {
        self.transfers.load(SeqCst)
    }

    pub fn is_released(&self) -> bool {
        self.released.load(SeqCst)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.state.lock().pin.is_err()
    }

    /// Takes no new requests, and ends once the transfers under way have finished.
    pub fn release(&self) {
        self.released.store(true, SeqCst);
        if self.transfers() == 0 {
            self.end(Ending::Released);
        }
    }

    pub(super) fn begin_transfer(&self) {
        self.transfers.fetch_add(1, SeqCst);
    }

    // SeqCst here and in `release` makes at least one of them see the other's store. Otherwise each
    // could leave the ending to the other, and the pin would be held until the lease ran out.
    pub(super) fn end_transfer(&self) {
        if self.transfers.fetch_sub(1, SeqCst) == 1 && self.is_released() {
            self.end(Ending::Released);
        }
    }

    /// Lets go of the pin now, which cuts any download.
    pub(super) fn end(&self, why: Ending) {
        let mut state = self.state.lock();
        if state.pin.is_err() {
            return;
        }
        // Recorded under the lock. Otherwise the reader could leave the table first, and its client
        // would be told that this gateway never had it.
        self.totals.record_ending(self.id, why);
        let pin = std::mem::replace(&mut state.pin, Err(why));
        drop(state);
        drop(pin);
        self.share.close();
        tracing::info!(
            reader = self.id.prefix(),
            client = self.client,
            store = self.summary.store.as_str(),
            directory = self.summary.directory.as_str(),
            bytes = self.bytes_sent(),
            seconds = self.age().as_millis() as f64 / 1e3,
            reason = why.as_str(),
            "reader ended"
        );
    }
}
