//! `snapgate inspect` on local paths.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::harness::*;

fn inspect(path: &Path, flags: &[&str]) -> Finished {
    run(snapgate(&["inspect"]).arg(path).args(flags))
}

#[test]
fn text_form_is_what_jraft_prints() {
    for store in ["counter", "rich", "empty"] {
        let expected = fs::read_to_string(fixture(&format!("{store}.txt"))).unwrap();
        assert_eq!(
            inspect(&fixture(store), &["--text"]).succeeded().stdout,
            expected
        );
    }
}

#[test]
fn json_is_the_manifest_without_the_readers_fields() {
    let gateway = Gateway::serve(&fixture("rich"), &[]);
    let mut manifest = gateway.open().manifest;
    forget_identities(&mut manifest["files"]);
    for field in [
        "id",
        "uri",
        "reader_uri",
        "lease_seconds",
        "features",
        "unpinned",
    ] {
        manifest.as_object_mut().unwrap().remove(field);
    }
    assert_eq!(
        inspect(&fixture("rich"), &["--json"]).succeeded().json(),
        json!({"snapshots": [manifest]})
    );
}

#[test]
fn path_may_be_a_meta_file_a_snapshot_a_store_or_a_tree() {
    let tree = Scratch::new();
    let store = tree.join("node/snapshot");
    let mut snapshot = Snapshot::new(4711)
        .framed(Framing::Braft)
        .file("db/table.sst", "x");
    snapshot.term = 83;
    let directory = snapshot.publish(&store);

    for path in [&directory.join(META), &directory, &store, &*tree] {
        let listing = inspect(path, &["--json"]).succeeded().json();
        assert_eq!(listing["snapshots"][0]["files"][0]["name"], "db/table.sst");
        let table = inspect(path, &[]).succeeded().stdout;
        assert!(
            table.contains("4711") && table.contains("83") && table.contains("braft"),
            "{table}"
        );
    }
}

#[test]
fn broken_store_fails_the_command_without_hiding_the_others() {
    let tree = Scratch::new();
    Snapshot::new(1)
        .listing("lost.sst")
        .publish(&tree.join("a"));
    Snapshot::of_data(2, "x").publish(&tree.join("b"));

    let finished = inspect(&tree, &["--json"]);

    assert_eq!(finished.code, Some(1));
    let snapshots = &finished.json()["snapshots"];
    assert!(snapshots[0]["error"].as_str().unwrap().contains("lost.sst"));
    assert_eq!(snapshots[1]["last_included_index"], 2);
}

#[test]
fn missing_path_and_conflicting_forms_are_refused() {
    let scratch = Scratch::new();
    inspect(&scratch.join("absent"), &[]).failed(1, "absent");
    inspect(&scratch, &["--json", "--text"]).failed(2, "--text");
}

#[test]
fn meta_without_its_required_index_and_term_is_refused() {
    let scratch = Scratch::new();
    let meta = scratch.put(META, Framing::Braft.frame(b"\x0a\0"));
    inspect(&meta, &[]).failed(1, "index");
}
