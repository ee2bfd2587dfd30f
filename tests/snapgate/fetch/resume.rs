//! Copies that are interrupted, or overtaken by their source.

use std::fs;

use rustix::process::Signal;

use super::{ARRIVED, Pair, large, refusing_url};
use crate::harness::*;

/// A block that was half written when fetch died may be lost.
const KEPT: usize = ARRIVED / 2;

fn killed_midway() -> Pair {
    let pair = Pair::new(&large(4));
    let mut process = pair.stall_midway();
    process.signal(Signal::KILL);
    process.finish();
    assert_eq!(entries(&pair.dest), [STAGING]);
    pair.gateway.set_throttle(None);
    pair
}

#[track_caller]
fn assert_resumes(pair: &Pair, index: u64) {
    let installed = pair.install_counted();
    assert!(installed.reused >= KEPT, "{installed:?}");
    pair.assert_copied(index, &[]);
}

#[test]
fn what_arrived_before_a_kill_is_kept() {
    assert_resumes(&killed_midway(), 4);
}

#[test]
fn what_arrived_is_kept_when_the_gateway_has_restarted_with_a_newer_snapshot() {
    let mut pair = killed_midway();
    rotate(&pair.source, &large(5).file("more", "x"));
    pair.gateway = Gateway::serve(&pair.source, &[]);
    assert_resumes(&pair, 5);
}

#[test]
fn staged_bytes_of_another_snapshot_never_reach_the_copy() {
    let pair = killed_midway();
    let mut data = vec![0; 3 * MIB];
    data[MIB] = 1;
    rotate(&pair.source, &Snapshot::of_data(5, data));
    pair.fetch(&[]).installed();
    pair.assert_copied(5, &[]);
}

#[test]
fn a_staged_link_to_an_old_snapshot_is_never_written_through() {
    let shared = seeded(2, 600 * KIB);
    let old = Snapshot::new(3).file("shared", &shared);
    let pair = Pair::upgrading(&old, &large(4).file("shared", &shared));
    let mut process = pair.stall_midway();
    process.signal(Signal::KILL);
    process.finish();
    let mut changed = shared.clone();
    changed[300 * KIB] ^= 1;
    changed.truncate(500 * KIB);
    rotate(&pair.source, &Snapshot::new(5).file("shared", changed));
    pair.gateway.set_throttle(None);

    pair.fetch(&[]).installed();

    pair.assert_copied(5, &[3]);
    let after = fs::read(pair.dest.join("snapshot_3/shared")).unwrap();
    assert_same_bytes(&after, &shared);
}

#[test]
fn an_interrupt_releases_the_reader_and_leaves_the_store_empty_but_resumable() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let pair = Pair::new(&large(4));
        let mut process = pair.stall_midway();

        process.signal(signal);

        assert_eq!(process.finish().code, Some(1));
        // Typesense takes any entry of its store, a dotfile too, for a snapshot.
        assert_eq!(entries(&pair.dest), [""; 0]);
        pair.gateway.set_throttle(None);
        wait_until("the reader is released", || pair.open_readers() == 0);
        assert_resumes(&pair, 4);
    }
}

#[test]
fn a_copy_that_ends_behind_its_source_goes_on_to_the_newer_snapshot() {
    let pair = Pair::new(&large(4));
    let mut process = pair.stall_midway();
    rotate(&pair.source, &large(5).file("more", "x"));
    pair.gateway.set_throttle(None);

    let installed = Fetched(process.finish()).installed();

    assert_eq!(installed.index, 5);
    assert!(installed.downloaded < 13 * MIB, "{installed:?}");
    pair.assert_copied(5, &[4]);
}

#[test]
fn a_second_fetch_into_the_same_store_fails_and_does_the_first_no_harm() {
    let pair = Pair::new(&large(4));
    let mut first = pair.stall_midway();

    pair.fetch(&["--force"]).failed("another");

    pair.gateway.set_throttle(None);
    Fetched(first.finish()).installed();
    pair.assert_copied(4, &[]);
}

#[test]
fn the_store_never_shows_a_name_that_a_starting_node_would_trip_on() {
    let pair = Pair::new(&large(4).file("db/last", "x"));
    pair.gateway.set_throttle(Some(64 * MIB));
    let mut process = pair.spawn(&[]);

    while process.exit_status().is_none() {
        let is_ours = |name: &String| name == STAGING || name.starts_with(INVENTORY);
        for name in entries(&pair.dest).iter().filter(|name| !is_ours(name)) {
            assert_eq!(name, "snapshot_4");
            assert_same_tree(&pair.dest.join(name), &pair.source.join(name));
        }
        std::thread::yield_now();
    }

    Fetched(process.finish()).installed();
    pair.assert_copied(4, &[]);
}

#[test]
fn a_fetch_that_finds_no_source_clears_a_killed_runs_dotfile_from_an_empty_store() {
    let pair = killed_midway();
    let (_socket, down) = refusing_url();
    fetch(&down, &pair.dest, &["--timeout", "300ms"]).only("failed");
    assert_eq!(entries(&pair.dest), [""; 0]);
    assert_resumes(&pair, 4);
}
