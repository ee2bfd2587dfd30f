//! The index and the terms that `restore` and a braft seed leave, and where `raft_meta` goes.

use super::*;

const NO_VOTE: &str = "0.0.0.0:0:0";

fn raft_meta(framing: Framing, term: u64, vote: &str) -> Vec<u8> {
    let message = [number(1, term), delimited(2, vote.as_bytes())].concat();
    framing.frame_as("jraft.StablePBMeta", &message)
}

/// The index and the term of the only store.
fn log_id(restored: Finished) -> (u64, u64) {
    let store = restored.succeeded().json()["stores"][0].take();
    let number = |name: &str| store[name].as_u64().unwrap();
    (number("last_included_index"), number("last_included_term"))
}

#[test]
fn the_snapshots_term_has_the_tickets_second_and_raft_meta_stands_above_it() {
    for (framing, vote) in [(Framing::Jraft, "0.0.0.0:0"), (Framing::Braft, NO_VOTE)] {
        let (site, node) = (Site::of(&[]), Scratch::new());
        site.take("a", &state(4).framed(framing), HOUR_0);
        site.fetch(&[]).installed();
        let since_2020 = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - 1_577_836_800;
        let (before, ticket, after) = (since_2020(), ticket(&site.backup, &[]), since_2020());

        let (index, term) = log_id(restore(&site.backup, &node, &[&ticket]));

        let (second, within) = (term >> 22, term % (1 << 22));
        assert_eq!(index, RESTORED_INDEX);
        assert!(
            (before..=after).contains(&second) && within < 1 << 20,
            "{term}"
        );
        assert_eq!(
            entries(&node.join("a/snapshot")),
            [framing.directory(index)]
        );
        let written = fs::read(node.join("a/meta-data/raft_meta")).unwrap();
        assert_eq!(
            written,
            raft_meta(framing, (second << 22) + (1 << 20), vote)
        );
    }
}

#[test]
fn a_second_restore_stands_above_the_first_even_from_the_snapshot_before_it() {
    let site = Site::backed_up(&["a"]);
    let first = ticket(&site.backup, &["--at", HOUR_0]);
    let (index, term) = log_id(restore(&site.backup, &Scratch::new(), &[&first]));
    let elected = (term >> 22 << 22) + (1 << 20) + 1;
    site.take("a", &in_term(elected, state(index + 9)), HOUR_1);
    site.fetch(&[]).installed();

    restore(&site.backup, &Scratch::new(), &[&first]).refused("other_backup");
    let older = site.file("");
    for (backup, flags) in [
        (&site.backup, &[][..]),
        (&site.backup, &["--at", HOUR_0]),
        (&older, &[]),
    ] {
        let (ticket, node) = (ticket(backup, flags), Scratch::new());
        let (index, term) = log_id(restore(backup, &node.join("data"), &[&ticket]));
        assert!(
            index == 2 * RESTORED_INDEX && term > elected,
            "{index} {term}"
        );
    }
}

#[test]
fn a_term_or_an_index_that_no_ticket_can_pass_is_refused() {
    for snapshot in [in_term(1 << 60, state(4)), state(i64::MAX as u64)] {
        let (backup, node) = (Scratch::new(), Scratch::new());
        snapshot.publish(&backup);
        plan(&backup, &[]).refused("clock");
        restore(&backup, &node.join("snapshot"), &ALONE).refused("clock");
    }
}

#[test]
fn raft_meta_is_required_where_the_record_does_not_say_and_overrides_it() {
    let (plain, node) = (Scratch::new(), Scratch::new());
    state(4).publish(&plain.join("store"));
    restore(&plain.join("store"), &node.join("snapshot"), &ALONE[..1]).refused("raft_meta");
    assert_eq!(entries(&node), [""; 0]);

    let site = Site::backed_up(&["a"]);
    restore(&site.backup, &node, &[ALONE[0], "--raft-meta=meta"]).succeeded();
    assert_eq!(entries(&node.join("a")), ["meta", "snapshot"]);
}

#[test]
fn a_place_for_raft_meta_that_cannot_be_right_is_refused() {
    let (site, node) = (Site::backed_up(&["a", "b"]), Scratch::new());
    let shared = node.join("meta").display().to_string();
    for place in [&shared, "a/meta", "meta/raft_meta", "snapshot", ".."] {
        restore(&site.backup, &node, &[ALONE[0], "--raft-meta", place]).refused("raft_meta");
    }
    assert_eq!(entries(&node), [""; 0]);
}

