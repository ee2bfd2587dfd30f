//! Sending written pages to the disk early, so that the final sync has little left to wait for.

use std::{fs::File, ops::Range, os::fd::AsRawFd};

/// Starts writing the range without waiting. A failure shows again in the final sync.
#[allow(unsafe_code, reason = "rustix lacks sync_file_range(2)")]
pub fn start(file: &File, range: Range<u64>) {
    let (offset, length) = (range.start as i64, (range.end - range.start) as i64);
    // SAFETY: the call takes no pointers, and the descriptor outlives it.
    unsafe {
        libc::sync_file_range(
            file.as_raw_fd(),
            offset,
            length,
            libc::SYNC_FILE_RANGE_WRITE,
        )
    };
}
