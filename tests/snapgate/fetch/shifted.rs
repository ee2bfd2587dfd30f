//! Blocks are found wherever they lie in the old snapshot.

use serde_json::json;

use super::Pair;
use crate::harness::*;

/// An edit spoils the slice that it is in, or two.
const PER_EDIT: usize = 32 * KIB;

/// The bytes that the step from `old` to `new` downloads.
#[track_caller]
fn downloaded(old: &Snapshot, new: &Snapshot) -> usize {
    let pair = Pair::upgrading(old, new);
    let downloaded = pair.install_counted().downloaded;
    pair.assert_copied(5, &[4]);
    downloaded
}

#[track_caller]
fn assert_downloads_at_most(old: &[u8], new: &[u8], most: usize) {
    let downloaded = downloaded(&Snapshot::of_data(4, old), &Snapshot::of_data(5, new));
    assert!(downloaded <= most, "{downloaded} bytes, and not {most}");
}

#[test]
fn a_zip_whose_entries_have_moved_costs_only_its_new_entry() {
    let (first, second) = (seeded(1, 3 * MIB + 11), seeded(2, 4 * MIB + 5));
    let entry = seeded(3, 700 * KIB);
    let old = [&first[..], &second].concat();
    let new = [&seeded(4, 72), &first[..], &entry, &second].concat();
    assert_downloads_at_most(&old, &new, entry.len() + 2 * PER_EDIT);
}

#[test]
fn insertions_and_deletions_cost_their_slices_however_close_they_lie() {
    let old = seeded(1, 4 * MIB);
    for apart in [900 * KIB, 100 * KIB] {
        let mut new = old.clone();
        let places = Vec::from_iter((777..old.len() - MIB).step_by(apart));
        for (number, &at) in places.iter().enumerate().rev() {
            // Some neighbours cancel each other's shift.
            match number % 3 {
                0 => drop(new.drain(at..at + 100)),
                _ => drop(new.splice(at..at, seeded(2, 100))),
            }
        }
        assert_downloads_at_most(&old, &new, places.len() * PER_EDIT);
    }
}

#[test]
fn a_piece_that_has_moved_is_found_also_if_it_is_shorter_than_a_span() {
    let old = seeded(1, 6 * MIB);
    for length in [100 * KIB, MIB + 3] {
        let mut new = old.clone();
        let piece = Vec::from_iter(new.drain(MIB + 9..MIB + 9 + length));
        new.splice(4 * MIB + 5000..4 * MIB + 5000, piece);
        assert_downloads_at_most(&old, &new, 3 * PER_EDIT);
    }
}

#[test]
fn files_that_were_renamed_changed_and_joined_are_found() {
    let (one, other) = (seeded(1, 2 * MIB + 1), seeded(2, MIB + 2));
    let old = Snapshot::new(4).file("1.sst", &one).file("2.sst", &other);
    let new = Snapshot::new(5).file("db/3.sst", [b"head", &other[9..], &one].concat());
    assert!(downloaded(&old, &new) <= 2 * PER_EDIT);
}

#[test]
fn many_files_with_an_insertion_each_cost_no_more_than_one_does() {
    let (mut old, mut new) = (Snapshot::new(4), Snapshot::new(5));
    for seed in 0..16 {
        let mut data = seeded(seed, MIB);
        old = old.file(&seed.to_string(), &data);
        data.splice(600_000..600_000, [7; 37]);
        new = new.file(&seed.to_string(), data);
    }
    assert!(downloaded(&old, &new) <= 16 * PER_EDIT);
}

#[test]
fn a_small_file_that_has_shifted_is_found_too() {
    let old = seeded(1, 200 * KIB);
    assert_downloads_at_most(&old, &[b"head", &old[..], b"tail"].concat(), 2 * PER_EDIT);
}

#[test]
fn data_that_repeats_itself_is_still_compared_in_place() {
    for old in [vec![0; 2 * MIB], b"sixteen bytes..\n".repeat(128 * KIB)] {
        let mut new = old.clone();
        new[MIB + 5] ^= 1;
        assert_downloads_at_most(&old, &new, PER_EDIT);
    }
}

#[test]
fn an_archive_with_many_copies_of_one_member_is_not_led_astray() {
    let member = seeded(1, 90 * KIB + 1);
    let (mut old, mut new) = (Vec::new(), Vec::new());
    for number in 0..60 {
        let entry = [seeded(10 + number, 7 * KIB), member.clone()].concat();
        if number % 6 == 0 {
            new.extend(b"a new entry");
        }
        old.extend(&entry);
        new.extend(&entry);
    }
    assert_downloads_at_most(&old, &new, 10 * PER_EDIT);
}

#[test]
fn a_header_that_changes_in_every_span_costs_only_its_slice() {
    for size in [500 * KIB, 5 * MIB] {
        let old = seeded(1, size);
        let mut new = old.clone();
        new.chunks_mut(256 * KIB).for_each(|span| span[8] ^= 1);
        assert_downloads_at_most(&old, &new, size.div_ceil(256 * KIB) * 16 * KIB);
    }
}

#[test]
fn a_file_that_shares_nothing_is_not_hashed_before_it_is_downloaded() {
    let (old, new) = (seeded(1, 4 * MIB), seeded(2, 4 * MIB + 1));
    let pair = Pair::upgrading(&Snapshot::of_data(4, old), &Snapshot::of_data(5, new));
    let (_, proxy) = pair.install_through(|_| ());
    assert_eq!(proxy.bytes_hashed(), 0);
    pair.assert_copied(5, &[4]);
}

#[test]
fn a_gateway_with_no_sums_is_compared_in_place() {
    let mut data = seeded(1, 2 * MIB);
    let old = Snapshot::of_data(4, &data);
    data[MIB..MIB + 64 * KIB].fill(7);
    let pair = Pair::upgrading(&old, &Snapshot::of_data(5, data));
    let as_released = Fault::rewrite(|manifest| manifest["features"] = json!([]));

    let (installed, proxy) = pair.install_through(|it| it.always(Route::Open, as_released));

    assert_eq!(installed.downloaded, 64 * KIB);
    assert!(proxy.requests(Route::Sums).is_empty());
    pair.assert_copied(5, &[4]);
}

#[test]
fn bytes_that_only_start_like_the_sources_are_not_taken() {
    let new = seeded(1, 2 * MIB);
    let mut old = [b"shift", &new[..]].concat();
    for slice in old.chunks_exact_mut(16 * KIB) {
        slice[8 * KIB] ^= 1;
    }
    let all = new.len();
    assert_eq!(
        downloaded(&Snapshot::of_data(4, old), &Snapshot::of_data(5, new)),
        all
    );
}

#[test]
fn random_splices_always_give_the_sources_bytes() {
    let pair = Pair::new(&Snapshot::of_data(1, "first"));
    let mut data = seeded(0, 2 * MIB);
    for index in 2..10 {
        for dice in seeded(index, 12).chunks(3) {
            let [from, to, size] = [0, 1, 2].map(|at| usize::from(dice[at]));
            let from = data.len() * from / 256;
            let piece = Vec::from_iter(data.drain(from..data.len().min(from + size * 2001)));
            let to = data.len() * to / 256;
            data.splice(to..to, [seeded(index, size * 13), piece].concat());
        }
        let (head, tail) = data.split_at(data.len() / index as usize);
        let snapshot = Snapshot::of_data(index, tail).file(&format!("head-{index}"), head);
        let published = snapshot.publish(&pair.source);

        pair.fetch(&[]).installed();

        assert_same_tree(&pair.dest.join(format!("snapshot_{index}")), &published);
    }
}
