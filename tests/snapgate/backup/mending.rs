//! `fetch` over a backup that has been damaged.

use std::os::unix::fs::MetadataExt;

use super::*;

#[track_caller]
fn assert_sound(site: &Site) {
    assert_holds(
        &site.store("a"),
        &[&site.source.join("a/snapshot/snapshot_4")],
    );
    assert_eq!(
        verify(&site.backup, &[]).succeeded().json()["checked"],
        true
    );
    site.fetch(&[]).only("up_to_date");
}

/// Deletes the snapshot that a repair has set aside, and returns its file `name`.
#[track_caller]
fn take_displaced(site: &Site, name: &str) -> Vec<u8> {
    let aside = site.store("a").join(".snapgate-displaced-4-0");
    let bytes = fs::read(aside.join(name)).unwrap();
    fs::remove_dir_all(aside).unwrap();
    bytes
}

#[test]
fn any_damage_is_repaired_with_only_the_damaged_blocks() {
    let damages: [(&str, Damage, usize); 8] = [
        ("db/table", |file| flip(file, 300_000), 16 * KIB),
        ("db/table", |file| cut(file, 512 * KIB as u64), 188 * KIB),
        ("db/table", |file| cut(file, MIB as u64), 0),
        ("data", |file| fs::remove_file(file).unwrap(), 7),
        (META, |file| flip(file, 38), 0),
        (META, |file| fs::remove_file(file).unwrap(), 0),
        (RECORD, |file| cut(file, 9), 0),
        (RECORD, |file| flip(file, 45), 0),
    ];
    for (name, damage, downloaded) in damages {
        let site = Site::backed_up(&["a"]);
        damage(&site.file(name));

        let fetched = site.fetch(&[]);

        assert_eq!(
            fetched.only("repaired")["bytes_downloaded"],
            downloaded,
            "{name}"
        );
        assert!(fetched.0.stderr.contains(name), "{fetched:?}");
        assert_sound(&site);
    }
}

#[test]
fn a_repair_never_writes_through_a_link_that_an_older_snapshot_shares() {
    let site = Site::backed_up(&["a"]);
    let newer = site.share_a_file();
    flip(&newer, 9);
    let older = read_tree(&site.file(""));

    site.fetch(&[]).only("repaired");

    assert!(read_tree(&site.file("")) == older);
    assert_same_bytes(&fs::read(newer).unwrap(), &seeded(1, 700 * KIB));
}

#[test]
fn a_damaged_file_is_not_carried_into_the_next_snapshot() {
    let site = Site::backed_up(&["a"]);
    flip(&site.file("db/table"), 600_000);
    site.take("a", &state(5), HOUR_1);
    assert!(site.fetch(&["--keep", "1"]).installed().downloaded < 17 * KIB);
    verify(&site.backup, &[]).succeeded();
}

#[test]
fn a_sound_snapshot_with_no_record_gets_one_and_is_not_otherwise_touched() {
    let site = Site::backed_up(&["a"]);
    let record = record_of_contents(&site.file(RECORD));
    fs::remove_file(site.file(RECORD)).unwrap();
    let inode = || site.file("").metadata().unwrap().ino();
    let before = inode();

    site.fetch(&[]).only("up_to_date");

    assert_eq!(inode(), before);
    assert_eq!(record_of_contents(&site.file(RECORD)), record);
    assert_sound(&site);
}

#[test]
fn with_no_sound_record_either_side_may_have_rotted_and_neither_is_lost() {
    let damages: [Damage; 2] = [|file| fs::remove_file(file).unwrap(), |file| cut(file, 9)];
    for damage in damages {
        let site = Site::backed_up(&["a"]);
        damage(&site.file(RECORD));
        site.source.put("a/snapshot/snapshot_4/data", "rotten!");

        let fetched = site.fetch(&["--keep=1"]);

        fetched.only("repaired");
        assert!(fetched.0.stderr.contains("displaced"), "{fetched:?}");
        site.fetch(&["--keep=1"]).only("up_to_date");
        assert_eq!(take_displaced(&site, "data"), b"state 4");
        assert_sound(&site);
    }
}

