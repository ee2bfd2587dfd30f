//! Stores whose names hold their node's port, and groups whose ids look like one.

use std::fs;

use crate::harness::*;

const MEMBERS: [&str; 3] = ["127.0.0.1:8081", "127.0.0.1:8082", "127.0.0.1:8083"];

fn member(stores: &[&str], index: u64, peers: &[&str]) -> (Scratch, Gateway) {
    let root = Scratch::new();
    for store in stores {
        let snapshot = Snapshot::of_data(index, store).with_peers(peers);
        snapshot.publish(&root.join(store).join("snapshot"));
    }
    let gateway = Gateway::serve(&root, &[]);
    (root, gateway)
}

fn regions(port: u16, index: u64, peers: &[&str]) -> (Scratch, Gateway) {
    let names = [1, 2].map(|id| format!("raft_data_region_{id}_{port}"));
    member(&[&names[0], &names[1]], index, peers)
}

#[test]
fn a_group_named_like_the_members_port_keeps_its_name_and_its_data() {
    let (root, gateway) = member(&["8081", "8084"], 4, &MEMBERS[..1]);
    let dest = Scratch::new();
    fetch(&gateway.url, &dest, &["--node", "127.0.0.1:8084"]).stores(0);
    assert_same_tree(&dest, &root);

    // Also when the other group is left out.
    let dest = Scratch::new();
    fetch(
        &gateway.url,
        &dest,
        &["--node=127.0.0.1:8084", "--exclude=8084"],
    )
    .installed();
    assert_eq!(entries(&dest), ["8081"]);
}

#[test]
fn members_on_different_ports_make_one_copy_of_each_group() {
    let members =
        [(8081, 4), (8082, 6), (8083, 5)].map(|(port, index)| regions(port, index, &MEMBERS));
    let urls = members.each_ref().map(|(_, gateway)| gateway.url.as_str());
    let names = ["raft_data_region_1_8081", "raft_data_region_2_8081"];
    let backup = Scratch::new();

    assert_eq!(Fetch::new(&urls, &backup, &[]).run().stores(0).len(), 2);

    assert_eq!(entries(&backup), names);
    assert_eq!(
        entries(&backup.join(names[1]).join("snapshot")),
        ["snapshot_6"]
    );

    // The backup keeps its names when another member answers first.
    let (_root, later) = regions(8083, 7, &MEMBERS);
    let stores = fetch(&later.url, &backup, &["--keep=1", "--exclude", names[0]]).stores(0);
    assert_eq!(stores.len(), 1);
    assert_eq!(entries(&backup), names);
    assert_eq!(
        entries(&backup.join(names[1]).join("snapshot")),
        ["snapshot_7"]
    );
}

#[test]
fn a_backup_is_not_continued_under_a_port_that_a_restore_could_not_recognise() {
    let backup = Scratch::new();
    let (_root, first) = member(&["raft/8081/default"], 4, &MEMBERS);
    fetch(&first.url, &backup, &[]).installed();
    let (_root, later) = member(&["raft/8082/default"], 5, &MEMBERS[1..]);
    fetch(&later.url, &backup, &[]).refused("store_names");
}

#[test]
fn a_tree_of_several_nodes_is_mirrored_but_seeds_none() {
    let stores = ["raft_data_region_1_8081", "raft_data_region_1_8082"];
    let ((root, gateway), dest) = (member(&stores, 4, &MEMBERS), Scratch::new());
    fetch(&gateway.url, &dest, &["--node", "127.0.0.1:8084"]).refused("store_names");
    assert_eq!(fs::read_dir(&*dest).unwrap().count(), 0);
    fetch(&gateway.url, &dest, &[]).stores(0);
    assert_same_tree(&dest, &root);
}

#[test]
fn a_dest_that_spells_another_members_port_is_refused() {
    for group in ["raft/8081/default", "raft_data_region_1_8081"] {
        let ((root, gateway), dest) = (member(&[group], 4, &MEMBERS), Scratch::new());
        let (store, node) = (format!("{group}/snapshot"), "--node=127.0.0.1:8084");
        fetch(&gateway.url, &dest.join(&store), &["--store", &store, node]).refused("store_names");
        let flags = ["--peers=127.0.0.1:8084", ALONE[1]];
        restore(&root.join(&store), &dest.join(&store), &flags).refused("store_names");
        assert_eq!(entries(&dest), [""; 0]);
    }
}

#[test]
fn a_backup_is_verified_against_a_member_on_another_port() {
    let (backup, _) = regions(8081, 4, &MEMBERS);
    let other = Scratch::new();
    for id in [1, 2] {
        let region = |port| format!("raft_data_region_{id}_{port}");
        Snapshot::copy(&backup.join(region(8081)), &other.join(region(8082)));
    }
    let gateway = Gateway::serve(&other, &[]);
    let verify = || run(snapgate(&["verify", "--json", "--against", &gateway.url]).arg(&*backup));
    verify().succeeded();

    backup.put("raft_data_region_1_8081/snapshot/snapshot_4/data", "other");
    fs::remove_dir_all(backup.join("raft_data_region_2_8081")).unwrap();
    let verdicts = verify().json()["snapshots"].take();
    assert_eq!(
        [&verdicts[0]["code"], &verdicts[1]["code"]],
        ["differs", "missing_store"]
    );
}
