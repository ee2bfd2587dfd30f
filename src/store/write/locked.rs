//! A store that we hold the lock on: staging, publishing and deleting its snapshots.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::{
    fs::{CWD, RenameFlags},
    io::Errno,
};

use super::{
    error::{Doing, WriteError},
    guard::Guard,
    leftovers::Leftovers,
    lock::Lock,
    replace::Replacement,
    shared_sync::SharedSync,
    staging::{Sealed, Staging, record_mode},
};
use crate::{
    disk::filesystem::sync_directory,
    format::{DirName, META_FILE, Meta, RECORD_FILE, StoreName},
    store::{directory::Store, record::Record, root::Root, snapshot::Summary},
};

#[derive(Debug)]
pub struct LockedStore<'a> {
    pub path: PathBuf,
    pub store: Store,
    /// What this run and earlier ones have left in it.
    pub leftovers: Leftovers,
    guard: Guard<'a>,
    lock: Lock,
    shared_sync: Option<Arc<SharedSync>>,
}

impl<'a> LockedStore<'a> {
    /// Creates the store if need be, unless the guard refuses it.
    pub fn lock(path: &Path, guard: Guard<'a>) -> Result<Self, WriteError> {
        Self::lock_sharing(path, guard, None)
    }

    /// Like [`Self::lock`], for one of many stores that are written at once.
    pub fn lock_sharing(
        path: &Path,
        guard: Guard<'a>,
        shared_sync: Option<&Arc<SharedSync>>,
    ) -> Result<Self, WriteError> {
        guard.check(path)?;
        let absolute = std::path::absolute(path).doing("resolve", path)?;
        let parents = create(&absolute)?;
        let shared_sync = shared_sync.filter(|it| it.covers(path)).cloned();
        // A shared sync comes before any rename, and takes them along.
        if shared_sync.is_none() {
            sync_each(&parents)?;
        }
        let lock = Lock::take(path)?;
        let store = existing_store(path)?.ok_or(io::ErrorKind::NotFound);
        Ok(Self {
            path: path.into(),
            store: store.doing("open", path)?,
            leftovers: Leftovers::of(path),
            guard,
            lock,
            shared_sync,
        })
    }

    /// The group that new files get.
    pub fn group(&self) -> u32 {
        match self.lock.directory.metadata() {
            Ok(store) if store.mode() & libc::S_ISGID != 0 => store.gid(),
            _ => rustix::process::getegid().as_raw(),
        }
    }

    /// The staging directory, with whatever an earlier run left in it.
    pub fn staging(&self, directory_mode: u32) -> Result<Staging, WriteError> {
        Staging::open(
            self.leftovers.take_back()?,
            directory_mode,
            self.shared_sync.clone(),
        )
    }

    /// The staging directory that was sealed with `meta` before this lock was taken. Whoever else
    /// uses staging starts by removing the meta file.
    pub fn sealed_staging(&self, meta: &Meta) -> Result<Sealed, WriteError> {
        let staging = self.leftovers.take_back()?;
        if !fs::read(staging.join(META_FILE)).is_ok_and(|staged| staged == meta.framed) {
            return Err(WriteError::Locked(self.path.clone()));
        }
        Ok(Sealed(staging))
    }

    /// Fails unless the store, and the node's files beside it, may still be changed.
    pub fn check_guard(&self) -> Result<(), WriteError> {
        self.guard.check(&self.path)
    }

    /// Gives staging a snapshot's name, replacing nothing.
    pub fn publish(&self, staging: Sealed, directory: &DirName) -> Result<(), WriteError> {
        self.check_guard()?;
        let target = self.path.join(directory);
        match rustix::fs::renameat_with(CWD, &staging.0, CWD, &target, RenameFlags::NOREPLACE) {
            // Without the flag, a rename still replaces only an empty directory.
            Err(Errno::INVAL | Errno::NOSYS) => rustix::fs::rename(&staging.0, &target),
            renamed => renamed,
        }
        .doing("publish", &target)?;
        self.sync()
    }

    /// Puts staging in the place of a damaged snapshot. No file of that is written to, since older
    /// snapshots may share it. It moves to `aside`, or else to the trash.
    pub fn replace(
        &self,
        staging: Sealed,
        directory: &DirName,
        aside: Option<&Path>,
    ) -> Result<(), WriteError> {
        self.check_guard()?;
        let target = self.path.join(directory);
        if let Some(aside) = aside {
            // After a kill between these two, the next run publishes staging. After one in an
            // exchange, it would take what is to be kept for staging.
            fs::rename(&target, aside).doing("move", &target)?;
            return self.publish(staging, directory);
        }
        match rustix::fs::renameat_with(CWD, &staging.0, CWD, &target, RenameFlags::EXCHANGE) {
            // NFS cannot exchange.
            Err(Errno::INVAL | Errno::NOSYS) => {
                self.discard(directory)?;
                return self.publish(staging, directory);
            }
            exchanged => exchanged.doing("replace", &target)?,
        }
        // If the exchange were lost and the deletion were not, the snapshot would be gone.
        self.sync()?;
        fs::rename(&staging.0, self.leftovers.new_trash()).doing("delete", &staging.0)
    }

    /// Gives a published snapshot the record that it lacks, or a new one.
    pub fn record(&self, snapshot: &Summary, record: &Record) -> Result<(), WriteError> {
        let path = self.path.join(&snapshot.directory).join(RECORD_FILE);
        let modes = snapshot.stats.iter().map(|stat| stat.mode);
        let new = Replacement::begin(&path, record_mode(snapshot.meta_stat.mode, modes))?;
        new.finish(|file| record.write(file, &snapshot.meta))
    }

    /// Moves a snapshot to the trash, so that no `snapshot_*` is ever half deleted.
    pub fn discard(&self, directory: &DirName) -> Result<(), WriteError> {
        self.check_guard()?;
        let path = self.path.join(directory);
        fs::rename(&path, self.leftovers.new_trash()).doing("delete", &path)?;
        self.sync()
    }

    fn sync(&self) -> Result<(), WriteError> {
        match &self.shared_sync {
            Some(shared) => shared.sync(),
            None => sync_directory(&self.lock.directory),
        }
        .doing("sync", &self.path)
    }
}

/// The store at `path`, if that directory exists.
pub fn existing_store(path: &Path) -> Result<Option<Store>, WriteError> {
    if path.join(META_FILE).exists() {
        return Err(WriteError::NotAStore(path.into()));
    }
    match Root::new(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        root => {
            let store = root.doing("open", path)?.store(&StoreName::root())?;
            // With no meta file it is a store, even if it is named like a snapshot.
            Ok(Some(Store {
                alone: None,
                path: std::path::absolute(path).doing("resolve", path)?,
                ..store
            }))
        }
    }
}

/// Like `create_dir_all`, but a power cut cannot take a published snapshot's parents away.
pub(super) fn create_durably(path: &Path) -> Result<(), WriteError> {
    sync_each(&create(path)?)
}

/// Like `create_dir_all`. Returns the directories that have got a new entry.
fn create(path: &Path) -> Result<Vec<&Path>, WriteError> {
    let Some(parent) = path.parent().filter(|_| !path.exists()) else {
        return Ok(Vec::new());
    };
    let mut parents = create(parent)?;
    match fs::create_dir(path) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
        made => made.doing("create", path)?,
    }
    parents.push(parent);
    Ok(parents)
}

fn sync_each(directories: &[&Path]) -> Result<(), WriteError> {
    directories.iter().try_for_each(|path| {
        let synced = File::open(path).and_then(|directory| sync_directory(&directory));
        synced.doing("sync", path)
    })
}
