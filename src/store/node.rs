//! What can be told about the Raft node that a store belongs to.
//!
//! A node keeps its log and its `raft_meta` file beside the store, in directories that the
//! application names. A log shows that there is a node, and so does a vote. A `raft_meta` with
//! neither is what `restore` or a seed has written. Only its log can show whether a node runs, and
//! not every log does.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read},
    os::fd::AsRawFd,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Mode, OFlags},
    process::{Flock, FlockType, fcntl_getlk},
};

use crate::{
    disk::filesystem,
    format::{RAFT_META, RaftMeta, StoreName},
};

/// A real one has under a hundred bytes.
const MAX_RAFT_META_BYTES: u64 = 4096;
/// What JRaft's examples, Seata, Nacos, RheaKV and Typesense call the directories. One of these
/// that cannot be read may hide a node; any other is more likely a stranger's.
const USUAL_NAMES: [&str; 4] = ["log", "raft_meta", "meta", "meta-data"];
/// A directory with more entries than this is not one group's. Reading all of it for each store
/// in it would be quadratic.
const MAX_ENTRIES: usize = 64;
/// RocksDB and Berkeley DB hold a POSIX lock on these while they are open.
const LOCK_FILES: [&str; 2] = ["LOCK", "je.lck"];
/// braft writes this when it first starts.
const BRAFT_LOG_META: &str = "log_meta";
/// Besides the above: RocksDB's, Berkeley DB's and JRaft's Logit storage's.
const OTHER_LOG_MARKERS: [&str; 3] = ["CURRENT", "00000000.jdb", "LogitStorage"];
/// Logit's segments lie in `log/LogitStorage/localLog/LogSegment/`.
const LOG_DEPTH: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeState {
    Running,
    Stopped,
    /// Nothing on disk tells, for this reason.
    Unknown(&'static str),
}

/// A place where a node may be, and we cannot look.
#[derive(Debug, thiserror::Error)]
#[error(
        "cannot look for a node in {}: {}. Run as the user who owns it or, if it is no Raft \
         node's, give a DEST that is not beside it",
        .0.display(), .1
    )]
pub struct HiddenNode(PathBuf, io::Error);

/// A node's traces on disk.
#[derive(Debug, Default)]
pub struct Node {
    /// The directories that hold a log storage or, beside a `raft_meta`, are named like one.
    logs: BTreeSet<PathBuf>,
    /// The directories that hold a `raft_meta`.
    metas: BTreeSet<PathBuf>,
}

impl Node {
    pub fn beside(store: &Path) -> Result<Option<Self>, HiddenNode> {
        let mut found = None::<Self>;
        for group in Self::groups_of(store) {
            if let Some(node) = Self::within(&group)? {
                let all = found.get_or_insert_default();
                all.logs.extend(node.logs);
                all.metas.extend(node.metas);
            }
        }
        Ok(found)
    }

    /// Whether one is seen. A directory that cannot be read shows none, so no guard may rely on this.
    pub fn is_seen_beside(store: &Path) -> bool {
        matches!(Self::beside(store), Ok(Some(_)))
    }

    /// The one directory beside the store that holds a `raft_meta`, from the store's parent.
    pub fn raft_meta_beside(store: &Path) -> Option<StoreName> {
        let mut names = BTreeSet::new();
        for group in Self::groups_of(store) {
            for meta in Self::traces_in(&group).ok()?.metas {
                names.insert(meta.strip_prefix(&group).ok()?.to_str()?.parse().ok()?);
            }
        }
        names.pop_first().filter(|_| names.is_empty())
    }

