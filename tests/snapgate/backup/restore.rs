//! What `restore` copies, where to, and what it refuses. That real nodes start from its output is shown in `interop/`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::*;

const NEW_PEERS: &str = "10.0.0.1:9001,10.0.0.2:9002";

/// Makes a ticket with any `--peers` among `flags`, and restores with the rest. Returns the plan's
/// outcome if that fails.
fn restore(backup: &Path, dest: &Path, flags: &[&str]) -> Finished {
    let (peers, rest) = flags.split_at(if flags.first() == Some(&"--peers") {
        2
    } else {
        0
    });
    let planned = plan(backup, peers);
    if planned.code != Some(0) {
        return planned;
    }
    let ticket = format!("--ticket={}", planned.json()["ticket"].as_str().unwrap());
    run(restoring(backup, dest, &[&ticket, ALONE[1]]).args(rest))
}

fn only_snapshot(path: &Path) -> Value {
    let report = run(snapgate(&["inspect", "--json"]).arg(path));
    let mut snapshots = report.succeeded().json()["snapshots"].take();
    assert_eq!(snapshots.as_array().unwrap().len(), 1, "{snapshots}");
    snapshots[0].take()
}

/// Asserts that a restore fails with `mention` and changes no file under `node`.
#[track_caller]
fn assert_refused(backup: &Path, node: &Path, dest: &str, flags: &[&str], mention: &str) {
    let before = read_tree(node);
    let finished = restore(backup, &node.join(dest), flags);
    assert_ne!(finished.code, Some(0), "{finished:#?}");
    assert!(finished.stderr.contains(mention), "{finished:#?}");
    assert_eq!(read_tree(node), before);
}

/// Has every field that the libraries define for a file, and a fork's at each of the four levels.
fn forked() -> Snapshot {
    let file_meta = [
        delimited(1, b"\x00\xffuser"),
        number(2, 1),
        delimited(3, b"the application's own"),
        delimited(9, b"in a file's meta"),
    ];
    let entry = [delimited(2, &file_meta.concat()), number(7, 300)];
    let mut snapshot = Snapshot::new(40)
        .listing_with("/db//000042.sst", &entry.concat())
        .unlisted("db/000042.sst", seeded(1, MIB + 1))
        .listing_with("no meta", b"")
        .unlisted("no meta", "");
    snapshot.more_fields = delimited(12, b"in the snapshot's meta");
    snapshot
}

/// Restores `original`, and asserts that the result is `expected` to the byte, but for the index and
/// the term.
#[track_caller]
fn assert_becomes(original: &Snapshot, flags: &[&str], expected: &Snapshot) {
    let (backup, node, model) = (Scratch::new(), Scratch::new(), Scratch::new());
    original.publish(&backup);
    let before = read_tree(&backup);
    let restored = restore(&backup, &node.join("snapshot"), flags)
        .succeeded()
        .json();
    let mut expected = expected.clone().at(RESTORED_INDEX);
    expected.term = restored["stores"][0]["last_included_term"]
        .as_u64()
        .unwrap();
    assert_holds(&node.join("snapshot"), &[&expected.publish(&model)]);
    assert!(read_tree(&backup) == before, "the backup changed");
}

/// New peers are written after the fields that are kept.
fn with_new_peers(mut snapshot: Snapshot) -> Snapshot {
    snapshot.peers.clear();
    for peer in NEW_PEERS.split(',') {
        snapshot.more_fields.extend(delimited(3, peer.as_bytes()));
    }
    snapshot
}

fn tree_of(stores: &[&str]) -> Scratch {
    let tree = Scratch::new();
    for store in stores {
        Snapshot::of_data(4, store).publish(&tree.join(store));
    }
    tree
}

#[test]
fn the_index_and_the_term_change_and_no_other_byte() {
    assert_becomes(&forked(), &[], &forked());
}

#[test]
fn new_peers_keep_the_file_table_and_unknown_fields() {
    assert_becomes(
        &forked(),
        &["--peers", NEW_PEERS],
        &with_new_peers(forked()),
    );
}

#[test]
fn braft_keeps_its_framing_and_its_kind_of_name() {
    let braft = forked().framed(Framing::Braft);
    assert_becomes(&braft, &[], &braft);
    assert_becomes(
        &braft,
        &["--peers", NEW_PEERS],
        &with_new_peers(braft.clone()),
    );
}

#[test]
fn new_peers_clear_old_peers_and_learners() {
    let mut joint = forked();
    for field in 4..=6 {
        joint
            .more_fields
            .extend(delimited(field, b"127.0.0.1:8090"));
    }
    assert_becomes(&joint, &["--peers", NEW_PEERS], &with_new_peers(forked()));
}

