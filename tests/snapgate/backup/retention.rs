//! What `--keep` spares, from one run to the next, and `--index`.

use super::*;

const KEEP_1: [&str; 2] = ["--keep", "1"];

fn backed_up_at_900() -> Site {
    let site = Site::of(&[]);
    site.take("a", &state(900), HOUR_1);
    site.fetch(&KEEP_1).installed();
    site
}

/// Has the source go on in `term` from `index`, and returns what `--keep 1` then leaves.
fn held_after_passing(site: &Site, term: u64, index: u64) -> Vec<u64> {
    for index in [index, index + 1] {
        site.take("a", &in_term(term, state(index)), HOUR_2);
        site.fetch(&KEEP_1).installed();
    }
    site.held("a")
}

#[test]
fn the_backup_from_before_a_wipe_outlasts_the_new_index_passing_it() {
    for (term, status) in [(2, "failed"), (1, "ahead")] {
        let site = backed_up_at_900();
        site.take("a", &in_term(term, state(5)), HOUR_2);
        let fetched = site.fetch(&[]);
        fetched.only(status);
        assert!(
            fetched.0.stderr.contains("spare snapshot_900"),
            "{fetched:?}"
        );

        assert_eq!(held_after_passing(&site, term, 901), [900, 902]);
        assert_eq!(
            verify(&site.backup, &[]).succeeded().json()["snapshots"][0]["spared"],
            true
        );
        assert_eq!(
            planned(&site.backup, &["--at", HOUR_1]),
            ["a/snapshot snapshot_900"]
        );
    }
}

#[test]
fn the_backup_from_before_a_restore_is_spared() {
    let held = held_after_passing(&backed_up_at_900(), 1 << 49, RESTORED_INDEX + 7);
    assert_eq!(held, [900, RESTORED_INDEX + 8]);
}

#[test]
fn a_wipe_is_noted_while_another_source_still_has_the_old_history() {
    let (site, wiped) = (backed_up_at_900(), Site::of(&[]));
    wiped.take("a", &in_term(2, state(5)), HOUR_2);
    let both = Fetch::new(
        &[&site.gateway.url, &wiped.gateway.url],
        &site.backup,
        &KEEP_1,
    );
    both.run().refused("other_history");
    assert_eq!(held_after_passing(&site, 2, 901), [900, 902]);
}

#[test]
fn another_cluster_spares_nothing_until_it_is_accepted() {
    let stranger = |index| state(index).with_peers(&["10.0.0.9:8081"]);
    let site = backed_up_at_900();
    site.take("a", &stranger(5), HOUR_2);
    site.fetch(&KEEP_1).refused("other_cluster");
    assert_eq!(held_after_passing(&site, 1, 901), [902]);

    site.take("a", &stranger(950), HOUR_2);
    site.fetch(&["--keep=1", "--other-history"]).installed();
    assert_eq!(site.held("a"), [902, 950]);
}

#[test]
fn a_follower_that_merely_lags_spares_nothing() {
    let site = backed_up_at_900();
    site.take("a", &state(800), HOUR_0);
    site.fetch(&KEEP_1).only("ahead");
    assert_eq!(held_after_passing(&site, 1, 901), [902]);
}

#[test]
fn deleting_a_spared_snapshot_lets_it_go() {
    let site = backed_up_at_900();
    held_after_passing(&site, 1 << 49, RESTORED_INDEX);
    fs::remove_dir_all(site.store("a").join("snapshot_900")).unwrap();
    verify(&site.backup, &[]).succeeded();
    site.fetch(&KEEP_1).only("up_to_date");
    let inventory = read_record(&site.backup.join(INVENTORY));
    assert_eq!(
        inventory["stores"]["a/snapshot"]["spared"],
        serde_json::json!([])
    );
}

#[test]
fn a_damaged_inventory_is_rewritten_and_what_it_may_have_spared_stays() {
    let site = backed_up_at_900();
    flip(&site.backup.join(INVENTORY), 45);
    assert_eq!(held_after_passing(&site, 1, 901), [900, 902]);
    verify(&site.backup, &["--max-age", "1h"]).succeeded();
}

#[test]
fn keep_for_also_keeps_what_was_taken_since() {
    let site = backed_up_at_900();
    let ago = |hours: u64| SystemTime::now() - Duration::from_secs(hours * 3600);
    for (index, hours) in [(901, 25), (902, 23), (903, 1), (904, 0)] {
        site.take(
            "a",
            &state(index),
            &humantime::format_rfc3339(ago(hours)).to_string(),
        );
        site.fetch(&["--keep=1", "--keep-for=1d"]).installed();
    }
    assert_eq!(site.held("a"), [902, 903, 904]);
    site.fetch(&["--keep-for=1d"]).0.failed(2, "--keep");
}

