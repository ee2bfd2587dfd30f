//! A backup has every group of its source, and nothing else, or else it fails.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::{
    ffi::OsStrExt,
    fs::{DirBuilderExt, symlink},
};

use serde_json::json;

use super::{ARRIVED, Pair, large};
use crate::harness::*;

/// A root with one sound group, `a`.
fn root() -> Scratch {
    let root = Scratch::new();
    Snapshot::of_data(4, "a").publish(&root.join("a/snapshot"));
    root
}

/// Asserts that `a` is copied and `store` fails, and that excluding it is the way on.
#[track_caller]
fn assert_missed(gateway: &Gateway, store: &str, code: &str, mention: &str) {
    let dest = Scratch::new();
    let stores = fetch(&gateway.url, &dest, &[]).stores(1);
    assert_eq!(stores.len(), 2, "{stores:?}");
    assert_eq!(stores[0]["status"], "installed");
    assert_eq!(
        (&stores[1]["store"], &stores[1]["code"]),
        (&json!(store), &json!(code))
    );
    assert!(
        stores[1]["reason"].to_string().contains(mention),
        "{stores:?}"
    );
    fetch(&gateway.url, &dest, &["--exclude", store]).only("up_to_date");
    assert_eq!(entries(&dest), ["a"]);
}

#[test]
fn a_group_behind_a_symlink_is_named() {
    for link in ["b", "b/snapshot"] {
        let (root, disk) = (root(), Scratch::new());
        Snapshot::of_data(4, "b").publish(&disk.join("b/snapshot"));
        fs::create_dir_all(root.join(link).parent().unwrap()).unwrap();
        symlink(disk.join(link), root.join(link)).unwrap();
        let gateway = Gateway::serve(&root, &[]);
        assert_missed(&gateway, "b/snapshot", "broken_source", "symlink");
        let flags = ["--store", "b/snapshot", "--optional"];
        fetch(&gateway.url, &Scratch::new(), &flags).refused("broken_source");
    }
}

#[test]
fn a_symlink_to_a_disk_that_is_not_there_is_named() {
    let disk = Scratch::new();
    for (target, link) in [
        (disk.join("b.v2"), "b"),
        ("disk2/b".into(), "b"),
        (disk.join("b"), "a/z"),
    ] {
        let root = root();
        symlink(target, root.join(link)).unwrap();
        assert_missed(
            &Gateway::serve(&root, &[]),
            link,
            "broken_source",
            "leads nowhere",
        );
    }
}

#[test]
fn a_directory_of_all_groups_raft_meta_files_is_no_group() {
    let root = Scratch::new();
    Snapshot::of_data(4, "x").publish(&root.join("snapshot/region_1"));
    root.put("stable/region_1/raft_meta", "x");
    fetch(&Gateway::serve(&root, &[]).url, &Scratch::new(), &[]).installed();
}

#[test]
fn a_log_that_the_gateway_may_not_enter_is_no_broken_store() {
    let Some(launcher) = unprivileged() else {
        return;
    };
    let root = root();
    fs::DirBuilder::new()
        .mode(0o000)
        .create(root.join("a/log"))
        .unwrap();
    let gateway = Gateway::start(&mut launched(launcher, &Gateway::command(&root, &[])));
    fetch(&gateway.url, &Scratch::new(), &[]).installed();
    fs::remove_dir(root.join("a/log")).unwrap();
}

#[test]
fn symlinks_that_hide_no_group_are_passed_over() {
    let (root, elsewhere) = (root(), Scratch::new());
    let text = elsewhere.put("app/today.log", "");
    for (target, link) in [
        (elsewhere.join("app"), "logs"),
        (text, "today.log"),
        (root.join("a"), "current"),
        (elsewhere.join("gone.pid"), "java.pid"),
        ("gone.log".into(), "app.INFO"),
        (elsewhere.join("unmounted"), "a/log"),
    ] {
        symlink(target, root.join(link)).unwrap();
    }
    fetch(&Gateway::serve(&root, &[]).url, &Scratch::new(), &[]).installed();
}

#[test]
fn a_group_with_a_log_and_no_snapshot_fails_a_backup_and_is_skipped_by_a_seed() {
    let root = root();
    root.put("b/log/CURRENT", "");
    let gateway = Gateway::serve(&root, &[]);
    assert_missed(&gateway, "b/snapshot", "no_snapshot", "--exclude");
    fetch(&gateway.url, &Scratch::new(), &["--optional"]).failed("no_snapshot");
    let listing = gateway.get("/snapshots").json();
    assert_eq!(listing["without_snapshot"], json!(["b/snapshot"]));
    // It is no broken snapshot, on which a cluster's first start would fail.
    assert_eq!(gateway.snapshots().len(), 1);

    let stores = fetch(&gateway.url, &Scratch::new(), &["--node", "127.0.0.1:8084"]).stores(0);
    assert_eq!(
        [&stores[0]["status"], &stores[1]["status"]],
        ["installed", "skipped"]
    );
}

