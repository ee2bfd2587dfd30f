//! What a snapshot's record holds, and the damage that it shows with no gateway.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use serde_json::json;

use super::*;

#[track_caller]
fn assert_records_the_true_hashes(snapshot: &Path) {
    let describe = |name: &str| {
        let bytes = fs::read(snapshot.join(name)).unwrap();
        json!({ "size": bytes.len(), "blake3": blake3::hash(&bytes).to_string() })
    };
    let mut record = record_of_contents(&snapshot.join(RECORD));
    assert_eq!(record["meta"], describe(META));
    let files = record["files"].as_array_mut().unwrap();
    assert_eq!(files.len(), read_tree(snapshot).len() - 2);
    for file in files {
        let name = file.as_object_mut().unwrap().remove("name").unwrap();
        assert_eq!(*file, describe(name.as_str().unwrap()), "{name}");
    }
}

#[test]
fn it_has_each_files_hash_the_sources_time_and_the_place_of_raft_meta() {
    let site = Site::of(&[]);
    site.take(
        "a",
        &state(4).file("empty", "").file("\"快\"\n", "x"),
        HOUR_1,
    );
    assert_eq!(site.fetch(&[]).only("installed")["taken_at"], HOUR_1);

    assert_records_the_true_hashes(&site.file(""));
    let record = read_record(&site.file(RECORD));
    assert_eq!(record["taken_at"], HOUR_1);
    assert_eq!(record["raft_meta"], "meta-data");
    let verified = verify(&site.backup, &[]).succeeded().json();
    assert_eq!(verified["checked"], true);
    assert_eq!(verified["snapshots"][0]["checked"], true);
    let inspected = run(snapgate(&["inspect"]).arg(&site.backup)).succeeded();
    assert!(inspected.stdout.contains(HOUR_1), "{inspected:?}");
}

#[test]
fn the_hashes_are_true_of_linked_reused_resumed_and_sparse_files() {
    let site = Site::backed_up(&["a"]);
    let mut changed = seeded(1, 700 * KIB);
    changed[300 * KIB] ^= 1;
    let resumed = seeded(2, MIB + 5);
    let next = Snapshot::of_data(5, "new")
        .file("db/table", changed)
        .file("renamed", seeded(1, 700 * KIB))
        .file("resumed", &resumed)
        .file("sparse", "start");
    site.take("a", &next, HOUR_1);
    cut(
        &site.source.join("a/snapshot/snapshot_5/sparse"),
        3 * MIB as u64 + 1,
    );
    fs::create_dir(site.store("a").join(STAGING)).unwrap();
    fs::write(
        site.store("a").join(STAGING).join("resumed"),
        &resumed[..600 * KIB],
    )
    .unwrap();

    assert!(site.fetch(&[]).installed().downloaded < 800 * KIB);

    assert_records_the_true_hashes(&site.store("a").join("snapshot_5"));
}

#[test]
fn a_file_that_is_nearly_all_holes_is_recorded_and_checked_without_hashing_them() {
    const SIZE: u64 = 3 << 30;
    let site = Site::of(&["a"]);
    cut(&site.source.join("a/snapshot/snapshot_4/data"), SIZE);
    site.fetch(&[]).installed();

    // Stored backups have this hash, so it must never change.
    let hash = "sparse:0785a24a4cb36a6d07c9160292cdca11110903cfc4088e4f07b10562f9cde833";
    assert_eq!(read_record(&site.file(RECORD))["files"][0]["blake3"], hash);
    let data = File::options().write(true).open(site.file("data")).unwrap();
    data.write_all_at(&[0; MIB], SIZE / 2).unwrap();
    verify(&site.backup, &[]).succeeded();
    let node = Scratch::new();
    restore(&site.backup, &node, &ALONE[..1]).succeeded();
    let restored = node
        .join("a/snapshot")
        .join(RESTORED)
        .join("data")
        .metadata()
        .unwrap();
    assert!(restored.len() == SIZE && restored.blocks() < 100);

    flip(&site.file("data"), SIZE - 1);
    assert_unsound(&site.backup, "damaged");
}

#[test]
fn a_file_that_is_cut_emptied_grown_flipped_or_gone_fails_all_three_commands() {
    let damages: [Damage; 6] = [
        |file| cut(file, 256 * KIB as u64),
        |file| cut(file, 0),
        |file| cut(file, 700 * KIB as u64 + 1),
        |file| flip(file, 0),
        |file| flip(file, 700 * KIB as u64 - 1),
        |file| fs::remove_file(file).unwrap(),
    ];
    for damage in damages {
        let (site, node) = (Site::backed_up(&["0", "a"]), Scratch::new());
        let ticket = ticket(&site.backup, &[]);
        damage(&site.file("db/table"));

        assert!(assert_unsound(&site.backup, "damaged").contains("db/table"));
        plan(&site.backup, &[]).refused("damaged");
        let restored = restore(&site.backup, &node, &[&ticket]);
        restored.refused("damaged");
        restored.failed(1, "db/table");
        assert_eq!(Vec::from_iter(read_tree(&node).keys()), [""; 0]);
    }
}

