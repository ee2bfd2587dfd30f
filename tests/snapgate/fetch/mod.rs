//! `snapgate fetch` over a sound network and, in `network`, over one that misbehaves.

mod bad_input;
mod bundles;
mod copying;
mod flags;
mod follow;
mod groups;
mod holes;
mod identity;
mod incremental;
mod network;
mod nodes;
mod ports;
mod priority;
mod progress;
mod refusals;
mod resume;
mod seeding;
mod shifted;
mod trees;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::*;

/// A store with its gateway, and a replica that is laid out as a node's data directory.
struct Pair {
    gateway: Gateway,
    source: Scratch,
    node: Scratch,
    /// The replica's store. It does not exist at first.
    dest: PathBuf,
}

impl Pair {
    fn new(snapshot: &Snapshot) -> Self {
        let (source, gateway) = Gateway::with(snapshot, &[]);
        let node = Scratch::new();
        let dest = node.join("snapshot");
        Self {
            gateway,
            source,
            node,
            dest,
        }
    }

    /// A replica that has `old`, and a source that has `new`.
    fn upgrading(old: &Snapshot, new: &Snapshot) -> Self {
        let pair = Self::new(new);
        old.publish(&pair.dest);
        pair
    }

    #[track_caller]
    fn fetch(&self, flags: &[&str]) -> Fetched {
        fetch(&self.gateway.url, &self.dest, flags)
    }

    /// Installs through a proxy, so that the counts are not only fetch's word.
    #[track_caller]
    fn install_counted(&self) -> Installed {
        let (installed, proxy) = self.install_through(|_| ());
        installed.assert_agrees_with(&proxy);
        installed
    }

    /// Installs through a proxy that has first been given to `prepare`.
    #[track_caller]
    fn install_through(&self, prepare: impl FnOnce(&Proxy)) -> (Installed, Proxy) {
        let proxy = Proxy::to(&self.gateway.url);
        prepare(&proxy);
        (fetch(&proxy.url, &self.dest, &[]).installed(), proxy)
    }

    fn spawn(&self, flags: &[&str]) -> Process {
        Fetch::new(&[&self.gateway.url], &self.dest, flags).spawn()
    }

    /// Asserts that the replica has the source's snapshot, the `older` ones, and nothing else.
    #[track_caller]
    fn assert_copied(&self, index: u64, older: &[u64]) {
        let directory = |index: &u64| Framing::Jraft.directory(*index);
        let name = directory(&index);
        assert_same_tree(&self.dest.join(&name), &self.source.join(&name));
        let mut names: Vec<String> = older.iter().map(directory).chain([name]).collect();
        names.sort();
        assert_eq!(entries(&self.dest), names);
        let beside = entries(&self.node);
        assert!(
            !beside.iter().any(|name| name.starts_with('.')),
            "{beside:?}"
        );
    }

    /// Every file of the replica but the inventory, in which even a refusal may spare a snapshot.
    fn snapshot_files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = read_tree(&self.dest);
        files.remove(Path::new(INVENTORY));
        files
    }

    /// Asserts that a fetch fails with `mention` and changes no file of the replica.
    #[track_caller]
    fn assert_refused(&self, flags: &[&str], mention: &str) {
        let before = (entries(&self.dest), self.snapshot_files());
        let fetched = self.fetch(flags);
        let reason = fetched.only("failed")["reason"].to_string();
        assert!(reason.contains(mention), "no {mention:?} in {reason}");
        assert_eq!(entries(&self.dest), before.0);
        assert!(self.snapshot_files() == before.1, "a file changed");
    }

    /// Starts a fetch of a [`large`] snapshot, and stalls it once a part is on disk.
    fn stall_midway(&self) -> Process {
        self.stall_midway_with(&[])
    }

    fn stall_midway_with(&self, flags: &[&str]) -> Process {
        self.gateway.set_throttle(Some(4 * MIB));
        let mut process = self.spawn(flags);
        wait_until("a part of the snapshot has arrived", || {
            assert_eq!(process.exit_status(), None, "the fetch ended");
            written_under(&self.dest.join(STAGING)) >= ARRIVED
        });
        self.gateway.set_throttle(Some(1));
        process
    }

    fn open_readers(&self) -> usize {
        let answer = self.gateway.get("/readers").expect(200).json();
        answer["readers"].as_array().unwrap().len()
    }
}

/// How much has arrived, at the least, when [`Pair::stall_midway`] returns.
const ARRIVED: usize = MIB;

fn large(index: u64) -> Snapshot {
    Snapshot::of_data(index, seeded(1, 12 * MIB))
}

/// Counts pages that hold data, since a file's length says nothing of how much has arrived.
fn written_under(path: &Path) -> usize {
    let bytes = fs::read(path).unwrap_or_default();
    let pages = bytes.chunks_exact(4 * KIB);
    let below = entries(path).into_iter().map(|name| path.join(name));
    pages.filter(|page| page[..8] != [0; 8]).count() * 4 * KIB
        + below.map(|path| written_under(&path)).sum::<usize>()
}

/// The URL of a port that refuses connections for as long as the socket is kept.
fn refusing_url() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}
