//! Writing on filesystems and kernels whose locks and syncs differ, which strace feigns.

use std::fs::{self, File};
use std::path::Path;

use crate::harness::*;

/// Fetches 100 files, which would be synced together, under strace with these flags.
fn fetch_tampered(dest: &Path, flags: &[&str]) -> Option<Fetched> {
    let files = (0..100).fold(Snapshot::new(4), |all, n| all.file(&n.to_string(), "x"));
    let (_store, gateway) = Gateway::with(&files, &[]);
    let fetch = tampered(flags, &Fetch::new(&[&gateway.url], dest, &[]).0)?;
    Some(Fetch(fetch).run())
}

#[test]
fn a_lock_that_cannot_be_taken_is_a_failure() {
    let dest = Scratch::new();
    if let Some(fetched) = fetch_tampered(&dest, &["--trace=flock", "--inject=flock:error=ENOLCK"])
    {
        fetched.failed("cannot lock");
        assert_eq!(entries(&dest), [""; 0]);
    }
}

#[test]
fn on_nfs_a_fetch_from_another_machine_is_kept_out_by_a_file() {
    // `f_type` is the structure's first word.
    let nfs = hex::encode(0x6969_usize.to_ne_bytes());
    let flags = [
        "--trace=fstatfs",
        &format!("--inject=fstatfs:poke_exit=@arg2={nfs}"),
    ];
    let dest = Scratch::new();
    let other_machine = File::create(dest.join(".snapgate-lock")).unwrap();
    other_machine.lock().unwrap();
    let Some(fetched) = fetch_tampered(&dest, &flags) else {
        return;
    };
    fetched.refused("locked");

    other_machine.unlock().unwrap();
    fetch_tampered(&dest, &flags).unwrap().installed();
    assert_eq!(entries(&dest), ["snapshot_4"]);
}

#[test]
fn a_directory_that_cannot_be_synced_is_no_failure_but_a_file_is() {
    let node = Scratch::new();
    let (store, invalid) = (node.join("snapshot"), "--inject=fsync:error=EINVAL");
    fs::create_dir(&store).unwrap();
    let only_the_store = format!("--trace-path={}", store.display());
    let Some(fetched) = fetch_tampered(&store, &["--trace=fsync", invalid, &only_the_store]) else {
        return;
    };
    fetched.installed();

    rotate(&store, &Snapshot::of_data(5, "one file"));
    let dest = Scratch::new();
    fs::create_dir(dest.join("snapshot")).unwrap();
    let restore = restoring(&store, &dest.join("snapshot"), &ALONE);
    let restore = tampered(&["--trace=fsync", invalid], &restore);
    run(&mut restore.unwrap()).failed(1, "Invalid argument");
}

#[test]
fn a_kernel_whose_syncfs_hides_write_errors_gets_an_fsync_for_each_file() {
    if !machine_allows("setarch --uname-2.6 true") {
        return;
    }
    let dest = Scratch::new();
    let flags = [
        "--trace=fsync",
        "--inject=fsync:error=EIO:when=50",
        "setarch",
        "--uname-2.6",
    ];
    if let Some(fetched) = fetch_tampered(&dest, &flags) {
        fetched.failed("Input/output error");
        assert_eq!(fs::read_dir(&*dest).unwrap().count(), 0);
    }
}
