//! The checksums that Nacos and RheaKV record, which see damage done before a gateway hashed a file.

use std::path::Path;

use crate::harness::*;

/// CRC-64/ECMA-182 a bit at a time, in hex without leading zeros as Java prints it.
fn crc(bytes: &[u8]) -> String {
    let mut crc = 0u64;
    for &byte in bytes {
        crc ^= u64::from(byte) << 56;
        for _ in 0..8 {
            crc = (crc << 1) ^ ((crc >> 63) * 0x42f0_e1eb_a9ea_3693);
        }
    }
    format!("{crc:x}")
}

/// A file's name and its encoded `LocalFileMeta`.
type Entry = (&'static str, Vec<u8>);

fn nacos(key: &str, sum: &str) -> Entry {
    let json = format!(r#"{{"fileMeta":{{"{key}":"{sum}"}}}}"#);
    ("naming_persistent.zip", delimited(1, json.as_bytes()))
}

fn known_kinds(bytes: &[u8]) -> [Entry; 3] {
    let sum = crc(bytes);
    let rheakv = [delimited(1, b"\x01\xfe"), delimited(3, sum.as_bytes())];
    [
        nacos("checkSum", &sum),
        nacos("checksum", &sum),
        ("kv.zip", rheakv.concat()),
    ]
}

fn holding((name, meta): &Entry, bytes: &[u8]) -> Snapshot {
    Snapshot::of_data(5, "another file")
        .listing_with(name, &delimited(2, meta))
        .unlisted(name, bytes)
}

fn verify_and_restore(store: &Path, dest: &Path) -> [Finished; 2] {
    [
        run(snapgate(&["verify"]).arg(store)),
        restore(store, dest, &ALONE),
    ]
}

#[track_caller]
fn assert_accepted(snapshot: &Snapshot) {
    let (store, gateway) = Gateway::with(snapshot, &[]);
    for finished in verify_and_restore(&store, &Scratch::new().join("snapshot")) {
        finished.succeeded();
    }
    fetch(&gateway.url, &Scratch::new(), &[]).installed();
}

#[track_caller]
fn assert_rejected(entry: &Entry, bytes: &[u8]) {
    let (store, gateway) = Gateway::with(&holding(entry, bytes), &[]);
    let node = Scratch::new();
    for finished in verify_and_restore(&store, &node.join("restored")) {
        Fetched(finished).failed(entry.0);
    }
    fetch(&gateway.url, &node.join("fetched"), &["--force"]).failed(entry.0);
    for dest in ["restored", "fetched"] {
        assert_eq!(entries(&node.join(dest)), [""; 0]);
    }
}

#[test]
fn the_tests_own_crc_has_the_standards_check_value() {
    assert_eq!(crc(b"123456789"), "6c40df5f0b497347");
}

#[test]
fn sound_files_pass() {
    let zip = seeded(1, MIB + 3);
    for entry in known_kinds(&zip) {
        assert_accepted(&holding(&entry, &zip));
    }
}

#[test]
fn a_file_damaged_at_the_source_is_named_and_never_published() {
    let zip = seeded(1, MIB + 3);
    let mut flipped = zip.clone();
    flipped[MIB + 2] ^= 1;
    for entry in known_kinds(&zip) {
        for damaged in [&flipped[..], &zip[..MIB], &[]] {
            assert_rejected(&entry, damaged);
        }
    }
}

#[test]
fn a_checksum_without_its_leading_zero_is_still_checked() {
    let mut zips = (1..).map(|seed| seeded(seed, 100));
    let zip = zips.find(|zip| crc(zip).len() < 16).unwrap();
    for entry in known_kinds(&zip) {
        assert_accepted(&holding(&entry, &zip));
        assert_rejected(&entry, b"damaged");
    }
}

#[test]
fn a_reused_file_is_checked_and_the_last_good_backup_stays() {
    let entry = nacos("checksum", &crc(b"sound"));
    let (_store, gateway) = Gateway::with(&holding(&entry, b"damaged"), &[]);
    let dest = Scratch::new();
    let old = Snapshot::new(4).file(entry.0, "damaged").publish(&dest);
    fetch(&gateway.url, &dest, &["--keep", "1"]).failed(entry.0);
    assert!(old.join(entry.0).exists());
    assert!(!dest.join("snapshot_5").exists());
}

#[test]
fn a_fetch_succeeds_once_the_source_has_a_sound_snapshot() {
    let entry = nacos("checksum", &crc(b"sound"));
    let (store, gateway) = Gateway::with(&holding(&entry, b"sOund"), &[]);
    let node = Scratch::new();
    let dest = node.join("snapshot");
    fetch(&gateway.url, &dest, &[]).failed(entry.0);
    let mut next = holding(&entry, b"sound");
    next.index += 1;
    let sound = next.publish(&store);
    fetch(&gateway.url, &dest, &[]).installed();
    assert_holds(&dest, &[&sound]);
}

#[test]
fn an_unknown_kind_never_fails() {
    let wrong = crc(b"other bytes");
    let md5 = "9e107d9d372bb6826bd81d3542a419d6";
    for entry in [
        ("db/000042.sst", delimited(3, wrong.as_bytes())),
        ("other.zip", delimited(3, wrong.as_bytes())),
        ("state.bin", nacos("checksum", &wrong).1),
        ("kv.zip", delimited(3, md5.as_bytes())),
        ("kv.zip", delimited(3, b"sha1:abc")),
        ("kv.zip", delimited(3, b"")),
        ("other.zip", delimited(1, b"\xff not JSON")),
        (
            "other.zip",
            delimited(1, br#"{"fileMeta":{"checksum":17}}"#),
        ),
        nacos("digest", &wrong),
        nacos("checksum", md5),
        nacos("checksum", ""),
    ] {
        assert_accepted(&holding(&entry, b"contents"));
    }
}
