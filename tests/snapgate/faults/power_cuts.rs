//! A power cut keeps only what was synced, so the order of fetch's system calls decides whether it
//! can leave a hollow snapshot.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

use super::transfer::{Transfer, many, mixed};
use super::trial::Trial;
use crate::harness::*;

/// Calls that change a file or a directory, given the flags that [`Traced::changes`] looks for.
const CHANGES: &str = "write,writev,pwrite64,pwritev,pwritev2,copy_file_range,ftruncate,fallocate,\
                       openat,?mkdir,mkdirat,linkat,?unlink,unlinkat";
const OTHERS: &str = "fsync,fdatasync,syncfs,fcntl,?rename,?renameat,renameat2";

/// One system call, and the lines of the trace on which it began and ended.
#[derive(Debug)]
struct Traced {
    text: String,
    began: usize,
    ended: usize,
}

impl Traced {
    fn name(&self) -> &str {
        self.text.split('(').next().unwrap()
    }

    fn changes(&self) -> bool {
        match self.name() {
            "openat" => self.text.contains("O_CREAT"),
            name => CHANGES.split([',', '?']).any(|change| change == name),
        }
    }

    fn syncs(&self, path: &Path) -> bool {
        let covers = match self.name() {
            "fsync" | "fdatasync" => self.text.contains(&format!("<{}>", path.display())),
            name => name == "syncfs",
        };
        covers && self.text.ends_with("= 0")
    }
}

/// Joins the halves of the calls that another thread's interrupted.
fn parse(trace: &str) -> Vec<Traced> {
    let (mut calls, mut unfinished) = (Vec::new(), HashMap::new());
    for (ended, line) in trace.lines().enumerate() {
        let (thread, text) = line.split_once(' ').unwrap();
        if let Some(head) = text.strip_suffix(" <unfinished ...>") {
            unfinished.insert(thread, (ended, head));
        } else {
            let (began, head) = unfinished.remove(thread).unwrap_or((ended, ""));
            let text = format!("{head}{text}").trim().to_owned();
            calls.push(Traced { text, began, ended });
        }
    }
    calls
}

fn can_trace() -> bool {
    machine_allows("strace -o /dev/null true")
}

fn traced_fetch(transfer: &Transfer, flags: &[&str]) -> (Fetched, Vec<Traced>) {
    let gateway = Gateway::serve(&transfer.source, &[]);
    traced(transfer.fetch(&gateway.url, &[]), flags)
}

fn traced(fetch: Fetch, flags: &[&str]) -> (Fetched, Vec<Traced>) {
    let scratch = Scratch::new();
    let trace = scratch.join("trace");
    let calls = format!("--trace={CHANGES},{OTHERS}");
    let strace = [
        "strace",
        "-fy",
        "-s0",
        &calls,
        "-o",
        trace.to_str().unwrap(),
    ];
    let fetched = Fetch(launched(&[&strace, flags].concat(), &fetch.0)).run();
    (fetched, parse(&fs::read_to_string(trace).unwrap()))
}

/// Asserts writes, then syncs, then the rename, then a sync of the store, and then the same for the
/// inventory. Returns the calls.
fn assert_durable(transfer: &Transfer) -> Vec<Traced> {
    let is_new = !transfer.dest.exists();
    let (fetched, calls) = traced_fetch(transfer, &[]);
    transfer.assert_done(&fetched);
    let store = transfer.dest.canonicalize().unwrap();
    let is_rename = |call: &&Traced| call.name().starts_with("rename");
    let renames = Vec::from_iter(calls.iter().filter(is_rename));
    let [rename, inventory] = renames[..] else {
        panic!("{renames:#?}")
    };
    let changes = Vec::from_iter(calls.iter().filter(|call| call.changes()));
    let in_place = format!("{}/", transfer.copy().display());
    assert!(!changes.iter().any(|call| call.text.contains(&in_place)));
    let staged = |call: &&&Traced| call.text.contains(STAGING) && !call.text.contains("= -1 ");
    let last_change = changes.iter().rfind(staged).unwrap();
    let assert_synced = |path: &Path, after: usize, before: usize| {
        let in_time = |call: &&Traced| after < call.began && call.ended < before;
        let synced = calls.iter().filter(in_time).any(|call| call.syncs(path));
        assert!(synced, "{path:?} is not synced in time: {calls:#?}");
    };

    for file in read_tree(&transfer.original).keys().chain([&RECORD.into()]) {
        let name = format!("{STAGING}/{}", file.display());
        let seen = changes.iter().any(|call| call.text.contains(&name));
        assert!(seen, "the trace does not show {name} being made");
        for path in store.join(STAGING).join(file).ancestors() {
            if path.starts_with(store.join(STAGING)) {
                assert_synced(path, last_change.ended, rename.began);
            }
        }
    }
    assert_synced(&store, rename.ended, inventory.began);
    assert_synced(
        &store.join(format!("{INVENTORY}.new")),
        rename.ended,
        inventory.began,
    );
    assert_synced(&store, inventory.ended, usize::MAX);
    if is_new {
        for parent in store.ancestors().skip(1).take(2) {
            assert_synced(parent, 0, usize::MAX);
        }
    }
    calls
}

