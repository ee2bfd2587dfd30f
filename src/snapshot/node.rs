//! What can be told about the Raft node that a store belongs to. Applications keep its log in
//! `log/`, beside the store.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use rustix::process::{Flock, FlockType, fcntl_getlk};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Node {
    /// There is no log, so no node has started here.
    Absent,
    Stopped,
    Running,
}

impl Node {
    /// Looks beside the store both as its path is spelt and where its symlinks lead.
    pub fn of(store: &Path) -> Self {
        let spellings = [std::path::absolute(store), store.canonicalize()];
        let logs = spellings
            .into_iter()
            .flatten()
            .map(|store| store.with_file_name("log"));
        logs.map(|log| Self::with_log(&log))
            .max()
            .unwrap_or(Self::Absent)
    }

    /// JRaft's log is a RocksDB; braft's has a meta file.
    pub(super) fn with_log(log: &Path) -> Self {
        let has = |marker: &str| log.join(marker).exists();
        if is_locked(log) || (has("log_meta") && is_open(log)) {
            Self::Running
        } else if has("CURRENT") || has("LOCK") || has("log_meta") {
            Self::Stopped
        } else {
            Self::Absent
        }
    }
}

/// RocksDB holds a POSIX lock, which `flock` does not see.
fn is_locked(log: &Path) -> bool {
    let held = |lock| fcntl_getlk(lock, &Flock::from(FlockType::WriteLock));
    File::open(log.join("LOCK")).is_ok_and(|lock| matches!(held(lock), Ok(Some(_))))
}

/// braft takes no lock, but keeps its segments open. Only this PID namespace can be seen.
fn is_open(log: &Path) -> bool {
    let entries = |directory: PathBuf| fs::read_dir(directory).into_iter().flatten().flatten();
    let Ok(log) = log.canonicalize() else {
        return false;
    };
    entries("/proc".into())
        .flat_map(|process| entries(process.path().join("fd")))
        .filter_map(|descriptor| fs::read_link(descriptor.path()).ok())
        .any(|target| target.parent() == Some(&log))
}
