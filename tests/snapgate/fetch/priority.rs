//! Copying yields to the node, and probes do not.

use std::collections::BTreeSet;
use std::fs;

use super::{Pair, large};
use crate::harness::*;

/// A thread's scheduling policy and its niceness, which is the test's own unless it was lowered.
type Scheduling = (u32, i32);
const SCHED_IDLE: u32 = 5;
const LOW: Scheduling = (0, 10);

fn scheduling(process: &Process) -> BTreeSet<Scheduling> {
    let threads = fs::read_dir(format!("/proc/{}/task", process.pid().as_raw_nonzero()));
    let read = |thread: fs::DirEntry| {
        let stat = fs::read_to_string(thread.path().join("stat")).ok()?;
        // proc_pid_stat(5) counts from 1, and the name is the second.
        let fields = Vec::from_iter(stat.rsplit_once(") ")?.1.split(' '));
        Some((fields[41 - 3].parse().ok()?, fields[19 - 3].parse().ok()?))
    };
    threads
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(read)
        .collect()
}

#[test]
fn by_default_both_sides_copy_on_lowered_threads_and_keep_normal_ones() {
    let pair = Pair::new(&large(4));
    let before = scheduling(&pair.gateway.process);
    let fetch = pair.stall_midway();
    for during in [&pair.gateway.process, &fetch].map(scheduling) {
        assert!(during.is_superset(&before), "{during:?}");
        // Beside other tests it may be starved already.
        assert!(
            during.iter().any(|it| it.0 == SCHED_IDLE || *it == LOW),
            "{during:?}"
        );
    }
}

#[test]
fn normal_priority_lowers_no_thread() {
    let mut pair = Pair::new(&large(4));
    pair.gateway = Gateway::serve(&pair.source, &["--priority", "normal"]);
    let before = scheduling(&pair.gateway.process);
    let fetch = pair.stall_midway_with(&["--priority=Normal"]);
    assert_eq!(scheduling(&pair.gateway.process), before);
    assert_eq!(scheduling(&fetch), before);
}

#[test]
fn an_io_class_that_the_operator_has_lowered_stays_so() {
    let mut pair = Pair::new(&large(4));
    let serve = Gateway::command(&pair.source, &[]);
    pair.gateway = Gateway::start(&mut launched(&["ionice", "--class=idle"], &serve));
    pair.gateway.open().read("data");
    let pid = pair.gateway.process.pid().as_raw_nonzero();
    let script = format!("cd /proc/{pid}/task; for id in *; do ionice -p $id || :; done | sort -u");
    assert_eq!(run(&mut bash(&script, &pair.source)).stdout, "idle\n");
}

#[test]
fn a_sandbox_that_forbids_lowering_stops_no_copy() {
    let calls = "sched_setscheduler,setpriority,ioprio_set";
    let flags = [
        format!("--trace={calls}"),
        format!("--inject={calls}:error=EPERM"),
    ];
    let flags = flags.each_ref().map(String::as_str);
    let mut pair = Pair::new(&Snapshot::of_data(4, seeded(1, 3 * MIB)));
    let Some(mut serve) = tampered(&flags, &Gateway::command(&pair.source, &[])) else {
        return;
    };
    pair.gateway = Gateway::start(&mut serve);
    let fetch = Fetch::new(&[&pair.gateway.url], &pair.dest, &[]);
    Fetch(tampered(&flags, &fetch.0).unwrap()).run().installed();
    pair.assert_copied(4, &[]);
}

#[test]
fn beside_a_node_that_leaves_no_core_idle_both_sides_go_on_at_a_low_priority() {
    let core = format!("--cpu-list {}", rustix::thread::sched_getcpu());
    let on_that_core = Vec::from_iter(["taskset"].into_iter().chain(core.split(' ')));
    let mut pair = Pair::new(&Snapshot::of_data(4, seeded(1, 32 * MIB)));
    let busy_loop = bash("while kill -0 $PPID; do :; done", &pair.source);
    let node = Process::spawn(&mut launched(&on_that_core, &busy_loop));
    pair.gateway = Gateway::start(&mut launched(
        &on_that_core,
        &Gateway::command(&pair.source, &[]),
    ));
    let fetch = Fetch::new(&[&pair.gateway.url], &pair.dest, &["--connections=1"]);
    let mut fetch = Fetch(launched(&on_that_core, &fetch.0)).spawn();

    for process in [&fetch, &pair.gateway.process] {
        wait_until("a thread has taken a starved one's place", || {
            scheduling(process).contains(&LOW)
        });
    }
    pair.gateway.get("/readyz").expect(200);
    drop(node);

    Fetched(fetch.finish()).installed();
    pair.assert_copied(4, &[]);
}
