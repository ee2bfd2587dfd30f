//! A gateway that has restarted does not read again what a backup or a staging directory has.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::process::Signal;

use super::{ARRIVED, Pair, large};
use crate::harness::*;

const PARTIAL_RECORD: &str = ".snapgate-record.json.partial";

/// Restarts the gateway, once it would give every file an identity.
fn restart(pair: &mut Pair) {
    wait_until("the kernel's clock has moved on", || {
        pair.gateway = Gateway::serve(&pair.source, &[]);
        let manifest = pair.gateway.open().manifest;
        let mut files = manifest["files"].as_array().unwrap().iter();
        files.all(|file| file["identity"].is_string())
    });
}

/// A backup of `snapshot_4`, whose `old.sst` the source's `snapshot_5` has as `name`. As in RocksDB,
/// the live database has a link too.
fn backed_up_and_linked(name: &str) -> Pair {
    let mut pair = Pair::new(&Snapshot::new(4).file("old.sst", seeded(1, MIB)));
    let live = pair.source.join("live.sst");
    fs::hard_link(pair.source.join("snapshot_4/old.sst"), &live).unwrap();
    restart(&mut pair);
    pair.fetch(&[]).installed();
    let next = Snapshot::of_data(5, "new")
        .listing(name)
        .publish(&pair.source);
    fs::hard_link(live, next.join(name)).unwrap();
    restart(&mut pair);
    pair
}

fn flip(file: &Path) {
    let file = File::options().read(true).write(true).open(file).unwrap();
    let mut byte = [0];
    file.read_exact_at(&mut byte, 9).unwrap();
    file.write_all_at(&[!byte[0]], 9).unwrap();
}

#[test]
fn a_file_that_the_record_has_is_not_hashed_again_under_any_name() {
    for name in ["old.sst", "renamed.sst"] {
        let pair = backed_up_and_linked(name);
        let (installed, proxy) = pair.install_through(|_| ());
        assert_eq!((installed.downloaded, proxy.bytes_hashed()), (3, 0));
        pair.assert_copied(5, &[4]);
        run(snapgate(&["verify"]).arg(&pair.dest)).succeeded();
    }
}

#[test]
fn a_file_that_has_changed_on_either_side_is_not_taken_on_the_records_word() {
    let sides: [fn(&Pair) -> PathBuf; 2] = [
        |pair| pair.dest.join("snapshot_4/old.sst"),
        |pair| pair.source.join("live.sst"),
    ];
    for side in sides {
        let mut pair = backed_up_and_linked("old.sst");
        flip(&side(&pair));
        restart(&mut pair);
        assert_eq!(pair.install_counted().downloaded, 3 + 16 * KIB);
        pair.assert_copied(5, &[4]);
    }
}

#[test]
fn a_file_with_one_link_is_not_trusted_because_its_mtime_was_put_back() {
    let mut pair = Pair::new(&Snapshot::of_data(4, seeded(1, MIB)));
    restart(&mut pair);
    pair.fetch(&[]).installed();
    let next = Snapshot::new(5)
        .listing("data")
        .publish(&pair.source)
        .join("data");
    fs::rename(pair.source.join("snapshot_4/data"), &next).unwrap();
    let modified = next.metadata().unwrap().modified().unwrap();
    flip(&next);
    File::open(&next).unwrap().set_modified(modified).unwrap();
    restart(&mut pair);

    pair.fetch(&[]).installed();

    pair.assert_copied(5, &[4]);
}

#[test]
fn a_copy_of_a_backup_goes_by_both_records() {
    let pair = backed_up_and_linked("old.sst");
    let (gateway, copy) = (Gateway::serve(&pair.dest, &[]), Scratch::new());
    fetch(&gateway.url, &copy, &[]).installed();
    pair.fetch(&[]).installed();
    let proxy = Proxy::to(&gateway.url);
    assert_eq!(fetch(&proxy.url, &copy, &[]).installed().downloaded, 3);
    assert_eq!(proxy.bytes_hashed(), 0);
}

/// Returns its staging too.
fn stopped_midway() -> (Pair, PathBuf) {
    let older = Snapshot::new(3).file("other", "x");
    let mut pair = Pair::upgrading(&older, &large(4));
    restart(&mut pair);
    let mut process = pair.stall_midway();
    process.signal(Signal::TERM);
    process.finish();
    restart(&mut pair);
    let staging = pair.dest.join(STAGING);
    (pair, staging)
}

#[test]
fn a_resume_does_not_have_what_arrived_hashed_again() {
    let (pair, staging) = stopped_midway();
    // The test's own reading has made cached pages of what was only allocated, and those look like data.
    let staged = File::open(staging.join("data")).unwrap();
    staged.sync_all().unwrap();
    rustix::fs::fadvise(&staged, 0, None, rustix::fs::Advice::DontNeed).unwrap();

    let (installed, proxy) = pair.install_through(|_| ());

    assert!(installed.reused >= ARRIVED, "{installed:?}");
    assert_eq!(proxy.bytes_hashed(), 0);
    pair.assert_copied(4, &[3]);
}

#[test]
fn what_a_power_cut_leaves_of_staging_never_reaches_the_copy() {
    /// An identity, an offset and a count.
    const HEADER: usize = 32;
    let damages: [fn(&mut Vec<u8>); 4] = [
        |_| (),
        |noted| noted.truncate(HEADER + 5),
        |noted| noted[HEADER..].fill(0),
        |noted| noted.fill(0xff),
    ];
    for damage in damages {
        let (pair, staging) = stopped_midway();
        let mut noted = fs::read(staging.join(PARTIAL_RECORD)).unwrap();
        damage(&mut noted);
        fs::write(staging.join(PARTIAL_RECORD), noted).unwrap();
        fs::write(staging.join("data"), vec![0; 12 * MIB]).unwrap();

        pair.fetch(&[]).installed();

        pair.assert_copied(4, &[3]);
    }
}

#[test]
fn a_file_that_has_changed_since_the_last_attempt_is_compared_anew() {
    let (mut pair, _) = stopped_midway();
    flip(&pair.source.join("snapshot_4/data"));
    restart(&mut pair);
    pair.fetch(&[]).installed();
    pair.assert_copied(4, &[3]);
}
