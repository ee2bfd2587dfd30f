//! A restore that is stopped, or that would not fit.

use super::*;

const GROUPS: [&str; 3] = ["a", "b", "c"];

fn published(node: &Path) -> usize {
    let is_there = |group: &&&str| node.join(group).join("snapshot").join(RESTORED).exists();
    GROUPS.iter().filter(is_there).count()
}

/// Sends `signal` at each call of `syscall` in turn, and has the same command finish. Returns how
/// many stores were published at each stop.
fn stop_at_each(syscall: &str, signal: &str, site: &Site, flag: &str) -> Vec<usize> {
    let mut stops = Vec::new();
    for call in 1.. {
        let node = Scratch::new();
        let (trace, inject) = (
            format!("--trace={syscall}"),
            format!("--inject={syscall}:signal={signal}:when={call}"),
        );
        let stopped = run(&mut tampered(
            &[&trace, &inject],
            &restoring(&site.backup, &node, &[flag]),
        )
        .unwrap());
        if stopped.code == Some(0) {
            assert_eq!(published(&node), GROUPS.len());
            break;
        }
        stops.push(published(&node));
        let has_raft_meta = |group: &&str| node.join(group).join("meta-data/raft_meta").exists();
        assert!(published(&node) == 0 || GROUPS.iter().all(has_raft_meta));

        let finished = restore(&site.backup, &node, &[flag]).succeeded().json();

        let model = Scratch::new();
        let term = &finished["stores"][0]["last_included_term"];
        for (group, store) in GROUPS.iter().zip(finished["stores"].as_array().unwrap()) {
            assert_eq!(store["last_included_term"], *term);
            assert_eq!(entries(&node.join(group)), ["meta-data", "snapshot"]);
            assert_eq!(entries(&node.join(group).join("meta-data")), ["raft_meta"]);
            let expected = in_term(term.as_u64().unwrap(), state(4).at(RESTORED_INDEX));
            let expected = expected.with_peers(&["x:1"]).publish(&model);
            assert_holds(&node.join(group).join("snapshot"), &[&expected]);
        }
    }
    stops
}

#[test]
fn the_same_command_finishes_after_a_kill_at_any_sync_or_rename() {
    if machine_allows("strace -o /dev/null true") {
        let site = Site::backed_up(&GROUPS);
        let ticket = ticket(&site.backup, &["--peers=x:1"]);
        let mut stops = stop_at_each("fsync", "KILL", &site, &ticket);
        stops.dedup();
        assert_eq!(stops, [0, 1, 2, 3]);
        assert_eq!(
            stop_at_each("renameat2", "KILL", &site, "--peers=x:1"),
            [0, 1, 2]
        );
    }
}

#[test]
fn a_signal_leaves_no_group_or_all() {
    if machine_allows("strace -o /dev/null true") {
        let site = Site::backed_up(&GROUPS);
        let stops = stop_at_each("fsync", "TERM", &site, "--peers=x:1");
        assert!(
            !stops.is_empty() && stops.iter().all(|count| *count == 0),
            "{stops:?}"
        );
    }
}

#[test]
fn a_cluster_of_one_is_finished_with_the_time_that_it_began_with() {
    let (site, node) = (Site::backed_up(&GROUPS), Scratch::new());
    let first = restore(&site.backup, &node, &ALONE).succeeded().json();
    let second = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (began, whole) = (second(), read_tree(&node));
    fs::remove_dir_all(node.join("c")).unwrap();
    wait_until("a new ticket would differ", || second() > began);

    assert_eq!(
        restore(&site.backup, &node, &ALONE).succeeded().json(),
        first
    );
    assert!(read_tree(&node) == whole);
}

#[test]
fn what_is_published_counts_only_if_it_is_this_tickets_sound_and_has_no_node() {
    let (site, node) = (Site::backed_up(&GROUPS), Scratch::new());
    let ours = ticket(&site.backup, &[]);
    restore(&site.backup, &node, &[&ours]).succeeded();
    restore(
        &site.backup,
        &node,
        &[&ticket(&site.backup, &["--peers=x:1"])],
    )
    .refused("occupied");

    let data = node.join("b/snapshot").join(RESTORED).join("data");
    flip(&data, 0);
    restore(&site.backup, &node, &[&ours]).refused("occupied");
    flip(&data, 0);
    restore(&site.backup, &node, &[&ours]).succeeded();

    node.put("c/log/CURRENT", "");
    restore(&site.backup, &node, &[&ours]).refused("occupied");
}

#[test]
fn a_tree_that_does_not_fit_is_refused_before_anything_is_written() {
    let Some(disk) = SmallDisk::of(2 * MIB) else {
        return;
    };
    let site = Site::backed_up(&GROUPS);
    run(&mut disk.enter(&restoring(&site.backup, &disk.inside, &ALONE))).refused("no_space");
    assert_eq!(entries(&disk.outside), [""; 0]);
}
