//! Replacing a small file so that a reader, or a power cut, finds the old one or the new.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use super::error::{Doing, WriteError};
use crate::disk::filesystem::sync_directory;

/// The next version of a file. Only one exists for a path at a time, also among processes, so
/// whoever holds it can read the file, change what it says, and lose nobody's update.
pub struct Replacement {
    path: PathBuf,
    /// `None` once it has the file's name.
    temporary: Option<PathBuf>,
    file: File,
}

impl Replacement {
    /// Waits for any other writer. The new file gets `mode`, less the umask.
    pub fn begin(path: &Path, mode: u32) -> Result<Self, WriteError> {
        // The rename would put a file in the place of a link such as /dev/stdout.
        if path.symlink_metadata().is_ok_and(|it| !it.is_file()) {
            return Err(io::Error::other("it is not a regular file")).doing("replace", path);
        }
        let temporary = path.with_added_extension("new");
        let file = take(&temporary, mode).doing("write", path)?;
        Ok(Self {
            path: path.into(),
            temporary: Some(temporary),
            file,
        })
    }

    pub fn finish(mut self, write: impl FnOnce(&File) -> io::Result<()>) -> Result<(), WriteError> {
        let temporary = self.temporary.as_ref().expect("it is finished once");
        let written = write(&self.file).and_then(|()| self.file.sync_all());
        let renamed = written.and_then(|()| fs::rename(temporary, &self.path));
        renamed.doing("write", &self.path)?;
        self.temporary = None;
        let directory = File::open(self.path.with_file_name("."));
        let synced = directory.and_then(|directory| sync_directory(&directory));
        synced.doing("sync", &self.path)
    }
}

/// Opens the temporary file, empty and locked.
fn take(temporary: &Path, mode: u32) -> io::Result<File> {
    loop {
        let mut options = File::options();
        options.write(true).create(true).mode(mode);
        let file = options.custom_flags(libc::O_NOFOLLOW).open(temporary)?;
        file.lock()?;
        // While we waited, its last holder may have renamed or deleted it.
        let ours = file.metadata()?.ino();
        if temporary.metadata().is_ok_and(|now| now.ino() == ours) {
            file.set_len(0)?;
            return Ok(file);
        }
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            // One that stays is taken over by the next writer.
            let _ = fs::remove_file(temporary);
        }
    }
}
