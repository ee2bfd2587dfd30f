//! What `plan-restore` chooses, and how its ticket binds each node's `restore`.

use super::*;

/// `a` has snapshots from hours 0 and 2, and `b` from hour 1.
fn with_history() -> Site {
    let site = Site::of(&["a"]);
    site.take("b", &state(7), HOUR_1);
    site.fetch(&[]).stores(0);
    site.take("a", &state(9), HOUR_2);
    site.fetch(&[]).stores(0);
    site
}

fn restored_data(node: &Path, group: &str) -> String {
    fs::read_to_string(
        node.join(group)
            .join("snapshot")
            .join(RESTORED)
            .join("data"),
    )
    .unwrap()
}

#[test]
fn the_text_shows_each_time_and_ends_with_the_ticket() {
    let (site, node) = (with_history(), Scratch::new());
    let before = read_tree(&site.backup);
    let text = run(snapgate(&["plan-restore"]).arg(&site.backup))
        .succeeded()
        .stdout;
    assert!(text.contains(HOUR_1) && text.contains(HOUR_2), "{text}");
    restore(
        &site.backup,
        &node,
        &["--ticket", text.lines().last().unwrap()],
    )
    .succeeded();
    assert!(read_tree(&site.backup) == before);
}

#[test]
fn at_chooses_each_stores_newest_by_then_and_the_ticket_carries_it() {
    let (site, node) = (with_history(), Scratch::new());
    for (at, a) in [(HOUR_1, 4), ("2024-05-06T09:59:59+08:00", 4), (HOUR_2, 9)] {
        let expected = [
            format!("a/snapshot snapshot_{a}"),
            "b/snapshot snapshot_7".into(),
        ];
        assert_eq!(planned(&site.backup, &["--at", at]), expected);
    }
    let ticket = ticket(&site.backup, &["--at", HOUR_1]);
    restore(&site.backup, &node, &[&ticket]).succeeded();
    assert_eq!(restored_data(&node, "a"), "state 4");
    plan(&site.backup, &["--at", "2024-05-06 01:00:00"]).failed(2, "zone");
}

#[test]
fn a_store_that_may_have_existed_and_has_no_snapshot_so_old_is_refused_or_excluded() {
    let (site, node) = (with_history(), Scratch::new());
    let refused = plan(&site.backup, &["--at", HOUR_0]);
    refused.refused("no_snapshot");
    refused.failed(1, HOUR_1);

    let ticket = ticket(&site.backup, &["--at", HOUR_0, "--exclude", "b"]);
    restore(&site.backup, &node, &[&ticket]).succeeded();
    assert_eq!(entries(&node), ["a"]);
}

#[test]
fn a_group_that_came_later_is_left_out() {
    let site = Site::backed_up(&["a"]);
    let before = mark_time();
    site.take("b", &state(7), &mark_time());
    site.fetch(&[]).stores(0);
    assert_eq!(
        planned(&site.backup, &["--at", &before]),
        ["a/snapshot snapshot_4"]
    );
}

#[test]
fn at_gets_round_a_damaged_newest_snapshot_and_an_older_one_is_no_obstacle() {
    for name in ["data", META, RECORD] {
        let site = with_history();
        flip(&site.file(name), 5);
        assert_eq!(planned(&site.backup, &[])[0], "a/snapshot snapshot_9");
        flip(&site.file(name), 5);

        flip(&site.store("a").join("snapshot_9").join(name), 5);
        plan(&site.backup, &[]).refused("damaged");
        assert_eq!(
            planned(&site.backup, &["--at", HOUR_1])[0],
            "a/snapshot snapshot_4"
        );
    }
}

#[test]
fn a_snapshot_with_no_files_is_refused_if_an_older_one_has_some() {
    let site = Site::backed_up(&["a"]);
    site.take("a", &Snapshot::new(5), HOUR_1);
    site.fetch(&["--allow-empty"]).installed();
    plan(&site.backup, &[]).failed(1, &format!("--at {HOUR_0}"));
    restore(&site.backup, &Scratch::new(), &ALONE).refused("no_files");

    fs::remove_dir_all(site.file("")).unwrap();
    restore(&site.backup, &Scratch::new(), &ALONE).succeeded();
}

