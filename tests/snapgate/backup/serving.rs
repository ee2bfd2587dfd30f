//! A gateway in front of a backup.

use super::*;

#[test]
fn a_copy_of_a_backup_has_the_same_record() {
    let (site, copy) = (Site::backed_up(&["a"]), Scratch::new());
    // As `cp -r` or an object store would.
    File::open(site.file(META))
        .unwrap()
        .set_modified(SystemTime::now())
        .unwrap();
    let gateway = Gateway::serve(&site.backup, &[]);
    assert_eq!(gateway.snapshots()[0]["taken_at"], HOUR_0);

    fetch(&gateway.url, &copy, &[]).installed();

    assert_same_tree(&copy.join("a"), &site.backup.join("a"));
    let [copied, original] = [&*copy, &site.backup]
        .map(|top| record_of_contents(&top.join("a/snapshot/snapshot_4").join(RECORD)));
    assert_eq!(copied, original);
    let reader = gateway.open();
    assert_eq!(reader.names(), ["data", "db/table"]);
    reader.file("GET", RECORD).send().expect(404);
}

#[test]
fn no_client_gets_a_whole_copy_of_a_file_that_has_rotted() {
    let site = Site::backed_up(&["a"]);
    flip(&site.file("db/table"), 9);
    let gateway = Gateway::serve(&site.backup, &[]);

    for flags in [&[][..], &["--node", "127.0.0.1:8084"]] {
        let dest = Scratch::new();
        assert!(
            fetch(&gateway.url, &dest, flags)
                .refused("broken_source")
                .contains("db/table")
        );
        assert_eq!(entries(&dest.join("a/snapshot")), [""; 0]);
    }
    let reader = gateway.open();
    assert_eq!(reader.read("data"), b"state 4");
    assert!(reader.file("GET", "db/table").start().cut().len() < 700 * KIB);
    gateway.call("GET", "/archive").start().cut();
    let checksums = reader.call("GET", "/checksums").send().expect(200).text();
    assert!(checksums.contains(&format!(
        "{}  db/table",
        blake3::hash(&seeded(1, 700 * KIB))
    )));
}

#[test]
fn a_copy_that_shares_the_rot_is_not_called_up_to_date() {
    let (site, copy) = (Site::backed_up(&["a"]), Scratch::new());
    flip(&site.file("data"), 0);
    Snapshot::copy(&site.backup.join("a"), &copy.join("a"));
    fs::remove_file(copy.join("a/snapshot/snapshot_4").join(RECORD)).unwrap();
    fetch(&Gateway::serve(&site.backup, &[]).url, &copy, &[]).refused("broken_source");
}

#[test]
fn a_healthy_source_is_used_when_the_backup_fails() {
    let site = Site::backed_up(&["a"]);
    flip(&site.file("data"), 0);
    let (damaged, dest) = (Gateway::serve(&site.backup, &[]), Scratch::new());
    Fetch::new(&[&damaged.url, &site.gateway.url], &dest, &[])
        .run()
        .installed();
    assert_same_tree(&dest.join("a/snapshot"), &site.source.join("a/snapshot"));
}

#[test]
fn a_wrong_size_meta_or_record_makes_the_snapshot_broken() {
    let damages: [(&str, Damage); 4] = [
        ("data", |file| cut(file, 1)),
        (META, |file| flip(file, 38)),
        (RECORD, |file| cut(file, 9)),
        (RECORD, make_later_version),
    ];
    for (name, damage) in damages {
        let site = Site::backed_up(&["a"]);
        let gateway = Gateway::serve(&site.backup, &[]);
        let _pinned = gateway.open();
        damage(&site.file(name));

        assert!(
            gateway.snapshots()[0]["error"]
                .as_str()
                .unwrap()
                .contains(name)
        );
        let refusal = gateway.try_open(serde_json::json!({})).problem(500, "EIO");
        assert!(refusal.contains(name), "{refusal}");
    }
}

#[test]
fn a_gateway_that_tells_no_time_or_place_still_makes_a_backup() {
    let site = Site::of(&["a"]);
    let proxy = Proxy::to(&site.gateway.url);
    let as_released = |manifest: &mut Value| {
        let fields = manifest.as_object_mut().unwrap();
        fields.retain(|name, _| !["taken_at", "raft_meta"].contains(&name.as_str()));
    };
    proxy.always(Route::Open, Fault::rewrite(as_released));
    let before = mark_time();

    fetch(&proxy.url, &site.backup, &[]).installed();

    plan(&site.backup, &["--at", &before]).refused("no_snapshot");
    let ticket = ticket(&site.backup, &["--at", &mark_time()]);
    restore(&site.backup, &Scratch::new(), &[&ticket]).refused("raft_meta");
}

#[test]
fn a_backup_that_has_lost_a_store_its_newest_snapshot_or_its_inventory_cannot_be_copied() {
    let damages: [(&str, Damage); 3] = [
        ("b", |path| fs::remove_dir_all(path).unwrap()),
        ("b/snapshot/snapshot_5", |path| {
            fs::remove_dir_all(path).unwrap()
        }),
        (INVENTORY, |path| cut(path, 9)),
    ];
    for (name, damage) in damages {
        let (site, copy) = (Site::backed_up(&["a", "b"]), Scratch::new());
        site.take("b", &state(5), HOUR_1);
        site.fetch(&[]).stores(0);
        damage(&site.backup.join(name));

        fetch(&Gateway::serve(&site.backup, &[]).url, &copy, &[]).failed(name);

        assert_unsound(&copy, "missing_store");
    }
}

#[test]
fn a_dropped_group_does_not_come_back_in_a_copy() {
    let (site, copy) = (Site::backed_up(&["a", "b"]), Scratch::new());
    fs::remove_dir_all(site.source.join("b")).unwrap();
    site.fetch(&[]).stores(0);
    verify(&site.backup, &["--against", &site.gateway.url]).succeeded();
    fetch(&Gateway::serve(&site.backup, &[]).url, &copy, &[]).installed();
    assert_eq!(entries(&copy), ["a"]);
}
