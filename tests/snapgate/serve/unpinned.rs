//! Snapshots with more files than the gateway has descriptors.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::harness::*;

/// Files that say their own name, and one that is larger than the rest.
fn many(index: u64, files: usize) -> Snapshot {
    let names = (1..files).map(|number| format!("db/{number}"));
    let small = names.fold(Snapshot::new(index), |it, name| it.file(&name, &name));
    small.file("large", seeded(index, MIB))
}

/// A gateway with 512 descriptors for pins.
fn serve(root: &Path) -> Gateway {
    let limited = ["prlimit", "--nofile=1024"];
    Gateway::start(&mut launched(&limited, &Gateway::command(root, &[])))
}

#[test]
fn snapshot_with_more_files_than_descriptors_is_served_by_every_route() {
    let (store, dest, unpacked) = (Scratch::new(), Scratch::new(), Scratch::new());
    let original = many(4, 1100).publish(&store);
    let gateway = serve(&store);
    let reader = gateway.open();

    assert_eq!(reader.manifest["unpinned"], 1100 - 256);
    assert_eq!(reader.read("db/1099"), b"db/1099");
    let sums = reader.call("GET", "/checksums").send().expect(200).text();
    assert!(sums.contains(&format!("{}  db/1099\n", blake3::hash(b"db/1099"))));
    let untar = format!("curl -fsS {}/archive | tar x", gateway.url);
    run(&mut bash(&untar, &unpacked)).succeeded();
    assert_same_tree(&unpacked.join("incoming/snapshot_4"), &original);
    fetch(&gateway.url, &dest, &[]).installed();
    assert_holds(&dest, &[&original]);
}

#[test]
fn unpinned_file_that_is_changed_replaced_or_deleted_is_stale_and_the_largest_are_pinned() {
    let store = Scratch::new();
    let original = many(4, 600).publish(&store);
    let gateway = serve(&store);
    let reader = gateway.open();
    let refusal = |name| reader.file("GET", name).send().problem(409, "ESTALE");

    fs::write(original.join("db/1"), "longer").unwrap();
    fs::rename(original.join("db/3"), original.join("db/2")).unwrap();
    assert!(refusal("db/1").contains("changed"));
    assert!(refusal("db/2").contains("changed"));

    rotate(&store, &Snapshot::of_data(5, "new"));
    assert!(refusal("db/4").contains("deleted"));
    let first = json!({"ranges": [{"file": 3, "offset": 0, "count": 4, "block": 16384}]});
    for route in ["/hashes", "/sums", "/blocks"] {
        let answer = reader.call("POST", route).body(&first).send();
        answer.problem(409, "ESTALE");
    }
    reader.call("GET", "/archive").send().problem(409, "ESTALE");
    assert_same_bytes(&reader.read("large"), &seeded(4, MIB));
}

#[test]
fn unpinned_file_that_is_linked_into_the_next_snapshot_outlives_the_rotation() {
    let store = Scratch::new();
    let original = many(4, 600).publish(&store);
    let gateway = serve(&store);
    let reader = gateway.open();

    let next = Snapshot::new(5)
        .listing("db/1")
        .file("db/2", "other")
        .publish(&store);
    fs::hard_link(original.join("db/1"), next.join("db/1")).unwrap();
    fs::remove_dir_all(original).unwrap();

    assert_eq!(reader.read("db/1"), b"db/1");
    reader.file("GET", "db/2").send().problem(409, "ESTALE");
}

#[test]
fn stores_do_not_starve_one_another() {
    let root = Scratch::new();
    let stores = ["a", "b", "c", "d"];
    for store in stores {
        many(4, 300).publish(&root.join(store));
    }
    Snapshot::of_data(4, "x").publish(&root.join("small"));
    let gateway = serve(&root);
    let open = |store| Reader::from(gateway.try_open(json!({"store": store})));

    let readers = stores.map(open);

    assert_eq!(readers[0].manifest["unpinned"], 0);
    assert_eq!(open("small").manifest["unpinned"], 0);
    for reader in &readers {
        assert_eq!(reader.read("db/1"), b"db/1");
    }
}
