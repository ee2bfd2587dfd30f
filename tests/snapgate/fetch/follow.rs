//! A standing backup, and what `--keep` may delete.

use std::fs;

use rustix::process::Signal;

use super::{Pair, large};
use crate::harness::*;

fn numbered(index: u64) -> Snapshot {
    Snapshot::of_data(index, format!("state {index}"))
}

#[track_caller]
fn wait_for_entries(pair: &Pair, names: &[&str]) {
    wait_until(&format!("the backup holds {names:?}"), || {
        entries(&pair.dest) == names
    });
}

#[test]
fn follow_copies_each_new_snapshot_and_keeps_the_newest() {
    let pair = Pair::new(&numbered(8));
    let mut process = pair.spawn(&["--follow", "20ms", "--keep", "2"]);
    wait_for_entries(&pair, &["snapshot_8"]);
    rotate(&pair.source, &numbered(9));
    wait_for_entries(&pair, &["snapshot_8", "snapshot_9"]);
    rotate(&pair.source, &numbered(10));
    wait_for_entries(&pair, &["snapshot_10", "snapshot_9"]);

    process.signal(Signal::TERM);

    process.finish().succeeded();
    pair.assert_copied(10, &[9]);
    assert_eq!(pair.open_readers(), 0);
}

#[test]
fn follow_outlasts_a_snapshot_with_no_files_and_keeps_its_last_good_one() {
    let pair = Pair::upgrading(&numbered(4), &Snapshot::new(5));
    let process = pair.spawn(&["--follow", "20ms", "--keep", "1"]);
    wait_until("the refusal is reported", || {
        (process.stdout() + &process.log()).contains("--allow-empty")
    });
    assert_eq!(entries(&pair.dest), ["snapshot_4"]);

    rotate(&pair.source, &numbered(6));

    wait_for_entries(&pair, &["snapshot_6"]);
}

#[test]
fn keep_spares_the_last_snapshot_with_files_when_empty_ones_are_allowed() {
    let pair = Pair::upgrading(&numbered(4), &Snapshot::new(5));
    pair.fetch(&["--keep", "1", "--allow-empty"]).installed();
    pair.assert_copied(5, &[4]);
}

#[test]
fn keep_does_not_count_an_incomplete_snapshot_as_one_kept() {
    let pair = Pair::upgrading(&numbered(3), &numbered(5));
    numbered(4).listing("gone").publish(&pair.dest);
    pair.fetch(&["--keep", "2"]).installed();
    assert!(pair.dest.join("snapshot_3/data").exists());
}

#[test]
fn a_source_whose_index_starts_again_costs_the_backup_nothing() {
    let mut last_good = numbered(900);
    last_good.term = 7;
    let pair = Pair::upgrading(&last_good, &numbered(1));
    let before = pair.snapshot_files();
    for (index, status) in [(2, "ahead"), (900, "failed"), (901, "failed")] {
        fs::remove_dir_all(pair.source.join(&entries(&pair.source)[0])).unwrap();
        numbered(index).publish(&pair.source);

        pair.fetch(&["--keep", "1"]).only(status);

        assert_eq!(pair.snapshot_files(), before);
    }
}

#[test]
fn keep_deletes_only_snapshots_and_leaves_linked_files_whole() {
    let shared = seeded(1, 300 * KIB);
    let pair = Pair::upgrading(
        &Snapshot::of_data(4, &shared),
        &Snapshot::of_data(5, &shared),
    );
    pair.node.put("snapshot/notes.txt", "mine");
    pair.fetch(&["--keep", "1"]).installed();
    assert_eq!(entries(&pair.dest), ["notes.txt", "snapshot_5"]);
    assert_same_tree(
        &pair.dest.join("snapshot_5"),
        &pair.source.join("snapshot_5"),
    );
}

#[test]
fn follow_that_is_stopped_midway_exits_1_and_keeps_its_staging() {
    let pair = Pair::upgrading(&numbered(3), &large(4));
    let mut process = pair.stall_midway_with(&["--follow", "1s", "--keep", "2"]);
    process.signal(Signal::TERM);
    Fetched(process.finish()).refused("interrupted");
    assert_eq!(entries(&pair.dest), [STAGING, "snapshot_3"]);
}

#[test]
fn keep_mends_a_damaged_copy_before_it_deletes_and_never_deletes_a_nested_store() {
    let (_store, gateway) = Gateway::with(&Snapshot::of_data(9, "good"), &[]);
    let dest = Scratch::new();
    Snapshot::of_data(3, "x").publish(&dest.join("snapshot_1/group/snapshot"));
    Snapshot::of_data(8, "last good").publish(&dest);
    Snapshot::of_data(9, "g00d").publish(&dest);

    fetch(&gateway.url, &dest, &["--keep", "1"]).only("repaired");

    assert_eq!(
        entries(&dest),
        [".snapgate-displaced-9-0", "snapshot_1", "snapshot_9"]
    );
    assert_eq!(fs::read(dest.join("snapshot_9/data")).unwrap(), b"good");
}
