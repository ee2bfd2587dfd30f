//! What fetch refuses, and what lifts each refusal.

use std::fs::{self, File};

use rustix::fs::{FlockOperation, fcntl_lock};

use super::{Pair, large};
use crate::harness::*;

fn at(index: u64, term: u64) -> Snapshot {
    let mut snapshot = Snapshot::of_data(index, format!("{index} of term {term}"));
    snapshot.term = term;
    snapshot
}

/// Takes the lock that RocksDB holds while a JRaft node runs.
fn start_node(pair: &Pair) -> File {
    pair.node.put("log/CURRENT", "MANIFEST-000001\n");
    let lock = File::create(pair.node.join("log/LOCK")).unwrap();
    fcntl_lock(&lock, FlockOperation::NonBlockingLockExclusive).unwrap();
    lock
}

#[test]
fn a_snapshot_with_no_files_needs_allow_empty() {
    let pair = Pair::upgrading(&at(4, 1), &Snapshot::new(5));
    pair.assert_refused(&[], "--allow-empty");
    pair.assert_refused(&["--force"], "--allow-empty");
    pair.fetch(&["--allow-empty"]).installed();
    pair.assert_copied(5, &[4]);
}

#[test]
fn a_source_from_another_cluster_needs_other_history() {
    let mut foreign = at(5, 1);
    foreign.peers = vec!["10.0.0.9:8081".into()];
    let pair = Pair::upgrading(&at(4, 1), &foreign);
    pair.assert_refused(&[], "--other-history");
    pair.fetch(&["--force"]).refused("other_cluster");
    pair.fetch(&["--other-history"]).installed();
    pair.assert_copied(5, &[4]);
}

#[test]
fn one_shared_peer_is_enough() {
    let mut changed = at(5, 2);
    changed.peers[0] = "10.0.0.9:8081".into();
    Pair::upgrading(&at(4, 1), &changed).fetch(&[]).installed();
}

#[test]
fn a_higher_index_from_an_earlier_term_needs_other_history() {
    let pair = Pair::upgrading(&at(4, 3), &at(9, 1));
    pair.assert_refused(&[], "--other-history");
    pair.fetch(&["--force"]).refused("other_history");
    pair.fetch(&["--other-history"]).installed();
    pair.assert_copied(9, &[4]);
}

#[test]
fn a_later_term_that_is_not_further_along_is_another_history() {
    for index in [2, 9] {
        Pair::upgrading(&at(9, 1), &at(index, 3)).assert_refused(&[], "snapshot_9");
    }
}

#[test]
fn other_history_never_replaces_an_existing_snapshot() {
    let pair = Pair::upgrading(&at(9, 1), &at(9, 3));
    let before = pair.snapshot_files();
    pair.fetch(&["--force", "--other-history"])
        .refused("occupied");
    assert_eq!(pair.snapshot_files(), before);
}

#[test]
fn the_store_of_a_stopped_node_with_a_log_needs_force() {
    for log in [&["log/CURRENT", "log/LOCK"][..], &["log/log_meta"]] {
        let pair = Pair::upgrading(&at(4, 1), &at(5, 1));
        for name in log {
            pair.node.put(name, "");
        }
        pair.assert_refused(&[], "--force");
        pair.fetch(&["--other-history"]).refused("node_stopped");
        pair.fetch(&["--force"]).installed();
        pair.assert_copied(5, &[4]);
    }
}

#[test]
fn the_store_of_a_running_node_is_refused_even_by_force() {
    let pair = Pair::upgrading(&at(4, 1), &at(5, 1));
    let lock = start_node(&pair);
    pair.assert_refused(&["--force"], "running");
    drop(lock);
    pair.fetch(&["--force"]).installed();
}

#[test]
fn a_running_node_is_noticed_however_dest_is_spelt() {
    let pair = Pair::upgrading(&at(4, 1), &at(5, 1));
    let _lock = start_node(&pair);
    let elsewhere = Scratch::new();
    std::os::unix::fs::symlink(&pair.dest, elsewhere.join("link")).unwrap();
    for (directory, dest) in [
        (&*pair.dest, "."),
        (&*pair.node, "snapshot/"),
        (&*elsewhere, "link"),
    ] {
        let mut fetch = Fetch::new(&[&pair.gateway.url], dest.as_ref(), &["--force"]);
        fetch.0.current_dir(directory);
        fetch.run().failed("running");
    }
}

#[test]
fn a_node_that_starts_during_the_copy_gets_no_snapshot() {
    let pair = Pair::new(&large(4));
    let mut process = pair.stall_midway();
    let _lock = start_node(&pair);
    pair.gateway.set_throttle(None);
    Fetched(process.finish()).failed("running");
    assert_eq!(entries(&pair.dest), [""; 0]);
}

