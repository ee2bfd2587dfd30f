//! Seeing the node beside a store, and whether it runs.

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::fs::{FlockOperation, fcntl_lock};

use super::{Pair, refusing_url};
use crate::harness::*;

/// What braft writes when it first starts.
const LOG_META: &[u8] = b"\0\0\0\x02\x08\x01";

fn beside(files: &[&str]) -> Pair {
    let pair = Pair::upgrading(&Snapshot::of_data(4, "old"), &Snapshot::of_data(5, "new"));
    for name in files {
        pair.node.put(name, LOG_META);
    }
    pair
}

fn open_for_writing(pair: &Pair, name: &str) -> File {
    File::options()
        .write(true)
        .open(pair.node.join(name))
        .unwrap()
}

#[test]
fn a_berkeley_db_log_shows_a_node_and_its_lock_that_it_runs() {
    let pair = beside(&["log/00000000.jdb", "log/je.lck"]);
    let lock = open_for_writing(&pair, "log/je.lck");
    fcntl_lock(&lock, FlockOperation::NonBlockingLockExclusive).unwrap();
    pair.fetch(&["--keep", "1", "--force"])
        .refused("node_running");
    drop(lock);
    pair.fetch(&["--keep", "1"]).refused("node_stopped");
    assert_eq!(entries(&pair.dest), ["snapshot_4"]);
    pair.fetch(&["--force"]).installed();
}

#[test]
fn a_raft_meta_file_shows_a_node_whatever_its_directory_is_called() {
    for name in [
        "raft_meta/raft_meta",
        "meta-data/raft_meta",
        "stable/raft_meta",
    ] {
        let pair = beside(&[name]);
        pair.fetch(&["--keep", "1"]).refused("node_unknown");
        pair.fetch(&["--if-empty"]).only("skipped");
        assert_eq!(entries(&pair.dest), ["snapshot_4"]);
    }
}

#[test]
fn a_log_that_takes_no_lock_is_running_while_a_segment_is_open_even_in_another_container() {
    if !can_unshare("-rpf --mount-proc") {
        return;
    }
    for files in [
        ["log/log_inprogress_00000000000000000005", "log/log_meta"],
        [
            "log/LogitStorage/localLog/LogSegment/0000000000000000000.s",
            "meta/raft_meta",
        ],
    ] {
        let pair = beside(&files);
        let segment = open_for_writing(&pair, files[0]);
        let fetch = || {
            let fetch = Fetch::new(&[&pair.gateway.url], &pair.dest, &["--force"]);
            Fetch(launched(&["unshare", "-rpf", "--mount-proc"], &fetch.0)).run()
        };
        fetch().refused("node_running");
        drop(segment);
        // Another test's child may have inherited the descriptor for a moment.
        wait_until("the node counts as stopped", || fetch().0.code == Some(0));
        pair.assert_copied(5, &[4]);
    }
}

#[test]
fn a_braft_node_with_no_segment_is_stopped_only_if_its_port_is_free() {
    let pair = beside(&["log/log_meta", "raft_meta/raft_meta"]);
    for flags in [&[][..], &["--force"]] {
        let reason = pair.fetch(flags).refused("node_unknown");
        assert!(reason.contains("may be running") && reason.contains("--node"));
    }
    // Holding the port on another address keeps other tests from being given it.
    let reserved = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("127.0.0.2:{}", reserved.local_addr().unwrap().port());
    let flags = ["--force", "--node", &address];

    let node = TcpListener::bind(&address).unwrap();
    pair.fetch(&flags).refused("node_running");
    drop(node);
    wait_until("the port is free", || pair.fetch(&flags).0.code == Some(0));
    pair.assert_copied(5, &[4]);
}

#[test]
fn ordinary_logs_and_databases_are_no_node() {
    let files = [
        "log/syslog",
        "log/apt/history.log",
        "catalog/CURRENT",
        "catalog/LOCK",
        "wal/LOCK",
    ];
    let pair = beside(&files);
    let _syslog = open_for_writing(&pair, files[0]);
    pair.fetch(&[]).installed();
}