    /// The store's parent, both as its path is spelt and where its symlinks lead.
    fn groups_of(store: &Path) -> BTreeSet<PathBuf> {
        // In a directory that was entered through a symlink, only the shell knows the way in.
        let as_typed = std::env::var_os("PWD").map(|typed| Path::new(&typed).join(store));
        let (absolute, real) = (std::path::absolute(store).ok(), store.canonicalize().ok());
        let leads_there = |it: &PathBuf| real.is_some() && it.canonicalize().ok() == real;
        let as_typed = as_typed.filter(|it| Some(it) != absolute.as_ref() && leads_there(it));
        let spellings = [absolute, as_typed, real];
        let stores = spellings.into_iter().flatten();
        // The parent of `a/..` is not `a`.
        let stores = stores.filter(|store| store.file_name().is_some());
        stores
            .filter_map(|store| store.parent().map(PathBuf::from))
            .collect()
    }

    /// Looks in a directory that may be one group's.
    pub fn within(group: &Path) -> Result<Option<Self>, HiddenNode> {
        let mut node = Self::traces_in(group)?;
        let log = group.join("log");
        // Any database may have a `wal/LOCK`.
        if node.metas.is_empty() && !node.logs.contains(&log) {
            return Ok(None);
        }
        let has_log = node.has_log() || fs::read_dir(&log).is_ok_and(|mut it| it.next().is_some());
        let has_no_vote =
            |meta: &PathBuf| read_raft_meta(&meta.join(RAFT_META)).is_ok_and(|it| !it.has_vote());
        if !has_log && node.metas.iter().all(has_no_vote) {
            return Ok(None);
        }
        node.logs.extend(Some(log).filter(|log| log.is_dir()));
        Ok(Some(node))
    }

    fn traces_in(group: &Path) -> Result<Self, HiddenNode> {
        let mut node = Self::default();
        let names = Self::names_in(group);
        if names.contains(RAFT_META) && group.join(RAFT_META).is_file() {
            node.metas.insert(group.into());
        }
        for name in names {
            let directory = group.join(&name);
            let is_usual = USUAL_NAMES.contains(&name.as_str());
            if is_usual && directory.is_symlink() {
                // It may lead to a disk that is not mounted here.
                directory.metadata().map_err(hidden(&directory))?;
            }
            let has_raft_meta = match look(&directory, RAFT_META) {
                Ok(found) => found.is_some_and(|it| it.is_file()),
                Err(error) if is_usual => return Err(error),
                Err(_) => continue,
            };
            // One with a log of its own is a neighbouring group, not our meta's directory.
            if has_raft_meta && !directory.join("log").exists() {
                node.metas.insert(directory.clone());
            }
            if is_named_like_a_log(&name) && holds_known_log(&directory)? {
                node.logs.insert(directory);
            }
        }
        Ok(node)
    }

    /// Its entries or, if they cannot all be read, some of them and the usual ones.
    fn names_in(group: &Path) -> BTreeSet<String> {
        let entries: Vec<_> = match fs::read_dir(group) {
            Ok(entries) => entries.take(MAX_ENTRIES).collect(),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(cause) => vec![Err(cause)],
        };
        let name = |entry: &fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        let mut names: BTreeSet<_> = entries.iter().flatten().map(name).collect();
        if entries.len() == MAX_ENTRIES || entries.iter().any(Result::is_err) {
            names.extend(USUAL_NAMES.map(String::from));
        }
        names
    }

    /// Whether a directory of this name is likely a node's log, or its meta's.
    pub(super) fn may_own(name: &str) -> bool {
        USUAL_NAMES.contains(&name) || is_named_like_a_log(name)
    }

    pub(super) fn has_log(&self) -> bool {
        !self.logs.is_empty()
    }

    /// The directories that the node itself has made.
    pub fn directories(&self) -> impl Iterator<Item = &PathBuf> {
        self.logs.iter().chain(&self.metas)
    }

    pub fn state(&self) -> Result<NodeState, HiddenNode> {
        let mut state = NodeState::Unknown("its log is not beside the store");
        for log in &self.logs {
            match state_of_log(log)? {
                NodeState::Running => return Ok(NodeState::Running),
                found if state != NodeState::Stopped => state = found,
                _ => {}
            }
        }
        Ok(state)
    }
}