#[test]
fn a_snapshot_that_jraft_wrote_differs_only_in_its_index_and_term() {
    let expected = only_snapshot(&fixture("rich"));
    for backup in ["rich", "rich/snapshot_42"] {
        let dest = Scratch::new();
        restore(&fixture(backup), &dest.join("snapshot"), &[]).succeeded();
        let mut restored = only_snapshot(&dest);
        for (at, file) in expected["files"].as_array().unwrap().iter().enumerate() {
            // Modes depend on the umask of the checkout.
            restored["files"][at]["mode"] = file["mode"].clone();
        }
        for field in ["peers", "learners", "files"] {
            assert_eq!(restored[field], expected[field], "{field}");
        }
    }
}

#[test]
fn only_the_listed_files_of_the_newest_snapshot_are_restored() {
    let (backup, node) = (Scratch::new(), Scratch::new());
    Snapshot::of_data(9, "old").publish(&backup);
    Snapshot::of_data(10, "new")
        .unlisted("marker", "")
        .publish(&backup);
    restore(&backup, &node.join("snapshot"), &[]).succeeded();
    let restored = node.join("snapshot").join(RESTORED);
    assert_eq!(entries(&restored), [META, "data"]);
    assert_eq!(fs::read(restored.join("data")).unwrap(), b"new");
}

#[test]
fn a_node_that_writes_to_its_files_cannot_harm_the_backup() {
    let (backup, node) = (tree_of(&["snapshot"]), Scratch::new());
    restore(&backup, &node, &[]).succeeded();
    let data = node.join("snapshot").join(RESTORED).join("data");
    assert_eq!(data.metadata().unwrap().nlink(), 1);
}

#[test]
fn each_store_of_a_tree_keeps_its_path() {
    let (stores, dest) = (["a/snapshot", "b/7/snapshot"], Scratch::new());
    restore(&tree_of(&stores), &dest.join("new/node"), &[]).succeeded();
    for store in stores {
        let data = dest
            .join("new/node")
            .join(store)
            .join(RESTORED)
            .join("data");
        assert_eq!(fs::read_to_string(data).unwrap(), store);
    }
}

#[test]
fn a_members_port_in_a_stores_name_becomes_the_nodes() {
    let backup = tree_of(&[
        "raft_data_region_1_8081/snapshot",
        "raft/8082/group/snapshot",
    ]);
    let dest = Scratch::new();
    restore(
        &backup,
        &dest,
        &["--peers", NEW_PEERS, "--node", "10.0.0.2:9002"],
    )
    .succeeded();
    assert_eq!(entries(&dest), ["raft", "raft_data_region_1_9002"]);
    assert_eq!(entries(&dest.join("raft")), ["9002"]);
    let restored = only_snapshot(&dest.join("raft/9002/group/snapshot"));
    assert_eq!(restored["peers"], json!(["10.0.0.1:9001", "10.0.0.2:9002"]));
}

#[test]
fn a_store_named_for_a_port_needs_node_unless_every_peer_has_that_port() {
    let (backup, dest) = (tree_of(&["region_1_8081/snapshot"]), Scratch::new());
    assert_refused(&backup, &dest, ".", &[], "--node");
    assert_refused(&backup, &dest, ".", &["--peers", NEW_PEERS], "--node");
    assert_refused(&backup, &dest, ".", &["--peers", "a:9001,b:9001"], "--node");
    restore(&backup, &dest, &["--peers", "a:8081,b:8081"]).succeeded();
    assert_eq!(entries(&dest), ["region_1_8081"]);
}

#[test]
fn two_members_copies_of_a_group_cannot_become_one_store() {
    let backup = tree_of(&["region_8081/snapshot", "region_8082/snapshot"]);
    let flags = ["--node", "127.0.0.1:8081"];
    assert_refused(&backup, &Scratch::new(), ".", &flags, "region_808");
}

#[test]
fn the_node_must_be_one_of_the_peers() {
    let (backup, dest) = (tree_of(&["."]), Scratch::new());
    assert_refused(
        &backup,
        &dest,
        ".",
        &["--node", "10.0.0.1:9001"],
        "10.0.0.1:9001",
    );
    let old_member = ["--peers", NEW_PEERS, "--node", "127.0.0.1:8081"];
    assert_refused(&backup, &dest, ".", &old_member, "127.0.0.1:8081");
}

#[test]
fn a_peer_named_twice_is_refused() {
    let flags = ["--peers", "a:1,b:2,a:1"];
    assert_refused(&tree_of(&["."]), &Scratch::new(), ".", &flags, "a:1");
}

#[test]
fn a_peer_that_is_no_address_is_wrong_usage() {
    let (backup, dest) = (tree_of(&["."]), Scratch::new());
    for peers in [
        "",
        ",",
        "host",
        "a:70000",
        "a:8107:8108;b:8107:8108",
        "a:1 b:1",
        "a:1:x",
    ] {
        restore(&backup, &dest, &["--peers", peers]).failed(2, "--peers");
    }
}