#[test]
fn a_log_directory_that_cannot_be_read_may_be_a_nodes() {
    let Some(launcher) = unprivileged() else {
        return;
    };
    let pair = beside(&["log/CURRENT"]);
    let set_mode = |mode| fs::set_permissions(pair.node.join("log"), Permissions::from_mode(mode));
    set_mode(0o000).unwrap();
    let fetch = Fetch::new(
        &[&pair.gateway.url],
        &pair.dest,
        &["--keep", "1", "--force"],
    );
    let fetched = Fetch(launched(launcher, &fetch.0)).run();
    set_mode(0o755).unwrap();
    fetched.failed("cannot look for a node");
    assert_eq!(entries(&pair.dest), ["snapshot_4"]);
}

#[test]
fn restore_and_create_publish_nothing_under_a_node_that_started_meanwhile() {
    let backup = Scratch::new();
    let snapshot = Snapshot::of_data(4, "x").publish(&backup);
    let from = format!("--from={}", snapshot.display());
    for command in [
        &["restore", ALONE[0], ALONE[1], backup.to_str().unwrap()][..],
        &["create", &from, "--index=4", "--term=1"],
    ] {
        let node = Scratch::new();
        let store = node.join("snapshot");
        fs::create_dir(&store).unwrap();
        let mut command = snapgate(command);
        // It stops itself at its first sync, when the copy is staged.
        let pause = ["--trace=fsync", "--inject=fsync:signal=STOP:when=1"];
        let Some(mut command) = tampered(&pause, command.arg(&store).arg("--json")) else {
            return;
        };
        let mut process = Process::spawn(&mut command);
        wait_until("the copy is staged", || {
            store.join(STAGING).join(META).exists()
        });

        node.put("raft_meta/raft_meta", "x");

        wait_until("it goes on to its end", || {
            process.signal(rustix::process::Signal::CONT);
            process.exit_status().is_some()
        });
        process.finish().refused("occupied");
        assert_eq!(entries(&store), [""; 0]);
    }
}

#[test]
fn an_entry_that_stops_a_node_from_starting_is_refused_in_its_store_and_named_in_a_backup() {
    for stray in ["snapshot_3.bak/data", "snapshot_3.tar", "snapshot_03/data"] {
        let pair = beside(&[&format!("snapshot/{stray}")]);
        let name = stray.trim_end_matches("/data");
        let reason = pair
            .fetch(&["--node", "127.0.0.1:8084"])
            .refused("stray_entry");
        assert!(reason.contains(name), "{reason}");

        let backed_up = pair.fetch(&[]);
        backed_up.installed();
        assert!(backed_up.0.stderr.contains(name), "{backed_up:?}");

        let node = Scratch::new();
        node.put(&format!("snapshot/{stray}"), "");
        restore(&pair.source, &node.join("snapshot"), &ALONE).refused("stray_entry");
    }
}

#[test]
fn if_empty_contacts_nobody_when_any_group_of_a_tree_has_a_node() {
    let (_socket, down) = refusing_url();
    let (young, old) = (Scratch::new(), Scratch::new());
    young.put("raft/a/meta-data/raft_meta", "x");
    old.put("b/log/CURRENT", "");
    Snapshot::of_data(1, "x").publish(&old.join("b/snapshot"));
    for tree in [young, old] {
        fetch(&down, &tree, &["--if-empty"]).only("skipped");
    }
}

#[test]
fn if_empty_does_not_pass_a_seed_that_no_node_could_load() {
    for (entry, code) in [
        ("snapshot_3.bak/data", "stray_entry"),
        ("snapshot_9/data", "damaged"),
    ] {
        let pair = beside(&[&format!("snapshot/{entry}")]);
        pair.fetch(&["--if-empty"]).refused(code);
    }
}

#[test]
fn a_node_is_seen_from_inside_a_store_that_is_a_symlink_and_behind_a_link_that_dangles() {
    let pair = beside(&[]);
    let (linked, unmounted) = (Scratch::new(), Scratch::new());
    linked.put("log/CURRENT", "");
    symlink(&pair.dest, linked.join("snapshot")).unwrap();
    let mut inside = Fetch::new(&[&pair.gateway.url], ".".as_ref(), &["--keep=1"]);
    inside
        .0
        .current_dir(&pair.dest)
        .env("PWD", linked.join("snapshot"));
    inside.run().refused("node_stopped");

    symlink(unmounted.join("log"), pair.node.join("log")).unwrap();
    pair.fetch(&["--keep=1"]).refused("node_unknown");
    assert_eq!(entries(&pair.dest), ["snapshot_4"]);
}
