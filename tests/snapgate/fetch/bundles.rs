//! The small stores of a large tree share their requests and their syncs.

use std::fs;

use serde_json::json;

use crate::harness::*;

const STORES: usize = 40;

fn tree(index: u64) -> Scratch {
    let tree = Scratch::new();
    for number in 0..STORES {
        let snapshot = Snapshot::of_data(index, format!("group {number} at {index}"));
        let snapshot = snapshot
            .file("db/same", seeded(1, 20 * KIB))
            .file("empty", "");
        snapshot.publish(&tree.join(format!("{number}/snapshot")));
    }
    tree
}

/// Fetches the whole tree through a proxy that has first been given to `prepare`.
#[track_caller]
fn copy(source: &Scratch, prepare: impl FnOnce(&Proxy)) -> Proxy {
    let (gateway, dest) = (Gateway::serve(source, &[]), Scratch::new());
    let proxy = Proxy::to(&gateway.url);
    prepare(&proxy);
    fetch(&proxy.url, &dest, &[]).stores(0);
    assert_same_tree(&dest, source);
    run(snapgate(&["verify"]).arg(&*dest)).succeeded();
    proxy
}

#[test]
fn only_stores_with_large_or_many_files_get_readers() {
    let source = tree(4);
    Snapshot::of_data(4, seeded(2, MIB)).publish(&source.join("large/snapshot"));
    let many = (0..65).fold(Snapshot::new(4), |it, name| it.file(&name.to_string(), "x"));
    many.publish(&source.join("many/snapshot"));

    let proxy = copy(&source, |_| ());

    assert_eq!(proxy.requests(Route::Open).len(), 2);
    assert_eq!(proxy.requests(Route::Bundle).len(), 2);
}

#[test]
fn stores_that_no_bundle_brings_whole_are_copied_one_by_one() {
    let released = Fault::answer(404, &[], "there is no such route");
    let faults = [released, Fault::FlipAt(100 * KIB), Fault::CutAt(100 * KIB)];
    for fault in faults {
        let proxy = copy(&tree(4), |proxy| proxy.always(Route::Bundle, fault));
        assert!(proxy.requests(Route::Open).len() > STORES / 2);
    }
}

#[test]
fn stores_that_are_left_out_take_turns_at_the_readers() {
    let (source, dest) = (tree(4), Scratch::new());
    let gateway = Gateway::serve(&source, &["--max-readers=5"]);
    let proxy = Proxy::to(&gateway.url);
    proxy.always(Route::Bundle, Fault::CutAt(100));
    fetch(&proxy.url, &dest, &[]).stores(0);
    assert_eq!(proxy.requests(Route::Open).len(), STORES);
}

#[test]
fn a_gateway_that_has_gone_is_waited_for_once_and_not_for_each_store() {
    let (source, dest) = (tree(4), Scratch::new());
    let gateway = Gateway::serve(&source, &[]);
    let proxy = Proxy::to(&gateway.url);
    proxy.always(Route::Bundle, Fault::CutAt(100));
    proxy.always(
        Route::Open,
        Fault::answer(502, &[], "no gateway is behind this proxy"),
    );

    let stores = fetch(&proxy.url, &dest, &["--timeout=300ms"]).stores(1);

    assert!(
        stores.iter().all(|it| it["code"] == "unreachable"),
        "{stores:?}"
    );
    let at_once = stores
        .iter()
        .filter(|it| it["reason"].to_string().contains("earlier store"));
    assert!(at_once.count() > STORES / 2, "{stores:?}");
}

#[test]
fn a_later_round_downloads_only_the_stores_that_have_moved_on_and_prunes_them() {
    let (old, new, dest) = (tree(4), tree(5), Scratch::new());
    fetch(&Gateway::serve(&old, &[]).url, &dest, &[]).stores(0);
    rotate(&new.join("0/snapshot"), &Snapshot::of_data(5, "changed"));
    fs::remove_dir_all(new.join("1")).unwrap();
    fs::rename(old.join("1"), new.join("1")).unwrap();

    let stores = fetch(&Gateway::serve(&new, &[]).url, &dest, &["--keep=1"]).stores(0);

    assert_same_tree(&dest, &new);
    for store in stores {
        let (status, downloaded) = match store["store"].as_str().unwrap() {
            "1/snapshot" => ("up_to_date", &json!(0)),
            _ => ("installed", &store["bytes"]),
        };
        assert_eq!(
            (&store["status"], &store["bytes_downloaded"]),
            (&json!(status), downloaded)
        );
    }
}

#[test]
fn a_bundle_of_a_backup_does_not_pass_on_its_damage() {
    let (source, backup, copy) = (tree(4), Scratch::new(), Scratch::new());
    fetch(&Gateway::serve(&source, &[]).url, &backup, &[]).stores(0);
    fs::write(backup.join("7/snapshot/snapshot_4/data"), "group 8 at 4").unwrap();

    let stores = fetch(&Gateway::serve(&backup, &[]).url, &copy, &[]).stores(1);

    let failed = Vec::from_iter(stores.iter().filter(|it| it["status"] != "installed"));
    assert!(
        matches!(failed[..], [only] if only["store"] == "7/snapshot"),
        "{failed:?}"
    );
    assert_eq!(entries(&copy.join("7/snapshot")), [""; 0]);
}

#[test]
fn a_bundle_leaves_out_what_it_cannot_read_and_refuses_a_bad_list() {
    let source = tree(4);
    fs::remove_file(source.join("0/snapshot/snapshot_4/data")).unwrap();
    let gateway = Gateway::serve(&source, &[]);
    let ask = |store: &str| {
        gateway
            .call("POST", "/bundle")
            .body(json!({"stores": [store]}))
            .send()
    };
    let left_out = [&[0; 8][..], blake3::hash(&[]).as_bytes()].concat();
    for store in ["0/snapshot", "nonesuch", "1"] {
        assert_eq!(ask(store).expect(200).body, left_out);
    }
    ask("../elsewhere").problem(400, "EREQUEST");
    let too_many = json!({ "stores": vec!["1/snapshot"; 65] });
    gateway
        .call("POST", "/bundle")
        .body(too_many)
        .send()
        .problem(400, "EREQUEST");
}
