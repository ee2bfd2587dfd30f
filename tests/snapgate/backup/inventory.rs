//! The list of stores that a backup should have, and the time of its last whole success.

use super::*;

fn last_success(site: &Site) -> Value {
    read_record(&site.backup.join(INVENTORY))["last_success"].take()
}

fn metric(file: &Path, name: &str) -> f64 {
    let (text, start) = (
        fs::read_to_string(file).unwrap(),
        format!("snapgate_backup_{name}{{"),
    );
    let line = text.lines().find(|line| line.starts_with(&start)).unwrap();
    line.rsplit_once(' ').unwrap().1.parse().unwrap()
}

#[test]
fn a_store_that_is_gone_fails_all_three_commands_until_it_is_fetched_or_excluded() {
    let removals: [fn(&Site); 2] = [
        |site| fs::remove_dir_all(site.backup.join("b")).unwrap(),
        |site| fs::remove_dir_all(site.store("b").join("snapshot_4")).unwrap(),
    ];
    for remove in removals {
        let site = Site::backed_up(&["a", "b"]);
        let whole = ticket(&site.backup, &[]);
        remove(&site);

        assert!(assert_unsound(&site.backup, "missing_store").contains("b/snapshot"));
        plan(&site.backup, &[]).refused("missing_store");
        restore(&site.backup, &Scratch::new(), &[&whole]).refused("missing_store");
        restore(&site.backup, &Scratch::new(), &ALONE).refused("missing_store");

        verify(&site.backup, &["--exclude", "b"]).succeeded();
        assert_eq!(
            planned(&site.backup, &["--exclude", "b"]),
            ["a/snapshot snapshot_4"]
        );
        site.fetch(&[]).stores(0);
        restore(&site.backup, &Scratch::new(), &[&whole]).succeeded();
    }
}

#[test]
fn a_backup_with_nothing_left_but_its_inventory_names_what_it_has_lost() {
    let site = Site::backed_up(&["a"]);
    fs::remove_dir_all(site.backup.join("a")).unwrap();
    assert_unsound(&site.backup, "missing_store");
}

#[test]
fn backups_inside_a_directory_are_each_checked() {
    let site = Site::backed_up(&["a", "b"]);
    fs::remove_dir_all(site.backup.join("b")).unwrap();
    let reason = assert_unsound(site.backup.parent().unwrap(), "missing_store");
    assert!(reason.contains("backup/b/snapshot"), "{reason}");
}

#[test]
fn losing_the_newest_snapshot_does_not_pass_for_an_older_backup() {
    let site = Site::backed_up(&["a"]);
    site.take("a", &state(5), HOUR_1);
    site.fetch(&[]).installed();
    fs::remove_dir_all(site.store("a").join("snapshot_5")).unwrap();
    assert!(assert_unsound(&site.backup, "damaged").contains("snapshot_5"));
    plan(&site.backup, &[]).refused("damaged");
    restore(&site.backup, &Scratch::new(), &ALONE).refused("damaged");
    assert_eq!(
        planned(&site.backup, &["--at", HOUR_0]),
        ["a/snapshot snapshot_4"]
    );
}

#[test]
fn a_group_that_has_never_been_copied_is_missing() {
    let site = Site::of(&["a"]);
    site.source.put("b/log/CURRENT", "");
    site.fetch(&[]).stores(1);
    assert_unsound(&site.backup, "missing_store");
    assert_eq!(last_success(&site), Value::Null);

    site.fetch(&["--exclude", "b"]).only("up_to_date");
    verify(&site.backup, &["--max-age", "1h"]).succeeded();
}

#[test]
fn a_first_round_that_is_killed_leaves_a_backup_that_knows_what_it_lacks() {
    let site = Site::of(&["a", "b"]);
    let proxy = Proxy::to(&site.gateway.url);
    proxy.inject(|request| {
        let opens_b = String::from_utf8_lossy(&request.body).contains("b/snapshot");
        opens_b.then_some(Fault::StallAt(1))
    });
    let mut process = Fetch::new(&[&proxy.url], &site.backup, &[]).spawn();
    wait_until("one group is published", || site.file(META).exists());

    process.signal(rustix::process::Signal::KILL);
    process.finish();

    assert_unsound(&site.backup, "missing_store");
}

#[test]
fn a_store_gets_no_inventory_before_its_first_snapshot() {
    let (site, store) = (Site::of(&["a"]), Scratch::new());
    site.take("a", &Snapshot::new(4), HOUR_0);
    fetch(&site.gateway.url, &store, &["--store", "a/snapshot"]).refused("no_files");
    assert_eq!(store.read_dir().unwrap().count(), 0);
}