#[test]
fn a_flipped_bit_in_any_byte_of_the_meta_is_found() {
    let site = Site::backed_up(&["a"]);
    for at in 0..site.file(META).metadata().unwrap().len() {
        flip(&site.file(META), at);
        assert_unsound(&site.backup, "damaged");
        flip(&site.file(META), at);
    }
}

#[test]
fn a_record_that_is_cut_altered_or_later_is_an_error_and_never_no_record() {
    let damages: [(Damage, _); 4] = [
        (|file| cut(file, 0), "damaged"),
        (|file| cut(file, 100), "damaged"),
        (|file| flip(file, 45), "damaged"),
        (make_later_version, "later_version"),
    ];
    for (damage, code) in damages {
        for name in [&format!("a/snapshot/snapshot_4/{RECORD}"), INVENTORY] {
            let site = Site::backed_up(&["a"]);
            damage(&site.backup.join(name));

            assert!(assert_unsound(&site.backup, code).contains(name));
            plan(&site.backup, &[]).refused(code);
            restore(&site.backup, &Scratch::new(), &ALONE).refused(code);
        }
    }
}

#[test]
fn another_snapshots_record_does_not_pass() {
    let site = Site::backed_up(&["a"]);
    site.take("a", &state(5), HOUR_1);
    site.fetch(&[]).installed();
    fs::copy(
        site.store("a").join("snapshot_5").join(RECORD),
        site.file(RECORD),
    )
    .unwrap();
    assert_unsound(&site.backup, "damaged");
}

#[test]
fn a_file_that_snapshots_share_fails_each_of_them() {
    let site = Site::backed_up(&["a"]);
    site.share_a_file();
    verify(&site.backup, &[]).succeeded();

    flip(&site.file("db/table"), 9);

    let findings = verify(&site.backup, &[]).json()["snapshots"].take();
    assert_eq!(
        by_store(findings.as_array().unwrap(), "code"),
        ["a/snapshot damaged"; 2]
    );
}

#[test]
fn a_snapshot_whose_directory_has_another_index_is_damaged_with_no_record_too() {
    let store = Scratch::new();
    fs::rename(state(4).publish(&store), store.join("snapshot_9")).unwrap();
    assert!(assert_unsound(&store, "damaged").contains("index 4"));
    plan(&store, &[]).refused("damaged");
    fetch(&Gateway::serve(&store, &[]).url, &Scratch::new(), &[]).refused("broken_source");
}

#[test]
fn a_copy_with_no_record_says_that_it_was_not_checked() {
    let store = Scratch::new();
    state(4).publish(&store);
    assert_eq!(verify(&store, &[]).succeeded().json()["checked"], false);
    let text = run(snapgate(&["verify"]).arg(&*store)).succeeded().stdout;
    assert!(text.contains("contents were not checked"), "{text}");
}

#[test]
fn a_seed_gets_no_record_and_has_the_sources_time() {
    for (flags, has_node) in [
        (&["--node", "127.0.0.1:8084"][..], false),
        (&["--if-empty"], false),
        (&["--force"], true),
    ] {
        let (site, node) = (Site::of(&["a", "b"]), Scratch::new());
        if has_node {
            node.put("b/log/log_meta", "");
        }
        fetch(&site.gateway.url, &node, flags).stores(0);

        let files = read_tree(&node);
        assert!(
            !files
                .keys()
                .any(|it| it.ends_with(RECORD) || it.ends_with(INVENTORY))
        );
        assert_eq!(
            Gateway::serve(&node, &[]).snapshots()[0]["taken_at"],
            HOUR_0
        );
    }
}

#[test]
fn both_files_are_ignored_once_a_node_has_started_on_the_backup() {
    let site = Site::backed_up(&["a", "b"]);
    fs::remove_dir_all(site.backup.join("b")).unwrap();
    fs::write(site.file("data"), "the node has changed it").unwrap();
    fs::create_dir(site.backup.join("a/log")).unwrap();
    fs::write(site.backup.join("a/log/CURRENT"), "").unwrap();

    assert_eq!(
        verify(&site.backup, &[]).succeeded().json()["checked"],
        false
    );
    fetch(&Gateway::serve(&site.backup, &[]).url, &Scratch::new(), &[]).installed();
}

#[test]
fn a_record_is_as_private_as_the_most_private_file() {
    let site = Site::of(&["a"]);
    let secret = site.source.join("a/snapshot/snapshot_4/data");
    fs::set_permissions(secret, fs::Permissions::from_mode(0o600)).unwrap();
    site.fetch(&[]).installed();
    assert_eq!(site.file(RECORD).metadata().unwrap().mode() & 0o777, 0o600);
}

#[test]
fn a_source_cannot_list_a_file_in_the_records_place() {
    let site = Site::of(&[]);
    site.take("a", &state(4).file(RECORD, "{}"), HOUR_0);
    fs::remove_file(site.source.join("a/snapshot/snapshot_4").join(RECORD)).unwrap();
    assert!(site.fetch(&[]).refused("broken_source").contains("record"));
}
