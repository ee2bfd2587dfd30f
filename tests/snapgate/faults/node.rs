//! A node that keeps taking snapshots. A snapshot's term decides every byte of it, so a copy can
//! be checked after its original is gone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use super::trial::Trial;
use crate::harness::*;

/// Names and sizes stay the same from term to term, so only the bytes can betray a mixture.
pub fn files(term: u64) -> [(&'static str, Vec<u8>); 4] {
    let mut partly_changed = seeded(0, 300 * KIB + 1);
    partly_changed[..KIB].copy_from_slice(&seeded(term, KIB));
    [
        ("data", partly_changed),
        ("db/changed", seeded(term + 1, 40 * KIB + 3)),
        ("db/unchanged", seeded(0, 20 * KIB)),
        ("term", format!("{term:020}").into()),
    ]
}

pub fn snapshot(index: u64, term: u64) -> Snapshot {
    let add = |snapshot: Snapshot, (name, bytes)| snapshot.file(name, bytes);
    let mut snapshot = files(term).into_iter().fold(Snapshot::new(index), add);
    snapshot.term = term;
    snapshot
}

pub fn term_of(reader: &Reader) -> u64 {
    reader.manifest["last_included_term"].as_u64().unwrap()
}

/// Asserts that every snapshot in `store` is, meta included, all of one that the node took.
#[track_caller]
pub fn assert_all_whole(store: &Path) {
    for name in entries(store).iter().filter(|name| *name != STAGING) {
        let index = name.strip_prefix("snapshot_").unwrap().parse().unwrap();
        let mut got = read_tree(&store.join(name));
        got.remove(Path::new(RECORD));
        let term = String::from_utf8_lossy(&got[Path::new("term")]);
        let term = term.parse().unwrap();
        let meta = (META, snapshot(index, term).meta_file());
        let want = files(term).into_iter().chain([meta]);
        let want = BTreeMap::from_iter(want.map(|(name, bytes)| (PathBuf::from(name), bytes)));
        assert!(got == want, "{name} is not the snapshot of term {term}");
    }
}

/// Runs `count` clients to their end, calling `take_snapshot` at short random intervals meanwhile.
pub fn while_snapshotting(
    trial: &Trial,
    mut take_snapshot: impl FnMut(),
    count: usize,
    client: impl Fn(usize) + Sync,
) {
    thread::scope(|scope| {
        let client = &client;
        let clients = Vec::from_iter((0..count).map(|number| scope.spawn(move || client(number))));
        while !clients.iter().all(|client| client.is_finished()) {
            take_snapshot();
            thread::sleep(Duration::from_millis(trial.below(60) as u64));
        }
    });
}