#[test]
fn a_seed_is_up_to_date_only_with_the_sources_bytes() {
    let (site, seed) = (Site::of(&["a"]), ["--node", "127.0.0.1:8084"]);
    site.fetch(&seed).installed();
    site.fetch(&seed).only("up_to_date");
    flip(&site.file("data"), 0);
    site.fetch(&seed).only("repaired");
    assert_eq!(entries(&site.file("")), [META, "data", "db"]);
    assert_eq!(fs::read(site.file("data")).unwrap(), b"state 4");
}

#[test]
fn another_members_snapshot_of_that_index_mends_a_backup_and_does_not_disturb_a_sound_one() {
    let site = Site::backed_up(&["a"]);
    site.take(
        "a",
        &Snapshot::of_data(4, "the same state in other bytes"),
        HOUR_1,
    );
    site.fetch(&[]).only("up_to_date");
    assert_eq!(fs::read(site.file("data")).unwrap(), b"state 4");

    flip(&site.file("data"), 0);
    site.fetch(&[]).only("repaired");
    assert_eq!(take_displaced(&site, "data"), b"rtate 4");
    assert_sound(&site);
}

#[test]
fn a_source_that_has_rotted_since_does_not_mend_the_backup() {
    let mut site = Site::backed_up(&["a"]);
    flip(&site.file("db/table"), 0);
    flip(&site.source.join("a/snapshot/snapshot_4/db/table"), 9);
    site.gateway = Gateway::serve(&site.source, &[]);
    let before = read_tree(&site.file(""));

    assert!(site.fetch(&[]).refused("damaged").contains("db/table"));
    let as_released = Proxy::to(&site.gateway.url);
    as_released.always(
        Route::Open,
        Fault::rewrite(|manifest| manifest["taken_at"] = Value::Null),
    );
    fetch(&as_released.url, &site.backup, &[]).refused("damaged");

    assert!(read_tree(&site.file("")) == before);
}

#[test]
fn a_damaged_backup_that_is_ahead_of_its_source_is_a_failure() {
    let site = Site::backed_up(&["a"]);
    site.take("a", &state(3), HOUR_0);
    site.fetch(&[]).only("ahead");
    flip(&site.file("data"), 0);
    site.fetch(&[]).refused("damaged");
}

#[test]
fn a_later_snapgates_files_are_never_overwritten_or_pruned() {
    for name in [&format!("a/snapshot/snapshot_4/{RECORD}"), INVENTORY] {
        let site = Site::backed_up(&["a"]);
        make_later_version(&site.backup.join(name));
        let before = read_tree(&site.backup);
        site.fetch(&["--keep", "1"]).refused("later_version");
        assert!(read_tree(&site.backup) == before);

        site.take("a", &state(5), HOUR_1);
        site.fetch(&["--keep", "1"]);
        assert!(site.held("a").contains(&4));
    }
}

#[test]
fn follow_reads_the_bytes_at_its_start_and_checks_sizes_in_each_round() {
    let site = Site::backed_up(&["a"]);
    flip(&site.file("data"), 0);
    let flags = ["--follow", "10ms", "--keep", "1"];
    let process = Fetch::new(&[&site.gateway.url], &site.backup, &flags).spawn();
    let repairs = || process.stdout().matches("\"repaired\"").count();
    wait_until("the flipped bit is repaired", || repairs() == 1);

    cut(&site.file("data"), 1);

    wait_until("the cut file is repaired", || repairs() == 2);
    assert_eq!(fs::read(site.file("data")).unwrap(), b"state 4");
}

#[test]
fn a_filesystem_that_cannot_exchange_directories_is_repaired_too() {
    let site = Site::backed_up(&["a"]);
    flip(&site.file("data"), 0);
    let fetch = Fetch::new(&[&site.gateway.url], &site.backup, &[]);
    let as_nfs = ["--trace=renameat2", "--inject=renameat2:error=EINVAL"];
    if let Some(command) = tampered(&as_nfs, &fetch.0) {
        Fetch(command).run().only("repaired");
        assert_sound(&site);
    }
}
