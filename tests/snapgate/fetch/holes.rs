//! Holes cost nothing, where they can be believed.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use serde_json::json;

use super::Pair;
use crate::harness::*;

/// Too much for a test to get through block by block.
const HUGE: u64 = 1 << 40;

/// Bytes, and their offset.
type Data = (u64, &'static [u8]);

/// Elsewhere, as on a container's overlay, a fresh file's holes are read, and these are too many.
fn holes_are_believed() -> bool {
    machine_allows("stat -f -c %T . | grep -Eq '^(ext2/ext3|xfs|btrfs|tmpfs)$'")
}

/// Makes `path` a file of `size` bytes that has only these data.
fn write_sparse(path: &Path, size: u64, data: &[Data]) {
    let file = File::create(path).unwrap();
    file.set_len(size).unwrap();
    for (offset, bytes) in data {
        file.write_all_at(bytes, *offset).unwrap();
    }
}

#[track_caller]
fn assert_huge(path: &Path, data: &[Data]) {
    let file = File::open(path).unwrap();
    let stat = file.metadata().unwrap();
    assert_eq!(stat.len(), HUGE);
    assert!(stat.blocks() * 512 < 64 * KIB as u64, "{stat:?}");
    for (offset, bytes) in data {
        let mut found = vec![9; bytes.len()];
        file.read_exact_at(&mut found, *offset).unwrap();
        assert_eq!(found, *bytes, "at {offset}");
    }
}

#[test]
fn a_terabyte_of_holes_is_fetched_followed_verified_and_restored() {
    if !holes_are_believed() {
        return;
    }
    let pair = Pair::new(&Snapshot::of_data(3, "first"));
    let (early, late) = (HUGE / 3, HUGE - 5);
    let steps: [(u64, [Data; 2]); 3] = [
        (4, [(early, b"early"), (late, b"late")]),
        (5, [(early, b"early"), (late, b"late")]),
        (6, [(early, b""), (HUGE / 2, b"middle")]),
    ];
    for (index, data) in steps {
        let snapshot = Snapshot::of_data(index, "").publish(&pair.source);
        write_sparse(&snapshot.join("data"), HUGE, &data);
        assert!(pair.fetch(&[]).installed().on_wire < 64 * KIB);
        assert_huge(&pair.dest.join(format!("snapshot_{index}/data")), &data);
    }
    assert_huge(
        &pair.dest.join("snapshot_6/data"),
        &[(early, &[0; 5]), (late, &[0; 5])],
    );
    let against = ["verify", "--against", &pair.gateway.url];
    run(snapgate(&against).arg(&pair.dest)).succeeded();
    let node = Scratch::new();
    let flags = ["--peers=10.0.0.1:1", "--raft-meta=meta"];
    restore(&pair.dest, &node.join("snapshot"), &flags).succeeded();
    let restored = node.join("snapshot").join(RESTORED).join("data");
    assert_huge(&restored, &[(HUGE / 2, b"middle")]);

    let damaged = File::options()
        .write(true)
        .open(pair.dest.join("snapshot_6/data"));
    damaged.unwrap().write_all_at(b"x", HUGE / 7).unwrap();
    run(snapgate(&["verify"]).arg(&pair.dest)).failed(1, "damaged");
}

#[test]
fn staged_bytes_do_not_survive_in_a_long_hole() {
    if !holes_are_believed() {
        return;
    }
    let pair = Pair::new(&Snapshot::of_data(4, ""));
    write_sparse(&pair.source.join("snapshot_4/data"), HUGE, &[(0, b"data")]);
    fs::create_dir_all(pair.dest.join(STAGING)).unwrap();
    write_sparse(
        &pair.dest.join(STAGING).join("data"),
        HUGE,
        &[(HUGE / 2, b"stale")],
    );

    pair.fetch(&[]).installed();

    assert_huge(
        &pair.dest.join("snapshot_4/data"),
        &[(0, b"data"), (HUGE / 2, &[0; 5])],
    );
}

#[test]
fn a_manifest_with_impossible_holes_is_refused() {
    let pair = Pair::new(&Snapshot::of_data(4, ""));
    write_sparse(&pair.source.join("snapshot_4/data"), 8 * MIB as u64, &[]);
    for (start, end) in [(1, MIB), (2 * MIB, MIB), (0, 9 * MIB)] {
        let proxy = Proxy::to(&pair.gateway.url);
        let holes = json!([{"start": start, "end": end}]);
        proxy.always(
            Route::Open,
            Fault::rewrite(move |it| it["files"][0]["holes"] = holes.clone()),
        );
        fetch(&proxy.url, &pair.dest, &[]).failed("holes that it cannot have");
    }
}

#[test]
fn holes_that_zfs_invents_in_a_fresh_file_are_not_believed() {
    let zfs = hex::encode(0x2fc1_2fc1_usize.to_ne_bytes());
    let inventing = [
        "--trace=fstatfs,lseek",
        &format!("--inject=fstatfs:poke_exit=@arg2={zfs}"),
        "--inject=lseek:error=ENXIO",
    ];
    let (from, store, dest) = (Scratch::new(), Scratch::new(), Scratch::new());
    write_sparse(
        &from.join("data"),
        9 * MIB as u64,
        &[(5 * MIB as u64, b"data")],
    );
    let mut create = snapgate(&["create", "--index=4", "--term=1", "--from"]);
    let Some(mut create) = tampered(&inventing, create.arg(&*from).arg(&*store)) else {
        return;
    };
    run(&mut create).succeeded();
    let gateway =
        Gateway::start(&mut tampered(&inventing, &Gateway::command(&store, &[])).unwrap());

    let installed = fetch(&gateway.url, &dest, &[]).installed();

    let [copy, original] = [dest.join("snapshot_4/data"), from.join("data")].map(fs::read);
    assert_same_bytes(&copy.unwrap(), &original.unwrap());
    assert!(installed.on_wire < MIB, "{installed:?}");
    let mut verify = tampered(&inventing, snapgate(&["verify"]).arg(&*dest)).unwrap();
    run(&mut verify).succeeded();
}
