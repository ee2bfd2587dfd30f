//! Why readers end, and what is remembered of them afterwards.
//!
//! A client that finds its reader gone needs the reason: after `expired` it opens another, and
//! after `disk_full` that would only fill the node's disk again.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;

use super::ReaderId;

/// How many readers are remembered for each kind of ending: four default tables' worth, in 64 KiB.
/// The kinds are apart so that a stream of releases cannot push out a rare `disk_full`.
const REMEMBERED: usize = 4096;

/// Why a reader ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Released,
    Expired,
    TooOld,
    /// It was idle when another client needed its place or its descriptors.
    Evicted,
    /// Its deleted files took more of the disk than was left.
    DiskFull,
    Shutdown,
}

impl Ending {
    pub const ALL: [Self; 6] = [
        Self::Released,
        Self::Expired,
        Self::TooOld,
        Self::Evicted,
        Self::DiskFull,
        Self::Shutdown,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Released => "released",
            Self::Expired => "expired",
            Self::TooOld => "too_old",
            Self::Evicted => "evicted",
            Self::DiskFull => "disk_full",
            Self::Shutdown => "shutdown",
        }
    }

    /// What to tell its client, worded to follow "this reader".
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Released => "was released",
            Self::Expired => "expired after it was idle for the gateway's --lease",
            Self::TooOld => "reached the gateway's --max-reader-age",
            Self::Evicted => "was idle, and was evicted to make room for another",
            Self::DiskFull => {
                "was ended because the node's disk is nearly full, and it was holding files that \
                 the node has deleted. Free some space there, or copy faster"
            }
            Self::Shutdown => "was ended because the gateway is stopping",
        }
    }
}

/// What all readers have done since the start.
#[derive(Debug, Default)]
pub struct Totals {
    sent: AtomicU64,
    ended: [AtomicU64; Ending::ALL.len()],
    last_ended: Mutex<[VecDeque<ReaderId>; Ending::ALL.len()]>,
}

impl Totals {
    pub fn count_sent(&self, bytes: u64) {
        self.sent.fetch_add(bytes, Relaxed);
    }

    pub fn bytes_sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    pub(super) fn record_ending(&self, id: ReaderId, why: Ending) {
        self.ended[why as usize].fetch_add(1, Relaxed);
        let last = &mut self.last_ended.lock()[why as usize];
        last.truncate(REMEMBERED - 1);
        last.push_front(id);
    }

    /// Why a reader ended, if that is still remembered.
    pub(super) fn ending_of(&self, id: ReaderId) -> Option<Ending> {
        let last = self.last_ended.lock();
        let mut kinds = Ending::ALL.into_iter();
        kinds.find(|why| last[*why as usize].contains(&id))
    }

    pub fn ended(&self, why: Ending) -> u64 {
        self.ended[why as usize].load(Relaxed)
    }
}