#[test]
fn another_backup_is_refused_even_at_the_same_index_and_with_no_record() {
    let site = Site::backed_up(&["a"]);
    let ticket = ticket(&site.backup, &[]);
    let others = [
        ("a", state(5)),
        (
            "a",
            Snapshot::of_data(4, "state X").file("db/table", seeded(1, 700 * KIB)),
        ),
        ("b", state(4)),
    ];
    for (group, snapshot) in others {
        let (other, plain, node) = (Site::of(&["a"]), Scratch::new(), Scratch::new());
        other.take(group, &snapshot, HOUR_0);
        other.fetch(&[]).stores(0);
        fetch(&other.gateway.url, &plain, &["--if-empty"]).stores(0);
        for backup in [&other.backup, &*plain] {
            restore(backup, &node, &[&ticket, "--raft-meta=meta"]).refused("other_backup");
        }
        assert_eq!(entries(&node), [""; 0]);
    }
}

#[test]
fn copies_of_the_backup_give_every_node_the_same_bytes() {
    let (site, copy) = (with_history(), Scratch::new());
    Snapshot::copy(&site.backup, &copy);
    let ticket = ticket(&site.backup, &["--peers=x:1,y:1", "--at", HOUR_1]);
    let [x, y] =
        [(&*site.backup, "--node=x:1"), (&*copy, "--node=y:1")].map(|(backup, address)| {
            let node = Scratch::new();
            restore(backup, &node, &[&ticket, address]).succeeded();
            read_tree(&node)
        });
    assert!(x == y);
    assert!(
        !x.keys()
            .any(|it| it.ends_with(RECORD) || it.ends_with(INVENTORY))
    );
}

#[test]
fn an_unpacked_archive_is_a_backup_unless_it_was_cut() {
    let (site, unpacked) = (Site::backed_up(&["a"]), Scratch::new());
    let script = format!("curl -fsS {}/archive | tar -x", site.gateway.url);
    run(&mut bash(&script, &unpacked)).succeeded();
    let ticket = ticket(&site.backup, &[]);
    for level in ["", "incoming", "incoming/snapshot_4"] {
        let (node, flags) = (Scratch::new(), [&ticket, "--raft-meta=meta"]);
        restore(&unpacked.join(level), &node.join("a/snapshot"), &flags).succeeded();
        assert_eq!(restored_data(&node, "a"), "state 4");
    }
    fs::remove_file(unpacked.join("incoming/snapshot_4").join(META)).unwrap();
    plan(&unpacked, &[]).refused("damaged");
}

#[test]
fn only_a_cluster_of_one_needs_no_ticket() {
    let (site, node) = (Site::backed_up(&["a"]), Scratch::new());
    let ticket = ticket(&site.backup, &[]);
    for flags in [
        &[][..],
        &["--peers=x:1,y:1"],
        &["--peers=x:1", "--peers=y:1"],
    ] {
        restore(&site.backup, &node, flags).failed(2, "plan-restore");
    }
    restore(&site.backup, &node, &[&ticket, "--peers=x:1"]).failed(2, "--peers");
    restore(&site.backup, &node, &[&ticket[..ticket.len() - 1]]).failed(2, "cut short");
    assert_eq!(entries(&node), [""; 0]);

    let restored = restore(&site.backup, &node, &["--peers=x:1"])
        .succeeded()
        .json();
    assert_eq!(restored["stores"][0]["peers"], serde_json::json!(["x:1"]));
}

#[test]
fn a_group_that_was_only_excluded_is_not_taken_for_a_new_one() {
    let site = Site::of(&["a", "b"]);
    site.fetch(&["--exclude=b"]).installed();
    let before = mark_time();
    site.take("b", &state(7), &mark_time());
    site.fetch(&[]).stores(0);
    plan(&site.backup, &["--at", &before]).refused("no_snapshot");
    assert!(
        plan(&site.backup, &["--exclude=c"])
            .stderr
            .contains("no store \"c\"")
    );
}
