//! `POST /readers`, the manifest, and release.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::*;

#[test]
fn opening_answers_with_the_manifest_and_its_location() {
    let store = Scratch::new();
    let mut snapshot = Snapshot::of_data(4, "12345");
    snapshot.term = 9;
    set_permissions(
        snapshot.publish(&store).join("data"),
        Permissions::from_mode(0o640),
    )
    .unwrap();
    let gateway = Gateway::serve(&store, &[]);

    let answer = gateway.call("POST", "/readers").body("").send().expect(201);

    let mut manifest = answer.json();
    forget_identities(&mut manifest["files"]);
    let id = manifest["id"].as_str().unwrap();
    assert_eq!(hex::decode(id).unwrap().len(), 16);
    let expected = json!({
        "uri": format!("{}/files/{id}", gateway.url),
        "reader_uri": format!("{}/readers/{id}", gateway.url),
        "lease_seconds": 300, "store": ".", "directory": "snapshot_4", "format": "jraft",
        "last_included_index": 4, "last_included_term": 9,
        "peers": snapshot.peers, "old_peers": [], "learners": [], "old_learners": [], "size": 5,
        "files": [{"name": "data", "size": 5, "mode": "0640", "source": "local",
                   "checksum": null, "user_meta": null}],
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(manifest.get(field), Some(value), "{field}");
    }
    assert_eq!(manifest["reader_uri"], answer.header("location"));
    assert_eq!(
        gateway.get(&format!("/readers/{id}")).expect(200).json(),
        manifest
    );
    assert_ne!(gateway.open().field("id"), id);
}

#[test]
fn newest_is_the_highest_number_and_index_picks_another() {
    let (store, gateway) = Gateway::with(&Snapshot::of_data(10, "ten"), &[]);
    Snapshot::of_data(9, "nine").publish(&store);

    assert_eq!(gateway.open().read("data"), b"ten");
    assert_eq!(
        Reader::from(gateway.try_open(json!({"index": 9}))).read("data"),
        b"nine"
    );
    gateway.try_open(json!({"index": 8})).problem(404, "ENOENT");
    gateway
        .try_open(json!({"store": "absent"}))
        .problem(404, "ENOENT");
}

#[test]
fn body_is_json_under_any_content_type() {
    let (_store, gateway) = Gateway::with(&Snapshot::new(4), &[]);
    for kind in [
        "application/json",
        "application/x-www-form-urlencoded",
        "text/plain",
    ] {
        let call = gateway
            .call("POST", "/readers")
            .header("content-type", kind);
        call.body(r#"{"store": ".", "index": 4}"#)
            .send()
            .expect(201);
    }
}

#[test]
fn bad_body_is_refused() {
    let (_store, gateway) = Gateway::with(&Snapshot::new(4), &[]);
    for body in [
        "{",
        "index=4",
        "[]",
        r#"[".", 4]"#,
        r#"{"indx": 4}"#,
        r#"{"index": 4, "index": 4}"#,
        r#"{"index": "four"}"#,
        r#"{"index": -1}"#,
        r#"{"index": 4} and more"#,
    ] {
        println!("{body}");
        gateway
            .call("POST", "/readers")
            .body(body)
            .send()
            .problem(400, "EREQUEST");
    }
}

#[test]
fn unknown_query_parameter_is_refused_except_by_probes() {
    let (_store, gateway) = Gateway::with(&Snapshot::new(4), &[]);
    let reader = gateway.open();
    for call in [
        gateway.call("POST", "/readers?index=4").body(""),
        gateway.call("GET", "/snapshots?x=1"),
        gateway.call("GET", "/throttle?x=1"),
        reader.call("GET", "?x=1"),
        reader.call("GET", "/meta?x=1"),
        reader.call("DELETE", "?x=1"),
    ] {
        call.send().problem(400, "EREQUEST");
    }
    gateway.get("/healthz?x=1").expect(200);
    gateway.get("/readyz?x=1").expect(200);
}

#[test]
fn meta_is_served_bare_and_as_on_disk_in_both_framings() {
    for (framing, format) in [(Framing::Jraft, "jraft"), (Framing::Braft, "braft")] {
        let snapshot = Snapshot::of_data(300, "x").framed(framing);
        let (_store, gateway) = Gateway::with(&snapshot, &[]);
        let reader = gateway.open();

        assert_eq!(reader.field("format"), format);
        assert_eq!(reader.field("directory"), framing.directory(300));
        assert_eq!(reader.read(META), snapshot.meta_file());
        assert_eq!(
            reader.call("GET", "/meta").send().expect(200).body,
            snapshot.message()
        );
    }
}

#[test]
fn either_url_releases_its_reader_and_no_other() {
    let (_store, gateway) = Gateway::with(&Snapshot::of_data(4, "x"), &[]);
    let other = gateway.open();
    for url in ["uri", "reader_uri"] {
        let reader = gateway.open();
        Call::new("DELETE", reader.field(url)).send().expect(204);

        reader.assert_gone();
        reader.file("GET", "data").send().problem(404, "ENOENT");
        reader.call("DELETE", "").send().problem(404, "ENOENT");
    }
    assert_eq!(other.read("data"), b"x");
}

#[test]
fn urls_follow_the_request_host_unless_one_is_advertised() {
    let (store, gateway) = Gateway::with(&Snapshot::new(4), &[]);
    let call = gateway
        .call("POST", "/readers")
        .header("host", "localhost:7")
        .body("");
    assert!(
        Reader::from(call.send())
            .field("uri")
            .starts_with("http://localhost:7/files/")
    );

    let advertised = Gateway::serve(&store, &["--advertise", "https://node.example/raft/"]);
    assert!(
        advertised
            .open()
            .field("uri")
            .starts_with("https://node.example/raft/files/")
    );
}

#[test]
fn unknown_routes_readers_and_methods_are_problems_too() {
    let (_store, gateway) = Gateway::with(&Snapshot::of_data(4, "x"), &[]);
    let unknown = format!("/files/{}/data", "0".repeat(32));
    for path in ["/nothing", "/readers/not-an-id", "/files/7/data", &unknown] {
        gateway.get(path).problem(404, "ENOENT");
    }
    let answer = gateway.open().file("PUT", "data").body("").send();
    assert!(answer.header("allow").contains("GET"));
    answer.problem(405, "EREQUEST");
}

#[test]
fn oversized_body_is_refused() {
    let (_store, gateway) = Gateway::with(&Snapshot::new(4), &[]);
    let padded = format!("{{}}{}", " ".repeat(65 * KIB));
    gateway
        .call("POST", "/readers")
        .body(padded)
        .send()
        .problem(413, "EREQUEST");
}
