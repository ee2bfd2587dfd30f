//! Commands that root runs for a node that runs as another user.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use crate::harness::*;

const USER: u32 = 4242;
const GROUP: u32 = 4343;

/// An empty data directory that is the node's user's, in a directory that only root may enter.
fn data_directory() -> Option<(Scratch, std::path::PathBuf)> {
    machine_allows(&format!("touch f && chown {USER} f")).then_some(())?;
    let above = Scratch::new();
    fs::set_permissions(&*above, Permissions::from_mode(0o700)).unwrap();
    let data = above.join("data");
    fs::create_dir(&data).unwrap();
    chown(&data, Some(USER), Some(GROUP)).unwrap();
    Some((above, data))
}

#[track_caller]
fn assert_all_the_users(data: &Path) {
    let files = read_tree(data);
    assert!(!files.is_empty());
    for path in files.keys().flat_map(|file| file.ancestors()) {
        let found = data.join(path).metadata().unwrap();
        assert_eq!((found.uid(), found.gid()), (USER, GROUP), "{path:?}");
    }
}

#[test]
fn all_that_root_writes_belongs_to_the_owner_of_the_data_directory() {
    let secrets = Scratch::new();
    let snapshot = Snapshot::of_data(4, "x")
        .file("db/a", "y")
        .publish(&secrets.join("store"));
    let token = secrets.put("token", "only-root-may-read-this");
    fs::set_permissions(&*secrets, Permissions::from_mode(0o700)).unwrap();
    let token = format!("--token-file={}", token.display());
    let gateway = Gateway::serve(&secrets.join("store"), &[&token]);
    let from = format!("--from={}", snapshot.display());

    for command in [
        &["fetch", &token, &gateway.url][..],
        &["restore", ALONE[0], ALONE[1], snapshot.to_str().unwrap()],
        &["create", &from, "--index=4", "--term=1"],
    ] {
        let Some((_above, data)) = data_directory() else {
            return;
        };
        run(snapgate(command).arg(data.join("group/snapshot"))).succeeded();
        assert_all_the_users(&data);
    }
}

#[test]
fn root_does_not_write_in_a_users_group_under_a_dest_of_its_own() {
    let Some((above, data)) = data_directory() else {
        return;
    };
    let root = Scratch::new();
    Snapshot::of_data(4, "x").publish(&root.join("data/snapshot"));
    fetch(&Gateway::serve(&root, &[]).url, &above, &[]).refused("owner");
    restore(&root, &above, &ALONE).refused("owner");
    assert_eq!(entries(&data), [""; 0]);
}

#[test]
fn root_seeds_no_store_that_the_nodes_user_could_not_rotate() {
    let (_store, gateway) = Gateway::with(&Snapshot::of_data(5, "x"), &[]);
    let earlier = Scratch::new();
    let old = Snapshot::of_data(4, "x").publish(&earlier);
    for layout in [
        "mkdir snapshot",
        &format!("mkdir log && touch log/LOCK && chown -R {USER} log && chown 0 ."),
        "chown 0 . && chmod 2775 .",
        &format!("mkdir snapshot && chown {USER} snapshot && cp -r {old:?} snapshot"),
    ] {
        let Some((_above, data)) = data_directory() else {
            return;
        };
        run(&mut bash(layout, &data)).succeeded();
        let flags = ["--force", "--node=127.0.0.1:8084"];
        fetch(&gateway.url, &data.join("snapshot"), &flags).refused("owner");
    }
}

#[test]
fn a_backup_that_root_left_in_a_users_directory_is_explained() {
    let Some((_above, data)) = data_directory() else {
        return;
    };
    let root = Scratch::new();
    Snapshot::of_data(4, "x").publish(&data.join("a/snapshot"));
    Snapshot::of_data(5, "x").publish(&root.join("a/snapshot"));
    let reason = fetch(&Gateway::serve(&root, &[]).url, &data, &[]).refused("owner");
    assert!(reason.contains(&format!("chown -R {USER}")), "{reason}");
}