#[test]
fn a_vote_is_never_overwritten_wherever_it_lies() {
    let (site, node, elsewhere) = (Site::backed_up(&["a"]), Scratch::new(), Scratch::new());
    let voted = raft_meta(Framing::Jraft, 3, "127.0.0.1:8081");
    let file = elsewhere.put("meta/raft_meta", &voted);
    let flag = format!("--raft-meta={}", elsewhere.join("meta").display());
    restore(&site.backup, &node, &[ALONE[0], &flag]).refused("occupied");
    assert_eq!(fs::read(file).unwrap(), voted);
}

#[test]
fn raft_meta_marks_a_node_only_with_a_vote_or_a_log() {
    for (vote, log, is_node) in [
        (NO_VOTE, false, false),
        (NO_VOTE, true, true),
        ("1.2.3.4:5:0", false, true),
    ] {
        let (site, node) = (Site::backed_up(&["a"]), Scratch::new());
        node.put("a/meta-data/raft_meta", raft_meta(Framing::Braft, 3, vote));
        fs::create_dir(node.join("a/log")).unwrap();
        if log {
            node.put("a/log/of-an-unknown-kind", "");
        }
        let status = if is_node { "skipped" } else { "installed" };
        fetch(&site.gateway.url, &node, &["--if-empty"]).only(status);
    }
}

const SEED: &str = "--node=127.0.0.1:8084";

fn braft_in_term_7() -> Site {
    let site = Site::of(&[]);
    site.take("a", &in_term(7, state(4).framed(Framing::Braft)), HOUR_0);
    site
}

#[test]
fn a_braft_seed_raises_the_stored_term_and_never_lowers_it_or_takes_its_vote() {
    let vote = "127.0.0.1:8081:0";
    for (stored, expected) in [
        (None, (7, NO_VOTE)),
        (Some(6), (7, NO_VOTE)),
        (Some(7), (7, vote)),
        (Some(8), (8, vote)),
    ] {
        let (site, node) = (braft_in_term_7(), Scratch::new());
        if let Some(term) = stored {
            node.put(
                "a/meta-data/raft_meta",
                raft_meta(Framing::Braft, term, vote),
            );
            node.put("a/log/log_meta", "");
        }
        fetch(&site.gateway.url, &node, &[SEED, "--force"]).installed();
        let written = fs::read(node.join("a/meta-data/raft_meta")).unwrap();
        assert_eq!(written, raft_meta(Framing::Braft, expected.0, expected.1));
    }
}

#[test]
fn a_seed_that_is_up_to_date_gets_the_term_too_and_can_be_renewed() {
    let (site, node) = (braft_in_term_7(), Scratch::new());
    fetch(&site.gateway.url, &node, &["--if-empty"]).installed();
    assert_eq!(entries(&node.join("a")), ["snapshot"]);
    let stored = || fs::read(node.join("a/meta-data/raft_meta")).unwrap();

    fetch(&site.gateway.url, &node, &[SEED]).only("up_to_date");
    assert_eq!(stored(), raft_meta(Framing::Braft, 7, NO_VOTE));

    site.take("a", &in_term(8, state(5).framed(Framing::Braft)), HOUR_1);
    fetch(&site.gateway.url, &node, &[SEED]).installed();
    assert_eq!(stored(), raft_meta(Framing::Braft, 8, NO_VOTE));
}

#[test]
fn the_flag_says_where_when_the_source_does_not_and_jraft_needs_none() {
    let (site, node) = (braft_in_term_7(), Scratch::new());
    site.take("b", &state(4), HOUR_0);
    fs::remove_dir_all(site.source.join("a/meta-data")).unwrap();
    let fetched = fetch(&site.gateway.url, &node, &[SEED]);
    assert!(fetched.0.stderr.contains("--raft-meta"), "{fetched:?}");

    fetch(&site.gateway.url, &node, &[SEED, "--raft-meta=meta"]).stores(0);

    assert_eq!(entries(&node.join("a")), ["meta", "snapshot"]);
    assert_eq!(entries(&node.join("b")), ["snapshot"]);
}