pub(super) fn read_raft_meta(path: &Path) -> io::Result<RaftMeta> {
    let mut framed = Vec::new();
    let file = open(path)?;
    file.take(MAX_RAFT_META_BYTES).read_to_end(&mut framed)?;
    RaftMeta::parse(framed.into()).ok_or_else(|| io::Error::other("it holds no term and vote"))
}

/// `log`, `raft_log` or `raft-logs`, but not `catalog`, which may be any RocksDB.
fn is_named_like_a_log(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(['_', '-', '.']);
    words.any(|word| matches!(word, "log" | "logs" | "raftlog" | "wal"))
}

fn holds_known_log(log: &Path) -> Result<bool, HiddenNode> {
    let markers = LOCK_FILES.iter().chain(&OTHER_LOG_MARKERS);
    for marker in markers.chain([&BRAFT_LOG_META]) {
        if look(log, marker)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn look(directory: &Path, name: &str) -> Result<Option<fs::Metadata>, HiddenNode> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match directory.join(name).metadata() {
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Ok(None),
        found => found.map(Some).map_err(hidden(directory)),
    }
}

fn hidden(directory: &Path) -> impl Fn(io::Error) -> HiddenNode {
    move |cause| HiddenNode(directory.into(), cause)
}

fn state_of_log(log: &Path) -> Result<NodeState, HiddenNode> {
    for name in LOCK_FILES {
        if look(log, name)?.is_some() {
            let path = log.join(name);
            let locked = is_locked(&path).map_err(hidden(&path))?;
            return Ok(if locked {
                NodeState::Running
            } else {
                NodeState::Stopped
            });
        }
    }
    // A storage that takes no lock keeps its segments open. braft closes its meta file, so that
    // one proves nothing, unless it is so broken that braft could not have started.
    let mut segments = Vec::new();
    list_files(log, LOG_DEPTH, &mut segments)?;
    segments.retain(|path| {
        !path.ends_with(BRAFT_LOG_META) || path.metadata().is_ok_and(|it| it.len() == 0)
    });
    if segments.is_empty() {
        return Ok(NodeState::Unknown(
            "its log has no segment, as while it waits to be added or after an install",
        ));
    }
    let mut state = NodeState::Stopped;
    for segment in segments {
        match is_open_for_writing(&segment) {
            Ok(true) => return Ok(NodeState::Running),
            Ok(false) => {}
            Err(_) => state = NodeState::Unknown("its log is another user's, or on a network"),
        }
    }
    Ok(state)
}

fn list_files(directory: &Path, depth: usize, into: &mut Vec<PathBuf>) -> Result<(), HiddenNode> {
    for entry in fs::read_dir(directory).map_err(hidden(directory))? {
        let entry = entry.map_err(hidden(directory))?;
        let kind = entry.file_type().map_err(hidden(directory))?;
        if kind.is_file() {
            into.push(entry.path());
        } else if kind.is_dir() && depth > 1 {
            list_files(&entry.path(), depth - 1, into)?;
        }
    }
    Ok(())
}

fn open(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// `flock` would not see a POSIX lock.
fn is_locked(path: &Path) -> io::Result<bool> {
    Ok(fcntl_getlk(open(path)?, &Flock::from(FlockType::WriteLock))?.is_some())
}

/// The kernel grants a read lease only on a file that nobody has open or mapped for writing. Unlike
/// a search of `/proc`, that sees into other containers. It needs the file's owner, or root.
#[allow(unsafe_code, reason = "rustix lacks leases")]
fn is_open_for_writing(path: &Path) -> io::Result<bool> {
    const F_SETSIG: libc::c_int = 10;
    let file = open(path)?;
    // A network filesystem refuses leases whoever has the file open.
    if filesystem::is_remote(&file) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    // A node that opens the file before we close it breaks the lease. The default signal for
    // that would kill us, and SIGURG is ignored.
    // SAFETY: neither call takes a pointer, and the descriptor outlives both.
    let leased = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) == 0
    };
    if leased {
        return Ok(false);
    }
    match io::Error::last_os_error() {
        refusal if refusal.kind() == io::ErrorKind::WouldBlock => Ok(true),
        cause => Err(cause),
    }
}