#[test]
fn a_group_whose_directory_gives_an_error_is_named() {
    let root = root();
    Snapshot::of_data(4, "b").publish(&root.join("failing/snapshot"));
    let flags = [
        "-P",
        "failing",
        "--trace=openat",
        "--inject=openat:error=EIO",
    ];
    if let Some(mut command) = tampered(&flags, &Gateway::command(&root, &[])) {
        assert_missed(
            &Gateway::start(&mut command),
            "failing",
            "broken_source",
            "Input/output error",
        );
    }
}

#[test]
fn a_group_whose_name_is_not_text_or_that_lies_too_deep_is_named() {
    let (garbled, deep) = (root(), root());
    Snapshot::of_data(4, "b").publish(&garbled.join(OsStr::from_bytes(b"b\xff/snapshot")));
    assert_missed(
        &Gateway::serve(&garbled, &[]),
        "b\u{fffd}",
        "broken_source",
        "UTF-8",
    );
    let path = ["d"; 33].join("/");
    Snapshot::of_data(4, "d").publish(&deep.join(&path));
    assert_missed(
        &Gateway::serve(&deep, &[]),
        &path,
        "broken_source",
        "limit of 32",
    );
}

#[test]
fn exclude_may_be_repeated_and_may_name_a_directory() {
    let (root, dest) = (root(), Scratch::new());
    for store in ["b/1/snapshot", "b/2/snapshot", "bb/snapshot", "c/snapshot"] {
        Snapshot::of_data(4, store).publish(&root.join(store));
    }
    let gateway = Gateway::serve(&root, &[]);
    let fetched = fetch(
        &gateway.url,
        &dest,
        &["--exclude=b/", "--exclude=c/snapshot", "--exclude=x"],
    );
    assert_eq!(fetched.stores(0).len(), 2);
    assert_eq!(entries(&dest), ["a", "bb"]);
    assert!(fetched.0.stderr.contains("\"x\""), "{fetched:?}");
}

#[test]
fn a_nas_s_old_copies_of_the_tree_are_no_stores() {
    let root = root();
    for copy in [
        ".snapshot/hourly.0/a",
        "a/.snapshot/daily",
        ".zfs/snapshot/x/a",
        "#recycle/a",
    ] {
        Snapshot::of_data(2, "old").publish(&root.join(copy).join("snapshot"));
    }
    let gateway = Gateway::serve(&root, &[]);
    assert_eq!(gateway.open().read("data"), b"a");
    fetch(&gateway.url, &Scratch::new(), &[]).installed();
}

#[test]
fn a_dest_under_the_served_root_is_refused_but_not_one_under_a_copy_of_it() {
    let (root, copy) = (root(), root());
    let gateway = Gateway::serve(&root, &[]);
    for dest in ["backup", "a/backups/today"] {
        fetch(&gateway.url, &root.join(dest), &[]).refused("inside_source");
    }
    assert_same_tree(&root, &copy);
    assert_eq!(entries(&root), ["a"]);
    fetch(&gateway.url, &copy.join("second"), &[]).installed();
}

#[test]
fn a_tree_fetch_leaves_another_fetchs_staging_beneath_it() {
    let mut other = Pair::new(&large(4));
    other.dest = other.node.join("other/snapshot");
    let mut process = other.stall_midway();
    process.signal(rustix::process::Signal::KILL);
    process.finish();

    let root = root();
    fetch(&Gateway::serve(&root, &[]).url, &other.node, &[]).installed();

    assert_eq!(entries(&other.dest), [STAGING]);
    other.gateway.set_throttle(None);
    assert!(other.install_counted().reused >= ARRIVED / 2);
}

#[test]
fn two_applications_are_not_mixed_in_one_backup() {
    let (nacos, rheakv, backup) = (root(), Scratch::new(), Scratch::new());
    let region = Snapshot::of_data(4, "x").with_peers(&["10.0.0.9:8181"]);
    region.publish(&rheakv.join("raft_data_region_1_8181/snapshot"));
    let (nacos, rheakv) = (Gateway::serve(&nacos, &[]), Gateway::serve(&rheakv, &[]));

    let both = Fetch::new(&[&nacos.url, &rheakv.url], &backup, &[]);
    both.run().refused("other_cluster");
    fetch(&nacos.url, &backup, &[]).installed();
    fetch(&rheakv.url, &backup, &["--force"]).refused("other_cluster");
    assert_eq!(entries(&backup), ["a"]);
    fetch(&rheakv.url, &backup, &["--other-history"]).stores(0);
    assert_eq!(entries(&backup), ["a", "raft_data_region_1_8181"]);
}
