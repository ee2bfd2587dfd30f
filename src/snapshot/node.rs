//! What can be told about the Raft node that a store belongs to. Applications keep its log in
//! `log/`, beside the store.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use rustix::process::{Flock, FlockType, fcntl_getlk};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Node {
    /// There is no log, so no node has started here.
    Absent,
    Stopped,
    Running,
}

impl Node {
    pub fn of(store: &Path) -> Self {
        let logs = beside(store, "log");
        // JRaft's log is a RocksDB; braft's has a meta file.
        let has = |log: &Path, marker: &str| log.join(marker).exists();
        let is_log = |log: &Path| ["CURRENT", "LOCK", "log_meta"].iter().any(|m| has(log, m));
        match logs.iter().find(|log| is_log(log)) {
            None => Self::Absent,
            Some(log) if is_locked(log) || (has(log, "log_meta") && is_open(log)) => Self::Running,
            Some(_) => Self::Stopped,
        }
    }
}

/// A sibling of the store, both as the path is spelt and where its symlinks lead.
fn beside(store: &Path, name: &str) -> Vec<PathBuf> {
    let spellings = [std::path::absolute(store), store.canonicalize()]
        .into_iter()
        .flatten();
    spellings.map(|store| store.with_file_name(name)).collect()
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
