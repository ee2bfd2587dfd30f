//! Whole-file checksums, and the block routes that fetch uses.

use std::fs;

use blake3::hazmat::HasherExt;
use serde_json::{Value, json};

use crate::harness::*;

fn ranges(file: i64, offset: usize, count: usize, block: usize) -> Value {
    json!({"ranges": [{"file": file, "offset": offset, "count": count, "block": block}]})
}

#[test]
fn checksums_are_blake3_of_every_file_and_the_meta() {
    let sizes = [
        0,
        1,
        1025,
        16 * KIB,
        256 * KIB,
        256 * KIB + 1,
        768 * KIB,
        5 * MIB + 3,
    ];
    let snapshot = sizes.iter().fold(Snapshot::new(4), |snapshot, &size| {
        snapshot.file(&format!("数据/{size} bytes"), seeded(1, size))
    });
    let (store, gateway) = Gateway::with(&snapshot, &[]);
    let mut wanted: Vec<String> = read_tree(&store.join("snapshot_4"))
        .iter()
        .map(|(name, bytes)| format!("{}  {}", blake3::hash(bytes), name.display()))
        .collect();
    wanted.sort();

    for _cached in [false, true] {
        let answer = gateway.open().call("GET", "/checksums").send().expect(200);
        let mut lines: Vec<String> = answer.text().lines().map(String::from).collect();
        lines.sort();
        assert_eq!(lines, wanted);
    }
}

#[test]
fn a_backslash_in_a_name_is_escaped_as_b3sum_does() {
    let (_store, gateway) = Gateway::with(&Snapshot::new(4).file(r"a\b", "x"), &[]);
    let text = gateway.open().call("GET", "/checksums").send().text();
    let line = format!(r"\{}  a\\b", blake3::hash(b"x"));
    assert!(text.lines().any(|got| got == line), "{text}");
}

#[test]
fn a_snapshot_replaced_under_the_same_index_gets_new_checksums() {
    let (store, gateway) = Gateway::with(&Snapshot::of_data(4, "x"), &[]);
    for seed in 0..3 {
        let data = seeded(seed, 300 * KIB);
        Snapshot::of_data(4, &data).publish(&store);
        let reader = gateway.open();
        let text = reader.call("GET", "/checksums").send().text();
        assert!(text.contains(blake3::hash(&data).to_hex().as_str()));
        reader.release();
    }
}

#[test]
fn a_file_that_changed_is_not_vouched_for_from_the_cache() {
    let data = seeded(1, 300 * KIB);
    let (store, gateway) = Gateway::with(&Snapshot::of_data(4, &data), &[]);
    let checksums = || gateway.open().call("GET", "/checksums").send().text();
    assert!(checksums().contains(blake3::hash(&data).to_hex().as_str()));
    let changed = seeded(2, 301 * KIB);
    fs::write(store.join("snapshot_4/data"), &changed).unwrap();
    // The first open may be the one that notices the change.
    let noticing = gateway.open();
    drop(noticing.file("GET", "data").start());
    assert!(checksums().contains(blake3::hash(&changed).to_hex().as_str()));
}

#[test]
fn block_hashes_are_blake3_subtree_values() {
    let data = seeded(1, 600 * KIB + 1);
    let (_store, gateway) = Gateway::with(&Snapshot::of_data(4, &data), &[]);
    let reader = gateway.open();
    for block in [16 * KIB, 256 * KIB] {
        let wanted: Vec<u8> = (1..)
            .zip(data[block..].chunks(block))
            .flat_map(|(at, bytes)| {
                blake3::Hasher::new()
                    .set_input_offset(at * block as u64)
                    .update(bytes)
                    .finalize_non_root()
            })
            .collect();
        let body = ranges(0, block, data.len() - block, block);
        let answer = reader.call("POST", "/hashes").body(body).send().expect(200);
        assert_same_bytes(&answer.body, &wanted);
    }
}

#[test]
fn a_blocks_sum_is_the_polynomial_of_its_first_kibibyte() {
    let data = seeded(1, 32 * KIB + 7);
    let (_store, gateway) = Gateway::with(&Snapshot::of_data(4, &data), &[]);
    let add = |sum: u64, &byte: &u8| {
        sum.wrapping_add(byte.into())
            .wrapping_mul(0x9e3779b97f4a7c15)
    };
    let sum = |block: &[u8]| block.iter().take(KIB).fold(0, add).to_be_bytes();

    let request = gateway.open().call("POST", "/sums");
    let answer = request
        .body(ranges(0, 0, data.len(), 16 * KIB))
        .send()
        .expect(200);

    assert_eq!(
        answer.body,
        Vec::from_iter(data.chunks(16 * KIB).flat_map(sum))
    );
}

#[test]
fn bad_ranges_are_refused_before_any_byte_is_sent() {
    let (_store, gateway) = Gateway::with(&Snapshot::of_data(4, seeded(1, MIB)), &[]);
    let reader = gateway.open();
    let block = 16 * KIB;
    for route in ["/hashes", "/sums", "/blocks"] {
        for body in [
            json!({}),
            json!({"ranges": [], "zsdt": 1}),
            ranges(-1, 0, block, block),
            ranges(0, 1, block, block),
            ranges(0, 0, block, 0),
            ranges(0, 0, block, 1000),
            ranges(0, 2 * MIB, block, block),
            ranges(0, block, usize::MAX, block),
        ] {
            let answer = reader.call("POST", route).body(&body).send();
            assert_eq!(answer.status, 400, "{route} {body}");
            answer.problem(400, "EREQUEST");
        }
        let unlisted = reader.call("POST", route).body(ranges(7, 0, 1, block));
        assert!(matches!(unlisted.send().status, 400 | 404));
    }
    reader.release();
    reader
        .call("GET", "/checksums")
        .send()
        .problem(404, "ENOENT");
}
