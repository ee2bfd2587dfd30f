//! Running `plan-restore` and `restore`.

use std::path::Path;
use std::process::Command;

use super::{Finished, run, snapgate};

/// The index of a cluster that is restored for the first time, and JRaft's directory for it.
pub const RESTORED_INDEX: u64 = 1 << 40;
pub const RESTORED: &str = "snapshot_1099511627776";
/// The flags for a cluster of one, from a backup that may have no record.
pub const ALONE: [&str; 2] = ["--peers=127.0.0.1:8081", "--raft-meta=raft_meta"];

pub fn plan(backup: &Path, flags: &[&str]) -> Finished {
    run(snapgate(&["plan-restore", "--json"])
        .arg(backup)
        .args(flags))
}

/// The `--ticket` flag for a plan that must succeed.
#[track_caller]
pub fn ticket(backup: &Path, flags: &[&str]) -> String {
    let plan = plan(backup, flags).succeeded().json();
    format!("--ticket={}", plan["ticket"].as_str().unwrap())
}

/// `dest` must have a parent of its own, since `raft_meta` goes beside a store.
pub fn restoring(backup: &Path, dest: &Path, flags: &[&str]) -> Command {
    let mut command = snapgate(&["restore", "--json"]);
    command.arg(backup).arg(dest).args(flags);
    command
}

pub fn restore(backup: &Path, dest: &Path, flags: &[&str]) -> Finished {
    run(&mut restoring(backup, dest, flags))
}