#[test]
fn a_fetch_that_catches_up_prunes_before_it_copies_the_next() {
    let site = backed_up_at_900();
    site.take("a", &state(901), HOUR_2);
    let (proxy, seen) = (
        Proxy::to(&site.gateway.url),
        std::sync::Arc::new(std::sync::Mutex::new(Vec::new())),
    );
    let (source, store, noted) = (
        site.source.join("a/snapshot"),
        site.store("a"),
        seen.clone(),
    );
    let mut next = 902..;
    proxy.inject(move |request| {
        match request.route {
            Route::Open => noted.lock().unwrap().push(entries(&store)),
            Route::Meta => drop(state(next.next().unwrap()).publish(&source)),
            _ => {}
        }
        None
    });

    assert_eq!(
        fetch(&proxy.url, &site.backup, &KEEP_1).installed().index,
        904
    );

    let expected = Vec::from_iter((900..904).map(|index| vec![format!("snapshot_{index}")]));
    assert_eq!(*seen.lock().unwrap(), expected);
}

#[test]
fn index_gives_that_snapshot_or_a_failure() {
    let (site, dest) = (Site::of(&["a"]), Scratch::new());
    state(9).publish(&site.source.join("a/snapshot"));
    let at = |index: &str, more: &[&str]| {
        let flags = [&["--store=a/snapshot", "--index", index], more].concat();
        fetch(&site.gateway.url, &dest, &flags)
    };
    at("5", &["--optional", "--node=127.0.0.1:8084"]).refused("no_snapshot");
    assert_eq!(at("4", &[]).installed().index, 4);
    at("4", &[]).only("up_to_date");
    assert_eq!(entries(&dest), ["snapshot_4"]);
    at("9", &[]).installed();
    at("4", &[]).refused("occupied");

    at("9", &["--follow=1s", "--keep=1"])
        .0
        .failed(2, "--follow");
    site.fetch(&["--index=4"]).0.failed(2, "--store");
}

#[test]
fn what_is_spared_stays_through_a_fetch_of_its_store_alone_or_as_a_seed() {
    let site = backed_up_at_900();
    held_after_passing(&site, 1 << 49, RESTORED_INDEX);
    let flags = ["--keep=1", "--store=a/snapshot"];
    fetch(&site.gateway.url, &site.store("a"), &flags).only("up_to_date");
    site.fetch(&["--keep=1", "--node=127.0.0.1:8084"])
        .only("up_to_date");
    assert_eq!(site.held("a"), [900, RESTORED_INDEX + 1]);
    assert!(!site.store("a").join(INVENTORY).exists());
}

#[test]
fn what_was_spared_outlasts_the_loss_of_the_inventory() {
    let site = backed_up_at_900();
    held_after_passing(&site, 1 << 49, RESTORED_INDEX);
    fs::remove_file(site.backup.join(INVENTORY)).unwrap();
    let held = held_after_passing(&site, 1 << 49, RESTORED_INDEX + 2);
    assert_eq!(held, [900, RESTORED_INDEX + 3]);
}

#[test]
fn a_source_that_is_seen_with_no_snapshot_or_without_the_group_has_been_wiped() {
    for (others, removed) in [
        (&[][..], "a"),
        (&["b"], "a"),
        (&["b"], "a/snapshot/snapshot_900"),
    ] {
        let site = Site::of(others);
        site.take("a", &state(900), HOUR_1);
        site.fetch(&KEEP_1).stores(0);
        site.source.put("a/log/CURRENT", "");
        fs::remove_dir_all(site.source.join(removed)).unwrap();
        site.fetch(&KEEP_1);

        for index in [950, 951] {
            site.take("a", &state(index), HOUR_2);
            site.fetch(&KEEP_1).stores(0);
        }

        assert_eq!(site.held("a"), [900, 951], "{removed}");
    }
}

#[test]
fn of_several_members_those_that_lag_spare_nothing_and_one_that_is_wiped_does() {
    for (term, expected) in [(1, &[902][..]), (2, &[900, 902])] {
        let (site, other) = (backed_up_at_900(), Site::of(&[]));
        other.take("a", &in_term(term, state(5)), HOUR_2);
        let (urls, flags) = (
            [&*site.gateway.url, &other.gateway.url],
            ["--keep=1", "--other-history"],
        );
        Fetch::new(&urls, &site.backup, &flags)
            .run()
            .only("up_to_date");
        assert_eq!(held_after_passing(&site, term, 901), expected);
    }
}

#[test]
fn a_standing_seed_spares_for_as_long_as_it_runs() {
    let site = Site::of(&[]);
    site.take("a", &state(900), HOUR_1);
    let flags = ["--follow=10ms", "--keep=1", "--node=127.0.0.1:8084"];
    let process = Fetch::new(&[&site.gateway.url], &site.backup, &flags).spawn();
    wait_until("it is seeded", || process.stdout().contains("installed"));
    site.take("a", &state(5), HOUR_2);
    wait_until("the wipe is seen", || process.log().contains("will spare"));
    site.take("a", &state(901), HOUR_2);
    wait_until("it is passed", || {
        process.stdout().matches("installed").count() == 2
    });
    assert_eq!(site.held("a"), [900, 901]);
}
