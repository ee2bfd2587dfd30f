//! Destinations that cannot take a copy, and mount points.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use super::Pair;
use crate::harness::*;

/// Fetches with a 2 MiB filesystem mounted on DEST, and copies what it ends up holding back to DEST.
fn fetch_onto_small_mount(pair: &Pair) -> Fetched {
    fs::create_dir_all(&pair.dest).unwrap();
    let script = r#"
        cp -a "$DEST" before
        mount -t tmpfs -o size=2m tmpfs "$DEST"
        cp -a before/. "$DEST"
        trap 'cp -a "$DEST" after; umount "$DEST"; rm -r "$DEST"; mv after "$DEST"' EXIT
    "#;
    let outside = Scratch::new();
    let mut fetch =
        Fetch::new(&[&pair.gateway.url], &pair.dest, &[]).after(script, &["unshare", "-rm"]);
    fetch.0.env("DEST", &pair.dest).current_dir(&*outside);
    fetch.run()
}

#[test]
fn dest_may_be_a_mount_point() {
    if can_unshare("-rm") {
        let data = seeded(1, 600 * KIB);
        let new = Snapshot::of_data(5, &data).file("more", seeded(2, 600 * KIB));
        let pair = Pair::upgrading(&Snapshot::of_data(4, &data), &new);
        assert_eq!(fetch_onto_small_mount(&pair).installed().reused, data.len());
        pair.assert_copied(5, &[4]);
    }
}

#[test]
fn a_full_disk_is_named_and_the_old_snapshot_survives() {
    if can_unshare("-rm") {
        let old = Snapshot::of_data(4, "old");
        let pair = Pair::upgrading(&old, &Snapshot::of_data(5, seeded(1, 3 * MIB)));
        fetch_onto_small_mount(&pair).failed("space");
        let pristine = Scratch::new();
        assert_same_tree(&pair.dest.join("snapshot_4"), &old.publish(&pristine));
        assert!(!pair.dest.join("snapshot_5").exists());
    }
}

#[test]
fn a_failed_first_fetch_leaves_a_mount_point_empty() {
    if can_unshare("-rm") {
        let pair = Pair::new(&Snapshot::of_data(5, seeded(1, 3 * MIB)));
        fetch_onto_small_mount(&pair).failed("space");
        assert_eq!(entries(&pair.dest), [""; 0]);
    }
}

#[test]
fn unchanged_files_need_no_free_space() {
    if can_unshare("-rm") {
        let data = seeded(1, 1500 * KIB);
        let pair = Pair::upgrading(&Snapshot::of_data(4, &data), &Snapshot::of_data(5, &data));
        fetch_onto_small_mount(&pair).installed();
        pair.assert_copied(5, &[4]);
    }
}

#[test]
fn an_unwritable_dest_is_named() {
    let Some(launcher) = unprivileged() else {
        return;
    };
    let pair = Pair::upgrading(&Snapshot::of_data(4, "old"), &Snapshot::of_data(5, "new"));
    fs::set_permissions(&pair.dest, Permissions::from_mode(0o555)).unwrap();

    let fetch = Fetch::new(&[&pair.gateway.url], &pair.dest, &[]);
    let fetched = fetch.after(":", launcher).run();

    fs::set_permissions(&pair.dest, Permissions::from_mode(0o755)).unwrap();
    fetched.failed("Permission denied");
    let reason = fetched.only("failed")["reason"].to_string();
    assert!(reason.contains(pair.dest.to_str().unwrap()), "{reason}");
    assert_eq!(entries(&pair.dest), ["snapshot_4"]);
}

#[test]
fn a_dest_that_is_a_file_is_left_alone() {
    let pair = Pair::new(&Snapshot::of_data(4, "x"));
    pair.node.put("snapshot", "mine");
    pair.fetch(&[]).failed(pair.dest.to_str().unwrap());
    assert_eq!(fs::read(&pair.dest).unwrap(), b"mine");
}

#[test]
fn a_symlink_in_place_of_staging_is_not_followed() {
    let pair = Pair::upgrading(&Snapshot::of_data(4, "old"), &Snapshot::of_data(5, "new"));
    let outside = Scratch::new();
    outside.put("data", "mine");
    outside.put("other", "mine");
    let before = read_tree(&outside);
    symlink(&*outside, pair.dest.join(STAGING)).unwrap();

    pair.fetch(&[]);

    assert_eq!(read_tree(&outside), before);
    assert!(!pair.dest.join("snapshot_5").is_symlink());
}

#[test]
fn a_url_that_is_not_a_gateways_is_named() {
    let pair = Pair::new(&Snapshot::of_data(4, "x"));
    let url = format!("{}/elsewhere", pair.gateway.url);
    fetch(&url, &pair.dest, &[]).failed(&url);
    assert_eq!(entries(&pair.dest), [""; 0]);
}
