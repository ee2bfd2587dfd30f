//! Publishing a snapshot whose files are copied from this machine.

use std::{fs::File, io, os::unix::fs::FileExt};

use super::{error::WriteError, locked::LockedStore, staging::Sealing};
use crate::{
    disk::{Stat, page_cache, sparse},
    format::{DirName, FileName, Meta},
};

/// Large enough that system calls cost little, and small enough for the CPU's cache.
const BUFFER: usize = 256 << 10;

/// A snapshot to be made of local files.
pub struct LocalCopy<'a> {
    pub directory: &'a DirName,
    pub meta: &'a Meta,
    pub directory_mode: u32,
    pub meta_mode: u32,
    /// The bytes of disk that it will take.
    pub space: u64,
}

impl LocalCopy<'_> {
    /// Publishes copies of the files that `open` gives. They are never linked: the originals may
    /// be live.
    pub fn publish(
        &self,
        store: &LockedStore<'_>,
        open: impl Fn(&FileName) -> Result<File, WriteError>,
    ) -> Result<(), WriteError> {
        store.leftovers.remove_staging()?;
        let published = self.stage_and_publish(store, open);
        store.leftovers.remove_staging()?;
        published
    }

    fn stage_and_publish(
        &self,
        store: &LockedStore<'_>,
        open: impl Fn(&FileName) -> Result<File, WriteError>,
    ) -> Result<(), WriteError> {
        let staging = store.staging(self.directory_mode)?;
        staging.require_space(self.space)?;
        staging.arrange(self.meta.names().map(|name| (name, 0)))?;
        for name in self.meta.names() {
            let original = open(name)?;
            let stat = staging.about(Stat::of(&original), "copy", name)?;
            let copy = staging.file(name, stat.mode)?;
            staging.about(duplicate(&original, &stat, &copy), "copy", name)?;
        }
        let sealed = staging.seal(Sealing {
            meta: self.meta,
            meta_mode: self.meta_mode,
            taken_at: None,
            record: None,
        })?;
        store.publish(sealed, self.directory)
    }
}

fn duplicate(mut original: &File, stat: &Stat, mut copy: &File) -> io::Result<()> {
    if stat.is_sparse() {
        copy.set_len(stat.size())?;
        let mut buffer = vec![0; BUFFER];
        let mut offset = sparse::skip_hole(original, 0);
        while offset < stat.size() {
            let length = buffer.len().min((stat.size() - offset) as usize);
            original.read_exact_at(&mut buffer[..length], offset)?;
            sparse::write(copy, &buffer[..length], offset)?;
            offset = sparse::skip_hole(original, offset + length as u64);
        }
    } else {
        io::copy(&mut original, &mut copy)?;
    }
    if !Stat::of(original)?.is_unchanged_since(stat) {
        return Err(io::Error::other(
            "the original changed while it was being copied",
        ));
    }
    page_cache::start_write_back(copy, 0..stat.size());
    Ok(())
}