#[test]
fn only_a_round_with_every_store_current_is_a_whole_success() {
    let site = Site::backed_up(&["a", "b"]);
    let first = last_success(&site);
    mark_time();
    site.fetch(&[]).stores(0);
    let second = last_success(&site);
    assert_ne!(first, second);
    mark_time();

    site.take("b", &state(3), HOUR_0);
    assert_eq!(site.fetch(&[]).stores(0)[1]["status"], "ahead");
    site.take("b", &state(5).listing("gone"), HOUR_1);
    site.fetch(&[]).stores(1);

    assert_eq!(last_success(&site), second);
}

#[test]
fn max_age_fails_on_an_old_success_and_on_none() {
    let site = Site::backed_up(&["a"]);
    verify(&site.backup, &["--max-age", "1h"]).succeeded();
    mark_time();
    verify(&site.backup, &["--max-age", "1ms"]).refused("stale");
    fs::remove_file(site.backup.join(INVENTORY)).unwrap();
    verify(&site.backup, &["--max-age", "1h"]).refused("stale");
    assert_eq!(
        verify(&site.backup, &[]).succeeded().json()["stores_checked"],
        false
    );
}

#[test]
fn a_dropped_group_stays_is_reported_and_is_restored_only_for_a_time_when_it_existed() {
    let site = Site::backed_up(&["a", "b"]);
    let before = mark_time();
    fs::remove_dir_all(site.source.join("b")).unwrap();

    let stores = site.fetch(&["--keep", "1"]).stores(0);

    assert_eq!(
        by_store(&stores, "status"),
        ["a/snapshot up_to_date", "b/snapshot dropped"]
    );
    assert_eq!(site.held("b"), [4]);
    let verified = verify(&site.backup, &["--max-age", "1h"])
        .succeeded()
        .json();
    assert_eq!(verified["snapshots"][1]["dropped"], true);
    for flags in [&[][..], &["--at", &mark_time()]] {
        assert_eq!(planned(&site.backup, flags), ["a/snapshot snapshot_4"]);
        assert_eq!(
            plan(&site.backup, flags).json()["left_out"][0]["store"],
            "b/snapshot"
        );
    }
    assert_eq!(planned(&site.backup, &["--at", &before]).len(), 2);

    site.take("b", &state(4), HOUR_0);
    site.fetch(&[]).stores(0);
    assert_eq!(planned(&site.backup, &[]).len(), 2);
}

#[test]
fn a_dropped_group_may_be_deleted() {
    let site = Site::backed_up(&["a", "b"]);
    let before = mark_time();
    fs::remove_dir_all(site.source.join("b")).unwrap();
    site.fetch(&[]).stores(0);
    fs::remove_dir_all(site.backup.join("b")).unwrap();

    verify(&site.backup, &[]).succeeded();
    site.fetch(&[]).only("up_to_date");
    plan(&site.backup, &["--at", &before]).refused("missing_store");
}

#[test]
fn a_group_is_not_dropped_while_a_source_is_down_or_cannot_serve_it() {
    let site = Site::backed_up(&["a", "b"]);
    fs::remove_dir_all(site.source.join("b/snapshot")).unwrap();
    site.source.put("b/log/CURRENT", "");
    assert_eq!(site.fetch(&[]).stores(1)[1]["code"], "no_snapshot");

    fs::remove_dir_all(site.source.join("b")).unwrap();
    let down = Proxy::to(&site.gateway.url);
    down.die();
    let fetched = Fetch::new(&[&site.gateway.url, &down.url], &site.backup, &[]).run();
    assert_eq!(fetched.stores(1)[1]["code"], "missing_store");

    assert_eq!(planned(&site.backup, &[]).len(), 2);
}

#[test]
fn the_metrics_file_outlasts_a_failed_round() {
    let (site, collector) = (Site::of(&["a"]), Scratch::new());
    let file = collector.join("backup.prom");
    let flags = ["--metrics-file", file.to_str().unwrap()];
    let value = |name| metric(&file, name);
    site.fetch(&flags).installed();
    let success = value("last_success_timestamp_seconds");
    assert!(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() - success < 600.0);
    assert_eq!(value("round_failed"), 0.0);

    fs::remove_dir_all(site.source.join("a")).unwrap();
    site.fetch(&flags).refused("no_snapshot");

    assert_eq!(value("last_success_timestamp_seconds"), success);
    assert_eq!(value("round_failed"), 1.0);
    assert_eq!(value("snapshot_index"), 4.0);
    assert_eq!(value("snapshot_timestamp_seconds"), 1_714_953_600.0);
    assert_eq!(entries(&collector), ["backup.prom"]);
}

