//! A snapshot being made, in a directory whose name no node loads.
//!
//! It knows nothing of the store around it, so it can be filled for anyone who will publish it.

use std::{
    collections::{BTreeSet, HashMap},
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::fs::{Mode, OFlags};

use super::{
    error::{Doing, WriteError},
    shared_sync::SharedSync,
};
use crate::{
    disk::filesystem::{can_trust_syncfs, sync_directory},
    format::{FileName, Meta},
    store::record::Record,
    text::Moment,
};

/// With more files than this, one `syncfs` is far quicker than an `fsync` for each.
const FEW_FILES: usize = 64;

#[derive(Debug)]
pub struct Staging {
    pub path: PathBuf,
    /// Open since before the first write, so that `syncfs` reports every failed one.
    handle: File,
    directory_mode: u32,
    shared_sync: Option<Arc<SharedSync>>,
}

/// What completes a staging directory whose listed files are in place.
pub struct Sealing<'a> {
    pub meta: &'a Meta,
    pub meta_mode: u32,
    /// For the meta file's time, if that is not now.
    pub taken_at: Option<Moment>,
    /// With its mode.
    pub record: Option<(&'a Record, u32)>,
}

/// A staging directory that is whole and durable, and needs only its name.
#[derive(Debug)]
pub struct Sealed(pub(super) PathBuf);

impl Staging {
    /// Makes the directory, or takes over what an earlier run left there.
    pub(super) fn open(
        path: PathBuf,
        directory_mode: u32,
        shared_sync: Option<Arc<SharedSync>>,
    ) -> Result<Self, WriteError> {
        let directory_mode = directory_mode | 0o700;
        match path.symlink_metadata() {
            Ok(left) if left.is_dir() => narrow(&path, &left, directory_mode)?,
            _ => {
                remove(&path)?;
                DirBuilder::new()
                    .mode(directory_mode)
                    .create(&path)
                    .doing("create", &path)?;
            }
        }
        let handle = File::open(&path).doing("open", &path)?;
        Ok(Self {
            path,
            handle,
            directory_mode,
            shared_sync,
        })
    }

    /// Makes the directories for the given files and modes, and removes everything else but a partial
    /// record. Returns the files that were already there, with the bytes of disk that each takes.
    pub fn arrange<'n>(
        &self,
        files: impl Iterator<Item = (&'n FileName, u32)>,
    ) -> Result<HashMap<&'n FileName, u64>, WriteError> {
        let wanted: HashMap<&Path, _> = files.map(|file| (file.0.as_ref(), file)).collect();
        let directories = parents(wanted.keys().copied());
        let (mut kept, partial_record) = (HashMap::new(), FileName::partial_record());
        for directory in &directories {
            let path = self.path.join(directory);
            if path != self.path {
                let mut builder = DirBuilder::new();
                let made = builder
                    .recursive(true)
                    .mode(self.directory_mode)
                    .create(&path);
                made.doing("create", &path)?;
            }
            for entry in fs::read_dir(&path).doing("list", &path)? {
                let entry = entry.doing("list", &path)?;
                let (path, name) = (entry.path(), directory.join(entry.file_name()));
                let found = entry.metadata().doing("read", &path)?;
                match wanted.get(&*name) {
                    // A file with another link belongs to an older snapshot too.
                    Some(&(name, mode)) if found.is_file() && found.nlink() == 1 => {
                        narrow(&path, &found, mode | 0o600)?;
                        kept.insert(name, found.blocks() * 512);
                    }
                    _ if found.is_dir() && directories.contains(&*name) => {
                        narrow(&path, &found, self.directory_mode)?;
                    }
                    _ if found.is_file() && name == AsRef::<Path>::as_ref(&partial_record) => {}
                    _ => remove(&path)?,
                }
            }
        }
        Ok(kept)
    }

    pub fn require_space(&self, needed: u64) -> Result<(), WriteError> {
        require_space(&self.path.with_file_name(""), needed)
    }

    /// Opens a file for reading and writing. A new one gets `mode`, less the umask, and is always
    /// writable by its owner.
    pub fn file(&self, name: &FileName, mode: u32) -> Result<File, WriteError> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(mode | 0o600);
        let opened = rustix::fs::openat(&self.handle, name.as_str(), flags, mode);
        self.about(opened.map(File::from), "create", name)
    }

    pub fn remove(&self, name: &FileName) -> Result<(), WriteError> {
        remove(&self.path.join(name))
    }

    /// The user who will own the snapshot.
    pub fn owner(&self) -> u32 {
        rustix::process::geteuid().as_raw()
    }

    /// Names a staged file in an error.
    pub fn about<T>(
        &self,
        outcome: Result<T, impl Into<io::Error>>,
        action: &'static str,
        name: &FileName,
    ) -> Result<T, WriteError> {
        outcome.or_else(|cause| Err(cause).doing(action, &self.path.join(name)))
    }

    /// Writes the meta file and the record, and makes them and every listed file durable.
    pub fn seal(self, sealing: Sealing<'_>) -> Result<Sealed, WriteError> {
        let Sealing {
            meta, meta_mode, ..
        } = sealing;
        let mut own = vec![FileName::meta()];
        if let Some((record, mode)) = sealing.record {
            let name = FileName::record();
            let file = self.file(&name, mode)?;
            self.about(record.write(&file, meta), "write", &name)?;
            own.push(name);
        }
        let mut file = self.file(&own[0], meta_mode)?;
        self.about(file.write_all(&meta.framed), "write", &own[0])?;
        if let Some(time) = sealing.taken_at {
            // Some network filesystems refuse. The time is then that of the copy, which is no earlier.
            let _ = file.set_modified(time.system_time());
        }
        // After a failed sync the pages look clean, so a later run would verify them from the cache,
        // sync without error, and publish what never reached the disk.
        self.sync(meta, &own)
            .inspect_err(|_| drop(remove(&self.path)))?;
        Ok(Sealed(self.path))
    }

    fn sync(&self, meta: &Meta, own: &[FileName]) -> Result<(), WriteError> {
        if let Some(shared) = &self.shared_sync {
            return shared.sync().doing("sync", &self.path);
        }
        if meta.files.len() > FEW_FILES && can_trust_syncfs(&self.handle) {
            return rustix::fs::syncfs(&self.handle).doing("sync", &self.path);
        }
        let names = meta.names().chain(own);
        let files = names.map(AsRef::<Path>::as_ref);
        let sync = |name: &Path, sync: fn(&File) -> io::Result<()>| {
            let path = self.path.join(name);
            let synced = File::open(&path).and_then(|file| sync(&file));
            synced.doing("sync", &path)
        };
        for file in files.clone() {
            sync(file, File::sync_all)?;
        }
        for directory in parents(files) {
            sync(directory, sync_directory)?;
        }
        Ok(())
    }
}

