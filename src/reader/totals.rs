//! What all readers have done since the start.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Ending;

#[derive(Debug, Default)]
pub struct Totals {
    pub(super) sent: AtomicU64,
    pub(super) ended: [AtomicU64; Ending::ALL.len()],
}

impl Totals {
    pub fn bytes_sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    pub fn ended(&self, why: Ending) -> u64 {
        self.ended[why as usize].load(Relaxed)
    }
}