#[test]
fn the_metrics_of_a_part_of_a_backup_are_the_whole_backups() {
    let (site, collector) = (Site::backed_up(&["a", "b"]), Scratch::new());
    let file = collector.join("backup.prom");
    let flags = [
        "--store=a/snapshot",
        "--metrics-file",
        file.to_str().unwrap(),
    ];
    fetch(&site.gateway.url, &site.store("a"), &flags).only("up_to_date");
    assert!(metric(&file, "last_success_timestamp_seconds") > 0.0);
}

#[test]
fn a_dropped_store_that_is_away_for_a_round_stays_spared() {
    let (site, away) = (Site::backed_up(&["a", "b"]), Scratch::new());
    fs::remove_dir_all(site.source.join("b")).unwrap();
    site.fetch(&[]).stores(0);
    fs::rename(site.backup.join("b"), away.join("b")).unwrap();
    site.fetch(&[]).stores(0);
    fs::rename(away.join("b"), site.backup.join("b")).unwrap();

    let verified = verify(&site.backup, &[]).succeeded().json();
    assert_eq!(verified["snapshots"][1]["spared"], true);
}

#[test]
fn a_metrics_file_that_cannot_be_written_is_a_failure_and_no_link_is_replaced() {
    let (site, collector) = (Site::of(&["a"]), Scratch::new());
    std::os::unix::fs::symlink("/dev/null", collector.join("link")).unwrap();
    for name in ["absent/backup.prom", "link"] {
        let flag = format!("--metrics-file={}", collector.join(name).display());
        site.fetch(&[&flag]).0.refused("io");
    }
    assert!(collector.join("link").is_symlink());
    assert_eq!(site.held("a"), [4]);
}

#[test]
fn damage_stays_on_record_until_it_is_gone() {
    let site = Site::backed_up(&["a"]);
    let damaged =
        || read_record(&site.backup.join(INVENTORY))["stores"]["a/snapshot"]["damaged"].take();
    flip(&site.file("data"), 0);
    site.take("a", &state(3), HOUR_0);
    site.fetch(&[]).refused("damaged");
    site.take("a", &state(5).listing("gone"), HOUR_1);
    site.fetch(&[]).refused("broken_source");
    assert_eq!(damaged(), true);

    site.take("a", &state(6), HOUR_1);
    site.fetch(&[]).installed();
    assert_eq!(damaged(), false);
}

#[test]
fn a_drop_is_noticed_while_another_group_fails() {
    let site = Site::backed_up(&["a", "b", "c"]);
    site.take("b", &state(5).listing("gone"), HOUR_1);
    fs::remove_dir_all(site.source.join("c")).unwrap();
    assert_eq!(site.fetch(&[]).stores(1)[2]["status"], "dropped");
}

#[test]
fn a_group_that_has_only_just_lost_its_snapshots_is_not_dropped() {
    let site = Site::backed_up(&["a", "b"]);
    site.source.put("b/log/CURRENT", "");
    fs::remove_dir_all(site.source.join("b/snapshot/snapshot_4")).unwrap();
    assert_eq!(site.fetch(&[]).stores(1)[1]["code"], "no_snapshot");
}

#[test]
fn an_old_index_is_no_whole_success() {
    let (site, dest) = (Site::of(&["a"]), Scratch::new());
    state(9).publish(&site.source.join("a/snapshot"));
    fetch(
        &site.gateway.url,
        &dest,
        &["--store=a/snapshot", "--index=4"],
    )
    .installed();
    verify(&dest, &["--max-age=1h"]).refused("stale");
    fetch(
        &site.gateway.url,
        &dest,
        &["--store=a/snapshot", "--index=9"],
    )
    .installed();
    verify(&dest, &["--max-age=1h"]).succeeded();
}

#[test]
fn one_store_does_not_land_at_the_top_of_a_tree() {
    let site = Site::backed_up(&["a", "b"]);
    site.fetch(&["--store=a/snapshot"]).refused("wrong_level");
    assert_eq!(entries(&site.backup), ["a", "b"]);
}

#[test]
fn a_trial_node_inside_a_backup_does_not_end_its_records() {
    let site = Site::backed_up(&["a", "b"]);
    state(4).publish(&site.backup.join("trial/snapshot"));
    fs::create_dir(site.backup.join("trial/log")).unwrap();
    fs::write(site.backup.join("trial/log/CURRENT"), "").unwrap();
    site.take("a", &state(5), HOUR_1);

    assert_eq!(site.fetch(&[]).stores(0).len(), 2);

    assert!(site.store("a").join("snapshot_5").join(RECORD).exists());
    fs::remove_dir_all(site.backup.join("b")).unwrap();
    assert_unsound(&site.backup, "missing_store");
}