/// Fails unless the disk that `directory` is on has `needed` bytes free.
pub fn require_space(directory: &Path, needed: u64) -> Result<(), WriteError> {
    let disk = rustix::fs::statvfs(directory).doing("measure", directory)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    // Some filesystems report no size at all.
    if needed > free && disk.f_blocks > 0 {
        let path = directory.into();
        return Err(WriteError::NoSpace { path, needed, free });
    }
    Ok(())
}

/// A hash gives away a small secret, so a record is for those who may read every file.
pub fn record_mode(meta_mode: u32, file_modes: impl Iterator<Item = u32>) -> u32 {
    file_modes.fold(meta_mode & 0o666, |granted, mode| granted & mode) | 0o600
}

/// Every directory above the files, parents first, starting with the empty path.
fn parents<'p>(files: impl Iterator<Item = &'p Path>) -> BTreeSet<&'p Path> {
    let above = files.flat_map(|file| file.ancestors().skip(1));
    above.chain([Path::new("")]).collect()
}

/// Takes away the permissions that `allowed` lacks.
fn narrow(path: &Path, found: &fs::Metadata, allowed: u32) -> Result<(), WriteError> {
    let excess = found.mode() & 0o777 & !allowed;
    if excess == 0 {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(found.mode() & !excess)).doing("protect", path)
}

/// Removes a file or a tree, if it is there.
pub(super) fn remove(path: &Path) -> Result<(), WriteError> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).doing("remove", path),
        Ok(_) => fs::remove_file(path).doing("remove", path),
        Err(_) => Ok(()),
    }
}
