//! Stores on disk, written and replaced in the order a Raft node does it.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::data::read_tree;
use super::meta::{self, Framing, delimited};

pub const META: &str = "__raft_snapshot_meta";

/// A temporary directory that reads as its path.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::with_prefix("snapgate-test-").unwrap())
    }

    /// Writes a file, with its parents, and returns its path.
    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        put(&path, bytes.as_ref());
        path
    }
}

impl Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.0.path()
    }
}

/// A snapshot to be written.
#[derive(Clone)]
pub struct Snapshot {
    pub index: u64,
    pub term: u64,
    pub peers: Vec<String>,
    /// Encoded fields of the `SnapshotMeta` that follow the peers.
    pub more_fields: Vec<u8>,
    framing: Framing,
    listed: Vec<Vec<u8>>,
    contents: Vec<(String, Vec<u8>)>,
}

impl Snapshot {
    pub fn new(index: u64) -> Self {
        Self {
            index,
            term: 1,
            peers: vec!["127.0.0.1:8081".into(), "127.0.0.1:8082".into()],
            more_fields: Vec::new(),
            framing: Framing::Jraft,
            listed: Vec::new(),
            contents: Vec::new(),
        }
    }

    /// The commonest shape: one file, `data`.
    pub fn of_data(index: u64, bytes: impl AsRef<[u8]>) -> Self {
        Self::new(index).file("data", bytes)
    }

    pub fn at(self, index: u64) -> Self {
        Self { index, ..self }
    }

    pub fn with_peers(mut self, peers: &[&str]) -> Self {
        self.peers = peers.iter().map(|&peer| peer.into()).collect();
        self
    }

    pub fn framed(mut self, framing: Framing) -> Self {
        self.framing = framing;
        self
    }

    pub fn file(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.listing(name).unlisted(name, bytes)
    }

    /// Names a file in the meta without writing it.
    pub fn listing(self, name: &str) -> Self {
        self.listing_with(name, &delimited(2, b""))
    }

    /// The same, with the encoded fields that follow the name in the file's entry.
    pub fn listing_with(mut self, name: &str, fields: &[u8]) -> Self {
        self.listed
            .push([&delimited(1, name.as_bytes()), fields].concat());
        self
    }

    /// Writes a file without naming it in the meta.
    pub fn unlisted(mut self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.contents.push((name.into(), bytes.as_ref().into()));
        self
    }

    /// The meta without its framing.
    pub fn message(&self) -> Vec<u8> {
        meta::message(
            self.index,
            self.term,
            &self.peers,
            &self.more_fields,
            &self.listed,
        )
    }

    pub fn meta_file(&self) -> Vec<u8> {
        self.framing.frame(&self.message())
    }

    /// Writes `temp`, removes any directory of the same index, and renames. Returns the directory.
    pub fn publish(&self, store: &Path) -> PathBuf {
        let temp = store.join("temp");
        for (name, bytes) in &self.contents {
            put(&temp.join(name), bytes);
        }
        put(&temp.join(META), &self.meta_file());
        let directory = store.join(self.framing.directory(self.index));
        if directory.exists() {
            fs::remove_dir_all(&directory).unwrap();
        }
        fs::rename(temp, &directory).unwrap();
        directory
    }

    /// Copies a directory, such as a fixture that a test must not change.
    pub fn copy(from: &Path, to: &Path) {
        for (name, bytes) in read_tree(from) {
            put(&to.join(name), &bytes);
        }
    }
}

/// Publishes `next`, then deletes the store's other snapshots file by file.
pub fn rotate(store: &Path, next: &Snapshot) {
    let newest = next.publish(store);
    for entry in store.read_dir().unwrap().map(Result::unwrap) {
        if entry.path() != newest && entry.file_name().to_string_lossy().starts_with("snapshot_") {
            fs::remove_dir_all(entry.path()).unwrap();
        }
    }
}

fn put(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}
