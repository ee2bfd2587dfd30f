//! One `syncfs` for all the stores that are waiting for a sync, as a database commits a group.
//!
//! A small store needs eight syncs of its own, and each waits for the disk. With this it waits twice,
//! in company: before its rename, and after it.

use std::{fs::File, io, os::unix::fs::MetadataExt, path::Path};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::io::Errno;

use crate::disk::filesystem::can_trust_syncfs;

#[derive(Debug)]
pub struct SharedSync {
    /// Open since before the first write, so that `syncfs` reports every failed one.
    handle: File,
    device: u64,
    state: Mutex<State>,
    has_ended: Condvar,
}

#[derive(Debug, Default)]
struct State {
    /// How many syncs have begun, and how many have ended. One runs at a time.
    begun: u64,
    ended: u64,
    /// It is reported once and names no file, so it fails every later sync too.
    failure: Option<Errno>,
}

impl SharedSync {
    /// For the filesystem of `directory`, if `syncfs` keeps its promise there.
    pub fn of(directory: &Path) -> Option<Self> {
        let handle = File::open(directory)
            .ok()
            .filter(|it| can_trust_syncfs(it))?;
        Some(Self {
            device: handle.metadata().ok()?.dev(),
            handle,
            state: Mutex::default(),
            has_ended: Condvar::new(),
        })
    }

    pub(super) fn covers(&self, directory: &Path) -> bool {
        directory.metadata().is_ok_and(|it| it.dev() == self.device)
    }

    /// Returns once all that was written before the call is durable.
    pub(super) fn sync(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        // One that is under way may have passed our files already.
        let wanted = state.begun + 1;
        while state.ended < wanted {
            if state.begun > state.ended {
                self.has_ended.wait(&mut state);
                continue;
            }
            state.begun += 1;
            let synced = MutexGuard::unlocked(&mut state, || rustix::fs::syncfs(&self.handle));
            state.failure = state.failure.or(synced.err());
            state.ended += 1;
            self.has_ended.notify_all();
        }
        state.failure.map_or(Ok(()), |errno| Err(errno.into()))
    }
}
