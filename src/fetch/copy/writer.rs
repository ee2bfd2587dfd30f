//! Writing verified blocks to staged files.
//!
//! Large files bypass the page cache where the filesystem allows it. Buffered writes to one file
//! take turns on its lock and cost a copy, and the pages must go to the disk before the rename
//! anyway.

use std::{
    fs::File,
    io,
    ops::Range,
    os::unix::fs::FileExt,
    time::{Duration, Instant},
};

use rustix::fs::{AtFlags, FallocateFlags, OFlags, StatxFlags, fallocate, fcntl_setfl, statx};

use crate::{
    digest::{Block, BlockSize},
    disk::{page_cache, sparse},
    fetch::source::RemoteFile,
    format::FileName,
    store::write::{Staging, WriteError},
};

/// Smaller files go through the page cache.
const DIRECT_FROM: u64 = 8 << 20;
/// A direct write waits for the disk, so each should be large.
const DIRECT_WRITE: usize = 1 << 20;
/// A page, which suits every usual sector size.
const ALIGNMENT: usize = 4096;
/// On a slow link, blocks are written this soon, so that a kill loses little.
const LINGER: Duration = Duration::from_millis(50);
/// Cached writes are sent on to the disk in stretches of this size.
const WRITE_BACK: u64 = 4 << 20;

/// A file to be filled.
pub struct Target<'a> {
    pub remote: &'a RemoteFile,
    /// An older snapshot's file that may have some of its blocks.
    pub basis: Option<&'a FileName>,
    /// Whether an earlier attempt left a file of this name.
    pub resumed: bool,
}

impl Target<'_> {
    /// Gives the file its size, unless writing its only span will.
    pub fn prepare(&self, staging: &Staging) -> Result<(), WriteError> {
        let remote = self.remote;
        let is_one_span = (1..=BlockSize::Span.bytes()).contains(&remote.size);
        if is_one_span && !self.resumed && self.basis.is_none() && remote.allocated.is_none() {
            return Ok(());
        }
        let file = staging.file(&remote.name, remote.mode)?;
        // Nothing is written to its long holes, where an earlier attempt may have left other bytes.
        let punch = |hole: &Range<u64>| sparse::punch(&file, hole.clone());
        if self.resumed && remote.holes.iter().try_for_each(punch).is_err() {
            staging.about(file.set_len(0), "empty", &remote.name)?;
        }
        staging.about(file.set_len(remote.size), "size", &remote.name)?;
        if !is_one_span && remote.allocated.is_none() {
            // Only a hint, which spares the filesystem allocating at every write.
            let _ = fallocate(&file, FallocateFlags::empty(), 0, remote.size);
        }
        Ok(())
    }
}

/// One thread's writer. It keeps its last file open, and a block is written once it is closed.
pub struct Writer<'a> {
    staging: &'a Staging,
    open: Option<OpenFile<'a>>,
    /// Holds the pending stretch of a direct file.
    buffer: Vec<u8>,
}

struct OpenFile<'a> {
    position: usize,
    target: &'a Target<'a>,
    file: File,
    direct: bool,
    /// What has been accepted and is not yet on its way to the disk.
    pending: Range<u64>,
    pending_since: Instant,
}

impl<'a> Writer<'a> {
    pub fn new(staging: &'a Staging) -> Self {
        Self {
            staging,
            open: None,
            buffer: Vec::new(),
        }
    }

