//! Linux 3.10, as on CentOS 7, which strace imitates by failing the calls that came later.

use std::process::Command;

use crate::harness::*;

const LATER_CALLS: &str = "statx,preadv2,pwritev2,?cachestat,getrandom,renameat2,copy_file_range,\
    memfd_create,membarrier,rseq,clone3,openat2,faccessat2,close_range,epoll_pwait2,pidfd_open";

fn on_old_kernel(command: &Command) -> Command {
    let trace = format!("--trace={LATER_CALLS}");
    let inject = format!("--inject={LATER_CALLS}:error=ENOSYS");
    tampered(&[&trace, &inject], command).unwrap()
}

#[test]
fn snapshots_are_served_fetched_verified_and_restored() {
    if !machine_allows("strace -o /dev/null true") {
        return;
    }
    let (store, backup, node) = (Scratch::new(), Scratch::new(), Scratch::new());
    let snapshot = |index| Snapshot::of_data(index, seeded(index, MIB)).file("db/same", "kept");
    snapshot(4).publish(&store);
    let gateway = Gateway::start(&mut on_old_kernel(&Gateway::command(&store, &[])));
    let fetch = || Fetch(on_old_kernel(&Fetch::new(&[&gateway.url], &backup, &[]).0)).run();
    fetch().installed();
    let reader = gateway.open();

    rotate(&store, &snapshot(5));

    assert_same_bytes(&reader.read("data"), &seeded(4, MIB));
    assert!(fetch().installed().reused > 0);
    assert_same_tree(&backup.join("snapshot_5"), &store.join("snapshot_5"));
    let mut verify = snapgate(&["verify", "--against", &gateway.url]);
    run(&mut on_old_kernel(verify.arg(&*backup))).succeeded();
    let store = node.join("snapshot");
    run(&mut on_old_kernel(&restoring(&backup, &store, &ALONE))).succeeded();
    let restored = std::fs::read(store.join(RESTORED).join("data")).unwrap();
    assert_same_bytes(&restored, &seeded(5, MIB));
}
