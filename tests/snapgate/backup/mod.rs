//! Backups: their records, their upkeep by `fetch`, and restoring them.

mod fixtures;
mod interrupted;
mod inventory;
mod mending;
mod record;
mod restore;
mod retention;
mod serving;
mod terms;
mod ticket;

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::harness::*;

/// A node's data directory with its gateway, and a backup of it.
struct Site {
    gateway: Gateway,
    source: Scratch,
    _above: Scratch,
    /// It does not exist at first.
    backup: PathBuf,
}

impl Site {
    /// Each group has a store `GROUP/snapshot` with a `snapshot_4`, and Nacos's `meta-data`.
    fn of(groups: &[&str]) -> Self {
        let (source, above) = (Scratch::new(), Scratch::new());
        let site = Self {
            gateway: Gateway::serve(&source, &[]),
            backup: above.join("backup"),
            _above: above,
            source,
        };
        for group in groups {
            site.take(group, &state(4), HOUR_0);
        }
        site
    }

    /// The same, backed up once.
    fn backed_up(groups: &[&str]) -> Self {
        let site = Self::of(groups);
        site.fetch(&[]).stores(0);
        site
    }

    /// Has the group's node take `snapshot` at the time `taken`, and delete its others.
    fn take(&self, group: &str, snapshot: &Snapshot, taken: &str) {
        self.source
            .put(&format!("{group}/meta-data/raft_meta"), "voted");
        let store = self.source.join(group).join("snapshot");
        rotate(&store, snapshot);
        let meta = File::open(store.join(&entries(&store)[0]).join(META)).unwrap();
        meta.set_modified(humantime::parse_rfc3339(taken).unwrap())
            .unwrap();
    }

    #[track_caller]
    fn fetch(&self, flags: &[&str]) -> Fetched {
        fetch(&self.gateway.url, &self.backup, flags)
    }

    fn store(&self, group: &str) -> PathBuf {
        self.backup.join(group).join("snapshot")
    }

    /// A file of the backup's `a/snapshot/snapshot_4`.
    fn file(&self, name: &str) -> PathBuf {
        self.store("a").join("snapshot_4").join(name)
    }

    /// Backs up `a/snapshot/snapshot_5`, and returns its `db/table`, a hard link to `snapshot_4`'s.
    fn share_a_file(&self) -> PathBuf {
        self.take("a", &state(5), HOUR_1);
        self.fetch(&[]).installed();
        let newer = self.store("a").join("snapshot_5/db/table");
        fs::remove_file(&newer).unwrap();
        fs::hard_link(self.file("db/table"), &newer).unwrap();
        newer
    }

    /// The indexes that the backup has of a group.
    fn held(&self, group: &str) -> Vec<u64> {
        let index = |name: &String| name.strip_prefix("snapshot_").unwrap().parse().unwrap();
        let mut held = Vec::from_iter(entries(&self.store(group)).iter().map(index));
        held.sort_unstable();
        held
    }
}

/// Does something to a file.
type Damage = fn(&Path);

const HOUR_0: &str = "2024-05-06T00:00:00Z";
const HOUR_1: &str = "2024-05-06T01:00:00Z";
const HOUR_2: &str = "2024-05-06T02:00:00Z";

/// Its `db/table` has several spans, and is the same at every index.
fn state(index: u64) -> Snapshot {
    Snapshot::of_data(index, format!("state {index}")).file("db/table", seeded(1, 700 * KIB))
}

/// A snapshot's record, without the identities of the source's files.
fn record_of_contents(path: &Path) -> Value {
    let mut record = read_record(path);
    forget_identities(&mut record["files"]);
    record
}

fn in_term(term: u64, mut snapshot: Snapshot) -> Snapshot {
    snapshot.term = term;
    snapshot
}

fn verify(path: &Path, flags: &[&str]) -> Finished {
    run(snapgate(&["verify", "--json"]).arg(path).args(flags))
}

/// Asserts that `verify` fails for one reason, with `code`, and returns that reason.
#[track_caller]
fn assert_unsound(path: &Path, code: &str) -> String {
    let verified = verify(path, &[]);
    assert_eq!(verified.code, Some(1), "{verified:#?}");
    let json = verified.json();
    let findings = json["snapshots"].as_array().into_iter().flatten();
    let failures = Vec::from_iter(
        findings
            .chain([&json["error"]])
            .filter(|it| it["code"].is_string()),
    );
    assert_eq!(
        Vec::from_iter(failures.iter().map(|it| &it["code"])),
        [code],
        "{json:#}"
    );
    verified.stderr
}

/// Rots one bit in place: the file keeps its inode, its size and its mtime.
fn flip(path: &Path, at: u64) {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let (modified, mut byte) = (file.metadata().unwrap().modified().unwrap(), [0]);
    file.read_exact_at(&mut byte, at).unwrap();
    file.write_all_at(&[byte[0] ^ 1], at).unwrap();
    file.set_modified(modified).unwrap();
}

fn cut(path: &Path, length: u64) {
    File::options()
        .write(true)
        .open(path)
        .unwrap()
        .set_len(length)
        .unwrap();
}

fn read_record(path: &Path) -> Value {
    serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap()["record"].take()
}

fn make_later_version(path: &Path) {
    let text = fs::read_to_string(path).unwrap();
    fs::write(path, text.replacen("\"version\": 1", "\"version\": 2", 1)).unwrap();
}

/// A time after all that has happened, and before all that will.
fn mark_time() -> String {
    let tick = || {
        let now = SystemTime::now();
        wait_until("the clock moves", || {
            now.elapsed().unwrap() > Duration::from_millis(2)
        });
        now
    };
    tick();
    humantime::format_rfc3339_millis(tick()).to_string()
}

/// Each entry's `store`, and its `field`.
fn by_store(entries: &[Value], field: &str) -> Vec<String> {
    let text = |it: &Value| it.as_str().unwrap().to_owned();
    Vec::from_iter(
        entries
            .iter()
            .map(|it| format!("{} {}", text(&it["store"]), text(&it[field]))),
    )
}

/// The stores that a plan restores, each with its snapshot.
#[track_caller]
fn planned(backup: &Path, flags: &[&str]) -> Vec<String> {
    let plan = plan(backup, flags).succeeded().json();
    by_store(plan["stores"].as_array().unwrap(), "directory")
}
