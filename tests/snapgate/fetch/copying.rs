//! A first copy of one store.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};

use serde_json::json;

use super::Pair;
use crate::harness::*;

#[test]
fn a_snapshot_that_jraft_wrote_arrives_byte_for_byte() {
    for (store, name) in [("counter", "snapshot_1"), ("rich", "snapshot_42")] {
        let (gateway, dest) = (Gateway::serve(&fixture(store), &[]), Scratch::new());
        fetch(&gateway.url, &dest, &[]).installed();
        assert_holds(&dest, &[&fixture(store).join(name)]);
    }
}

#[test]
fn the_result_describes_the_copy_and_the_reader_is_released() {
    let pair = Pair::new(&Snapshot::of_data(4, seeded(1, 100)));

    let mut store = pair.fetch(&[]).only("installed");

    let fields = store.as_object_mut().unwrap();
    assert!(fields.remove("taken_at").unwrap().is_string());
    assert!(fields.remove("seconds").unwrap().is_number());
    assert!(fields.remove("bytes_on_wire").unwrap().as_u64().unwrap() >= 100);
    assert_eq!(
        store,
        json!({"store": ".", "status": "installed", "path": pair.dest.join("snapshot_4"),
               "last_included_index": 4, "last_included_term": 1, "files": 1,
               "bytes": 100, "bytes_downloaded": 100, "bytes_reused": 0})
    );
    pair.assert_copied(4, &[]);
    assert_eq!(pair.open_readers(), 0);
}

#[test]
fn a_braft_snapshot_keeps_its_name_and_its_leading_slashes() {
    let snapshot = Snapshot::new(4)
        .framed(Framing::Braft)
        .listing("/meta_info.sst")
        .unlisted("meta_info.sst", "x");
    let pair = Pair::new(&snapshot);
    pair.fetch(&[]).installed();
    let original = pair.source.join("snapshot_00000000000000000004");
    assert_holds(&pair.dest, &[&original]);
    pair.fetch(&[]).only("up_to_date");
}

#[test]
fn files_of_every_awkward_size_arrive() {
    let edges = [KIB, 16 * KIB, 256 * KIB, MIB].map(|edge| [edge - 1, edge, edge + 1]);
    let mut snapshot = Snapshot::new(4);
    for size in [[0, 1, 16]].into_iter().chain(edges).flatten() {
        snapshot = snapshot
            .file(&format!("random/{size}"), seeded(size as u64, size))
            .file(&format!("text/{size}"), vec![b'a'; size])
            .file(&format!("zeros/{size}"), vec![0; size]);
    }
    let pair = Pair::new(&snapshot);
    pair.fetch(&[]).installed();
    pair.assert_copied(4, &[]);
}

#[test]
fn more_files_than_fetch_may_open_at_once_arrive() {
    let snapshot = (0..600).fold(Snapshot::new(4), |snapshot, n| {
        snapshot.file(&format!("{}/{n}", n % 7), seeded(n, 300))
    });
    let pair = Pair::new(&snapshot);
    let fetch = Fetch::new(&[&pair.gateway.url], &pair.dest, &[]);
    fetch.after("ulimit -n 256", &[]).run().installed();
    pair.assert_copied(4, &[]);
}

#[test]
fn unlisted_files_and_older_snapshots_stay_behind() {
    let pair = Pair::new(&Snapshot::of_data(10, "new").unlisted("marker", "x"));
    Snapshot::of_data(9, "old").publish(&pair.source);
    pair.fetch(&[]).installed();
    assert_eq!(entries(&pair.dest), ["snapshot_10"]);
    assert_eq!(
        entries(&pair.dest.join("snapshot_10")),
        [RECORD, META, "data"]
    );
}

#[test]
fn a_second_fetch_is_up_to_date() {
    let pair = Pair::new(&Snapshot::of_data(4, "x"));
    pair.fetch(&[]).installed();
    assert_eq!(pair.fetch(&[]).only("up_to_date")["bytes_downloaded"], 0);
    pair.assert_copied(4, &[]);
}

#[test]
fn a_newer_replica_is_ahead_and_stays() {
    let pair = Pair::upgrading(&Snapshot::of_data(10, "new"), &Snapshot::of_data(9, "old"));
    pair.fetch(&[]).only("ahead");
    assert_eq!(entries(&pair.dest), ["snapshot_10"]);
}

#[test]
fn holes_stay_holes() {
    let pair = Pair::new(&Snapshot::of_data(4, ""));
    let file = File::create(pair.source.join("snapshot_4/data")).unwrap();
    file.set_len(32 * MIB as u64).unwrap();
    file.write_all_at(&seeded(1, 5000), 9 * MIB as u64 + 1)
        .unwrap();

    let installed = pair.fetch(&[]).installed();

    pair.assert_copied(4, &[]);
    let copy = fs::metadata(pair.dest.join("snapshot_4/data")).unwrap();
    assert!(copy.blocks() * 512 < MIB as u64, "{} blocks", copy.blocks());
    assert!(installed.on_wire < MIB, "{installed:?}");
}

#[test]
fn compressible_data_is_compressed_on_a_slow_link() {
    let pair = Pair::new(&Snapshot::of_data(4, "key=value\n".repeat(800 * KIB)));
    pair.gateway.set_throttle(Some(16 * MIB));
    let installed = pair.fetch(&[]).installed();
    assert!(installed.on_wire < installed.downloaded, "{installed:?}");
    pair.assert_copied(4, &[]);
}

#[test]
fn the_copy_is_writable_by_its_owner_and_no_more_readable_than_the_source() {
    let modes = [
        ("private", 0o600, 0o600),
        ("frozen", 0o444, 0o644),
        ("group", 0o640, 0o640),
        ("open", 0o666, 0o644),
        ("setuid", 0o4755, 0o755),
        (META, 0o400, 0o600),
        (".", 0o700, 0o700),
    ];
    let files = modes[..5].iter();
    let pair = Pair::new(&files.fold(Snapshot::new(4), |all, (name, ..)| all.file(name, name)));
    for (name, mode, _) in modes {
        let path = pair.source.join("snapshot_4").join(name);
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    let fetch = Fetch::new(&[&pair.gateway.url], &pair.dest, &[]);
    fetch.after("umask 022", &[]).run().installed();

    for (name, _, wanted) in modes {
        let copy = fs::metadata(pair.dest.join("snapshot_4").join(name)).unwrap();
        let mode = copy.mode() & 0o7777;
        assert_eq!(mode, wanted, "{name} has mode {mode:o}");
    }
}
