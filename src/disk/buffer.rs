//! Read buffers. They are reused while warm in the CPU's cache, and shrink when many are out, so
//! that slow clients can neither exhaust memory nor make fast ones wait.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use parking_lot::Mutex;

/// The size of a full buffer.
pub const PIECE: usize = 256 << 10;
const SMALL_PIECE: usize = 16 << 10;
/// Full buffers that may be out at once: 16 MiB.
const POOL: usize = 64;

static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
static LENT: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
pub struct Buffer {
    bytes: Vec<u8>,
    length: usize,
}

impl Buffer {
    /// A buffer for `wanted` bytes, or for fewer.
    pub fn up_to(wanted: u64) -> Self {
        let length = wanted.min(PIECE as u64) as usize;
        if length <= SMALL_PIECE || LENT.load(Relaxed) >= POOL {
            let length = length.min(SMALL_PIECE);
            let bytes = vec![0; length];
            return Self { bytes, length };
        }
        LENT.fetch_add(1, Relaxed);
        let spare = SPARE.lock().pop();
        let bytes = spare.unwrap_or_else(|| vec![0; PIECE]);
        Self { bytes, length }
    }

    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.length]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.bytes.len() == PIECE {
            SPARE.lock().push(std::mem::take(&mut self.bytes));
            LENT.fetch_sub(1, Relaxed);
        }
    }
}