#[test]
fn a_few_files_are_each_synced_before_the_rename() {
    if can_trace() {
        let snapshot = Snapshot::of_data(5, "x").file("a/b/c", seeded(1, MIB));
        let calls = assert_durable(&Transfer::of(&snapshot));
        // That would wait for the writes of everything else on the disk.
        assert!(!calls.iter().any(|call| call.name() == "syncfs"));
    }
}

#[test]
fn many_files_are_synced_together_before_the_rename() {
    if can_trace() {
        let calls = assert_durable(&Transfer::of(&many(5)));
        assert!(calls.iter().any(|call| call.name() == "syncfs"));
    }
}

#[test]
fn direct_writes_reused_blocks_and_links_are_synced_before_the_rename() {
    if can_trace() {
        let trial = Trial::new();
        for round in trial.rounds(2) {
            let transfer = Transfer::for_round(&trial, round);
            let calls = assert_durable(&transfer);
            let direct = calls
                .iter()
                .any(|call| call.name() == "fcntl" && call.text.contains("O_DIRECT"));
            let large = transfer.copy().join("db/large");
            let stat = statx(CWD, large, AtFlags::empty(), StatxFlags::DIOALIGN).unwrap();
            assert_eq!(direct, stat.stx_dio_offset_align > 0);
            trial.count(if direct { "direct" } else { "cached" });
        }
    }
}

#[test]
fn a_failed_write_sync_or_rename_publishes_nothing() {
    if can_trace() {
        let trial = Trial::new();
        for (call, snapshot) in [
            ("pwrite64", mixed(&trial, 5)),
            ("fsync", Snapshot::of_data(5, "new")),
            ("syncfs", many(5)),
            ("renameat2", Snapshot::of_data(5, "new")),
        ] {
            let transfer = Transfer::of(&snapshot).onto(&Snapshot::of_data(4, "old"));
            // Only once: the kernel too reports a lost write once, and a second sync would pass.
            let inject = format!("--inject={call}:error=EIO:when=1");
            let (fetched, _) = traced_fetch(&transfer, &[&inject]);
            trial.injected("calls failed", 1);

            fetched.failed("Input/output error");
            assert!(!transfer.is_published(), "{call}");
            if call.contains("sync") {
                assert!(
                    !transfer.dest.join(STAGING).exists(),
                    "unsynced bytes were kept"
                );
            }
            transfer.assert_sound();
            transfer.assert_recovers(&Gateway::serve(&transfer.source, &[]).url);
        }
    }
}

const SMALL_STORES: usize = 40;

fn fetch_small_stores(dest: &Path, flags: &[&str]) -> (Fetched, Vec<Traced>) {
    let source = Scratch::new();
    for number in 0..SMALL_STORES {
        Snapshot::of_data(4, "x").publish(&source.join(format!("g{number}/snapshot")));
    }
    let gateway = Gateway::serve(&source, &[]);
    traced(Fetch::new(&[&gateway.url], dest, &[]), flags)
}

#[test]
fn small_stores_share_syncs_that_begin_after_their_writes_and_after_their_renames() {
    if can_trace() {
        let (fetched, calls) = fetch_small_stores(&Scratch::new(), &[]);
        fetched.stores(0);
        let is_synced = |after, before| {
            let mut syncs = calls.iter().filter(|call| call.name() == "syncfs");
            syncs.any(|call| after < call.began && call.ended < before)
        };
        for number in 0..SMALL_STORES {
            let staging = format!("/g{number}/snapshot/{STAGING}");
            let own = || calls.iter().filter(|call| call.text.contains(&staging));
            let rename = own()
                .find(|call| call.name().starts_with("rename"))
                .unwrap();
            let written = own().rfind(|call| call.changes()).unwrap();
            assert!(is_synced(written.ended, rename.began), "{staging}");
            assert!(is_synced(rename.ended, usize::MAX), "{staging}");
            assert!(!own().any(|call| call.name() == "fsync"));
        }
    }
}

#[test]
fn a_shared_sync_that_fails_publishes_none_of_its_stores() {
    if can_trace() {
        let dest = Scratch::new();
        let (fetched, _) = fetch_small_stores(&dest, &["--inject=syncfs:error=EIO:when=1"]);
        fetched.failed("Input/output error");
        assert!(
            read_tree(&dest)
                .keys()
                .all(|name| name.ends_with(INVENTORY))
        );
    }
}