    /// No `bytes` means a hole.
    pub fn write(
        &mut self,
        target: &'a Target<'a>,
        block: Block,
        bytes: Option<&[u8]>,
    ) -> Result<(), WriteError> {
        let remote = target.remote;
        if self
            .open
            .as_ref()
            .is_none_or(|open| open.position != block.file)
        {
            self.close()?;
            let file = self.staging.file(&remote.name, remote.mode)?;
            let direct =
                remote.size >= DIRECT_FROM && remote.allocated.is_none() && go_direct(&file);
            if direct && self.buffer.is_empty() {
                self.buffer = vec![0; DIRECT_WRITE + ALIGNMENT];
            }
            let (pending, pending_since) = (0..0, Instant::now());
            self.open = Some(OpenFile {
                position: block.file,
                target,
                file,
                direct,
                pending,
                pending_since,
            });
        }
        let open = self.open.as_mut().expect("opened above");
        let is_hole_already = bytes.is_none() && remote.allocated.is_some() && !target.resumed;
        if is_hole_already {
            return Ok(());
        }
        let bytes = bytes.unwrap_or(block.zeros());
        let written = if open.direct {
            open.write_direct(block, bytes, aligned(&mut self.buffer))
        } else {
            open.write_cached(block, bytes)
        };
        self.staging.about(written, "write", &remote.name)
    }

    pub fn close(&mut self) -> Result<(), WriteError> {
        let Some(mut open) = self.open.take() else {
            return Ok(());
        };
        if open.direct {
            let flushed = open.flush_direct(aligned(&mut self.buffer));
            return self
                .staging
                .about(flushed, "write", &open.target.remote.name);
        }
        // Small files go out faster together, in the final sync.
        if open.pending.end - open.pending.start >= BlockSize::Span.bytes() {
            page_cache::start_write_back(&open.file, open.pending);
        }
        Ok(())
    }
}

impl OpenFile<'_> {
    fn write_cached(&mut self, block: Block, bytes: &[u8]) -> io::Result<()> {
        match self.target.remote.allocated {
            Some(_) => sparse::write(&self.file, bytes, block.offset())?,
            None => self.file.write_all_at(bytes, block.offset())?,
        }
        if self.pending.is_empty() || block.offset() < self.pending.end {
            self.pending.start = block.offset();
        }
        self.pending.end = block.range().end;
        if self.pending.end - self.pending.start >= WRITE_BACK {
            page_cache::start_write_back(&self.file, std::mem::take(&mut self.pending));
        }
        Ok(())
    }

    fn write_direct(&mut self, block: Block, bytes: &[u8], buffer: &mut [u8]) -> io::Result<()> {
        let held = |open: &Self| (open.pending.end - open.pending.start) as usize;
        if block.offset() != self.pending.end || held(self) + bytes.len() > buffer.len() {
            self.flush_direct(buffer)?;
            self.pending = block.offset()..block.offset();
        }
        buffer[held(self)..][..bytes.len()].copy_from_slice(bytes);
        self.pending.end = block.range().end;
        if held(self) == buffer.len() || self.pending_since.elapsed() > LINGER {
            self.flush_direct(buffer)?;
        }
        Ok(())
    }

    fn flush_direct(&mut self, buffer: &[u8]) -> io::Result<()> {
        let Range { start, end } = self.pending;
        let length = (end - start) as usize;
        let (whole, tail) = buffer[..length].split_at(length - length % ALIGNMENT);
        self.file.write_all_at(whole, start)?;
        // Only a file's last bytes can be less than a sector.
        if !tail.is_empty() {
            fcntl_setfl(&self.file, OFlags::empty())?;
            self.file.write_all_at(tail, start + whole.len() as u64)?;
            fcntl_setfl(&self.file, OFlags::DIRECT)?;
        }
        (self.pending, self.pending_since) = (end..end, Instant::now());
        Ok(())
    }
}

/// Turns on `O_DIRECT`, if the filesystem says that our alignment suits it.
fn go_direct(file: &File) -> bool {
    let suits = |needed: u32| (1..=ALIGNMENT as u32).contains(&needed);
    statx(file, c"", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN)
        .is_ok_and(|stat| suits(stat.stx_dio_offset_align) && suits(stat.stx_dio_mem_align))
        && fcntl_setfl(file, OFlags::DIRECT).is_ok()
}

fn aligned(buffer: &mut [u8]) -> &mut [u8] {
    let start = buffer.as_ptr().align_offset(ALIGNMENT);
    &mut buffer[start..start + DIRECT_WRITE]
}
