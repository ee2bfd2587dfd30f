//! Finding holes in files, and keeping them.
//!
//! Some engines preallocate files far larger than their data. Read as zeros, those would cost their
//! full size on the wire and in the copy.
//!
//! ZFS has reported holes where a fresh file had data (CVE-2023-49298), and NFS or an overlay may
//! have ZFS beneath. So what is *reported* is only a hint, and nothing is taken for zeros on its word
//! unless [`can_trust_holes`].

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt, time::Duration};

use rustix::{
    fs::{SeekFrom, seek},
    io::Errno,
};

use super::{filesystem, stat::Stat};

/// The smallest hole that common filesystems can keep.
const PAGE: usize = 4096;
/// ZFS invents holes only in data that it has not written out yet, which it does every five seconds.
const SETTLED_AFTER: Duration = Duration::from_secs(10 * 60);
/// Long holes start and end at multiples of this. A shorter one costs little block by block.
pub const LONG_HOLE: u64 = 4 << 20;
/// As many ranges take a megabyte. Any further holes are met block by block.
pub const MAX_LONG_HOLES: usize = 1 << 16;

pub fn can_trust_holes(file: &File) -> bool {
    filesystem::reports_holes_rightly(file)
        || Stat::of(file).is_ok_and(|stat| stat.is_untouched_for(SETTLED_AFTER))
}

/// Where data is reported at or after `offset`: `u64::MAX` if nowhere.
fn reported_start(file: &File, offset: u64) -> u64 {
    match seek(file, SeekFrom::Data(offset)) {
        Ok(start) => start,
        Err(Errno::NXIO) => u64::MAX,
        Err(_) => offset,
    }
}

/// The first stretch of data that is reported at or after `offset`. With none, it starts at `u64::MAX`.
pub fn reported_data(file: &File, offset: u64) -> Range<u64> {
    let start = reported_start(file, offset);
    start..seek(file, SeekFrom::Hole(start)).unwrap_or(u64::MAX)
}

pub fn reports_data(file: &File, range: Range<u64>) -> bool {
    reported_start(file, range.start) < range.end
}

/// From `offset` up to the result, the file surely has a hole or has ended.
pub fn skip_hole(file: &File, offset: u64) -> u64 {
    let start = reported_start(file, offset);
    if start > offset && can_trust_holes(file) {
        return start;
    }
    offset
}

pub fn is_hole(file: &File, range: Range<u64>) -> bool {
    skip_hole(file, range.start) >= range.end
}

/// The long holes of a file of `size` bytes, in order. Its time does not grow with their length.
pub fn long_holes(file: &File, size: u64) -> Vec<Range<u64>> {
    let (mut holes, mut start) = (Vec::new(), 0);
    while start + LONG_HOLE <= size && holes.len() < MAX_LONG_HOLES {
        let data = skip_hole(file, start).min(size);
        let end = data - data % LONG_HOLE;
        if end > start {
            holes.push(start..end);
        }
        start = end + LONG_HOLE;
    }
    holes
}

/// What two ordered lists of holes have in common.
pub fn common(mut ours: &[Range<u64>], mut theirs: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut common = Vec::new();
    while let ([one, later_ours @ ..], [other, later_theirs @ ..]) = (ours, theirs) {
        let both = one.start.max(other.start)..one.end.min(other.end);
        if !both.is_empty() {
            common.push(both);
        }
        if one.end < other.end {
            ours = later_ours;
        } else {
            theirs = later_theirs;
        }
    }
    common
}

pub fn punch(file: &File, range: Range<u64>) -> io::Result<()> {
    use rustix::fs::{FallocateFlags, fallocate};
    let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    Ok(fallocate(
        file,
        flags,
        range.start,
        range.end - range.start,
    )?)
}

/// Writes `bytes` into a file that already has its full size, leaving pages of zeros as holes.
pub fn write(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let range = offset..offset + bytes.len() as u64;
    if !is_hole(file, range.clone()) && punch(file, range).is_err() {
        return file.write_all_at(bytes, offset);
    }
    let is_zero = |page: &[u8]| page == &[0; PAGE][..page.len()];
    let zero: Vec<_> = bytes.chunks(PAGE).map(is_zero).collect();
    let mut at = 0;
    for run in zero.chunk_by(|a, b| a == b) {
        let end = bytes.len().min(at + run.len() * PAGE);
        if !run[0] {
            file.write_all_at(&bytes[at..end], offset + at as u64)?;
        }
        at = end;
    }
    Ok(())
}