#[test]
fn an_incomplete_snapshot_newer_than_the_sources_is_refused_even_by_force() {
    for (index, missing) in [(6, "data"), (6, META)] {
        let pair = Pair::upgrading(&at(index, 1), &at(5, 1));
        let name = format!("snapshot_{index}");
        fs::remove_file(pair.dest.join(&name).join(missing)).unwrap();
        pair.assert_refused(&["--force"], &name);
    }
}

#[test]
fn an_older_incomplete_snapshot_is_no_obstacle() {
    let pair = Pair::upgrading(&at(4, 1).listing("gone"), &at(5, 1));
    pair.fetch(&[]).installed();
    pair.assert_copied(5, &[4]);
}

#[test]
fn a_tree_is_not_copied_into_the_store_of_a_running_node() {
    let mut pair = Pair::upgrading(&at(4, 1), &at(5, 1));
    let _lock = start_node(&pair);
    let tree = Scratch::new();
    at(5, 1).publish(&tree.join("server1/snapshot"));
    pair.gateway = Gateway::serve(&tree, &[]);
    pair.assert_refused(&[], "");
}

#[test]
fn a_tree_is_not_copied_or_restored_into_what_is_evidently_a_store() {
    let (node, dest) = (Scratch::new(), Scratch::new());
    Snapshot::of_data(5, "x").publish(&node.join("snapshot"));
    Snapshot::of_data(2, "y").publish(&dest.join("seeded"));
    let gateway = Gateway::serve(&node, &[]);

    for store in ["snapshot", "seeded"] {
        fetch(&gateway.url, &dest.join(store), &[]).failed("--store snapshot");
    }
    restore(&node, &dest.join("snapshot"), &ALONE).refused("wrong_level");
    assert_eq!(entries(&dest), ["seeded"]);
    assert_eq!(entries(&dest.join("seeded")), ["snapshot_2"]);
}

#[test]
fn a_second_address_is_not_taken_for_dest() {
    let here = Scratch::new();
    for dest in [
        "127.0.0.1:2",
        "node2:8080/",
        "[::1]:2",
        "host:/backup",
        "10.0.0.1",
        "-",
        "~/backup",
    ] {
        for command in [
            &["fetch", "127.0.0.1:1"][..],
            &["restore", "."],
            &["create", "--from=.", "--index=1", "--term=1"],
        ] {
            run(snapgate(command).arg(dest).current_dir(&*here)).failed(2, "DEST");
        }
    }
    assert_eq!(entries(&here), [""; 0]);
}

#[test]
fn a_dest_named_for_a_time_is_a_directory() {
    let (store, gateway) = Gateway::with(&at(5, 1), &[]);
    for dest in ["backup-2027-01-02T11:05:00", "backup-11:30", "./node2:8080"] {
        let here = Scratch::new();
        run(snapgate(&["fetch", &gateway.url, dest]).current_dir(&*here)).succeeded();
        assert_same_tree(&here.join(dest), &store);
    }
}

#[test]
fn sources_that_cannot_be_of_one_history_are_not_ranked_by_index() {
    let (_store, ours) = Gateway::with(&at(5, 3), &[]);
    let stranger = at(9, 3).with_peers(&["10.0.0.9:8081"]);
    for (other, code) in [(stranger, "other_cluster"), (at(9, 1), "other_history")] {
        let ((_store, other), dest) = (Gateway::with(&other, &[]), Scratch::new());
        let both = |flags| Fetch::new(&[&ours.url, &other.url], &dest, flags).run();
        both(&[]).refused(code);
        assert_eq!(both(&["--other-history"]).installed().index, 9);
    }
}

#[test]
fn one_store_is_not_copied_into_a_nodes_data_directory() {
    let (_store, gateway) = Gateway::with(&Snapshot::of_data(5, "x"), &[]);
    for marker in ["log/CURRENT", "snapshot/.keep"] {
        let node = Scratch::new();
        node.put(marker, "");
        fetch(&gateway.url, &node, &[]).failed("DEST/snapshot");
        assert_eq!(entries(&node).len(), 1);
    }
}

#[test]
fn a_store_is_recognised_behind_a_symlink() {
    let (node, dest) = (Scratch::new(), Scratch::new());
    Snapshot::of_data(5, "x").publish(&node.join("snapshot"));
    dest.put("snapshot/.keep", "");
    std::os::unix::fs::symlink("snapshot", dest.join("link")).unwrap();
    let gateway = Gateway::serve(&node, &[]);
    fetch(&gateway.url, &dest.join("link"), &[]).failed("--store snapshot");
}