#[test]
fn empty_items_and_spaces_in_the_peers_are_dropped() {
    let peers = " 10.0.0.1:9001,, 10.0.0.2:9002,\r";
    assert_becomes(&forked(), &["--peers", peers], &with_new_peers(forked()));
}

#[test]
fn the_node_must_be_spelt_as_its_library_would_find_it_among_the_peers() {
    let backup = tree_of(&["."]);
    for (peers, node) in [
        ("a:8107", "a:8107:8108"),
        ("a:8107:8108", "a:8107"),
        ("a:1", "A:1"),
    ] {
        let flags = ["--peers", peers, "--node", node];
        restore(&backup, &Scratch::new().join("snapshot"), &flags).refused("peers");
    }
    for (peers, node) in [("a:1::100", "a:1"), ("a:1:0,a:1:1", "a:1:1")] {
        restore(
            &backup,
            &Scratch::new().join("snapshot"),
            &["--peers", peers, "--node", node],
        )
        .succeeded();
    }
}

#[test]
fn a_wildcard_is_no_peer() {
    let flags = ["--peers", "0.0.0.0:8081"];
    restore(&tree_of(&["."]), &Scratch::new(), &flags).refused("peers");
}

#[test]
fn a_backup_is_not_restored_into_itself() {
    let backup = tree_of(&["a/snapshot"]);
    restore(&backup, &backup.join("node"), &[]).refused("inside_source");
}

#[test]
fn braft_is_given_no_host_name() {
    let backup = Scratch::new();
    forked().framed(Framing::Braft).publish(&backup);
    restore(&backup, &Scratch::new(), &["--peers", "node1:8107"]).refused("peers");
}

#[test]
fn groups_named_like_ports_keep_their_names() {
    let (backup, dest) = (tree_of(&["8081/snapshot", "9002/snapshot"]), Scratch::new());
    restore(
        &backup,
        &dest,
        &["--peers", NEW_PEERS, "--node", "10.0.0.2:9002"],
    )
    .succeeded();
    for group in ["8081/snapshot", "9002/snapshot"] {
        assert_eq!(
            fs::read_to_string(dest.join(group).join(RESTORED).join("data")).unwrap(),
            group
        );
    }
}

#[test]
fn a_backup_that_lacks_a_groups_snapshot_is_refused() {
    let backup = tree_of(&["a/snapshot"]);
    backup.put("b/log/CURRENT", "");
    assert_refused(&backup, &Scratch::new(), ".", &[], "b/snapshot");
}

#[test]
fn another_groups_node_anywhere_in_dest_is_refused() {
    let dest = Scratch::new();
    dest.put("old/meta-data/raft_meta", "x");
    assert_refused(&tree_of(&["a/snapshot"]), &dest, ".", &[], "vote");
}

#[test]
fn a_dest_with_any_snapshot_is_refused() {
    for name in ["snapshot_1/data", "snapshot_4/data", "snapshot_9/data"] {
        let node = Scratch::new();
        node.put(&format!("snapshot/{name}"), "");
        assert_refused(&tree_of(&["."]), &node, "snapshot", &[], "snapshot");
    }
}

#[test]
fn a_dest_with_a_log_is_refused() {
    for name in [
        "log/CURRENT",
        "log/log_meta",
        "log/00000000.jdb",
        "meta/raft_meta",
    ] {
        let node = Scratch::new();
        node.put(name, "");
        assert_refused(&tree_of(&["."]), &node, "snapshot", &[], "log");
    }
}

#[test]
fn one_occupied_store_keeps_the_whole_tree_from_being_restored() {
    let (backup, dest) = (tree_of(&["a/snapshot", "b/snapshot"]), Scratch::new());
    dest.put("b/log/CURRENT", "");
    assert_refused(&backup, &dest, ".", &[], "log");
}

#[test]
fn a_store_is_not_restored_over_a_used_nodes_data_directory() {
    let node = tree_of(&["snapshot"]);
    node.put("log/CURRENT", "");
    assert_refused(&tree_of(&["."]), &node, ".", &[], "");
}

#[test]
fn a_broken_newest_snapshot_is_named_and_nothing_takes_its_place() {
    let backup = tree_of(&["a/snapshot", "b/snapshot"]);
    Snapshot::new(5)
        .listing("db/gone")
        .publish(&backup.join("b/snapshot"));
    assert_refused(&backup, &Scratch::new(), ".", &[], "db/gone");
}

#[test]
fn a_backup_with_no_snapshot_is_refused() {
    let backup = Scratch::new();
    assert_refused(&backup, &Scratch::new(), ".", &[], "snapshot");
    assert_refused(&backup.join("absent"), &Scratch::new(), ".", &[], "absent");
}
