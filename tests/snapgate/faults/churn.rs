//! Clients of every kind come and go while the store rotates, and the gateway does not grow.

use std::io::Write;
use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::node;
use super::trial::Trial;
use crate::harness::*;

const LEASE: Duration = Duration::from_millis(500);
const PHASES: u32 = 5;
/// The allocator keeps freed pages for a while, and the cache of hashes is still filling.
const SLACK_KIB: usize = 16 * KIB;

#[test]
fn descriptors_and_memory_stay_flat() {
    let trial = Trial::new();
    let lease = format!("{}ms", LEASE.as_millis());
    let (store, gateway) = Gateway::with(&node::snapshot(1, 1), &["--lease", &lease]);
    // Chores open the root and its snapshots for a moment, so one look may count too many.
    let descriptors = || gateway.process.open_files_and_sockets();
    let at_start = (0..20).map(|_| descriptors()).min().unwrap();
    let (mut term, mut memory) = (1, Vec::new());

    for phase in 1..=PHASES {
        let rotate = || {
            term += 1;
            rotate(&store, &node::snapshot(term, term));
            trial.injected("rotations", 1);
        };
        node::while_snapshotting(&trial, rotate, 4, |_| {
            for _ in trial.share_of_rounds(5, PHASES) {
                visit(&trial, &gateway);
                // A steady pace, rather than all that the machine can do.
                sleep(Duration::from_millis(trial.below(40) as u64));
            }
        });
        let open = wait_for("the gateway closes all that it opened", || {
            Some(descriptors()).filter(|&open| open <= at_start)
        });
        let [kib, threads] = ["RssAnon", "Threads"].map(|name| gateway.process.status(name));
        trial.report(&format!(
            "phase {phase}: {open} descriptors ({at_start} at the start), {kib} KiB, {threads} threads"
        ));
        memory.push(kib);
    }

    // The first phase warms up. A leak raises even the least of the last two.
    let last = memory[3].min(memory[4]);
    assert!(last <= memory[0].max(memory[1]) + SLACK_KIB, "{memory:?}");
}

fn visit(trial: &Trial, gateway: &Gateway) {
    let started = Instant::now();
    // On a starved machine a lease this short can run out between two requests.
    let ask = |call: Call| match call.start().drain() {
        (answer, true) if answer.status < 300 => Some(answer.body),
        (answer, _) => {
            assert!(started.elapsed() >= LEASE, "{:.400}", answer.text());
            trial.count("leases outlived");
            None
        }
    };
    match trial.below(8) {
        0 => {
            let replica = Scratch::new();
            fetch(&gateway.url, &replica, &[]).installed();
            node::assert_all_whole(&replica);
            trial.count("fetches");
        }
        1 => {
            gateway.open();
            trial.injected("readers forgotten", 1);
        }
        2 => {
            drop(gateway.open().file("GET", "data").start());
            trial.injected("downloads dropped", 1);
        }
        3 => {
            drop(gateway.call("GET", "/archive").start());
            trial.injected("archives dropped", 1);
        }
        4 => {
            let mut socket = TcpStream::connect(&gateway.url["http://".len()..]).unwrap();
            let request =
                b"POST /readers HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{";
            let sent = &request[..trial.below(request.len() + 1)];
            socket.write_all(sent).unwrap();
            trial.injected("requests cut", 1);
        }
        5 => {
            let unknown = format!("/files/{:032x}/data", trial.below(usize::MAX));
            gateway.get(&unknown).problem(404, "ENOENT");
            trial.count("unknown readers");
        }
        _ => {
            let reader = gateway.open();
            for (name, want) in node::files(node::term_of(&reader)) {
                if let Some(got) = ask(reader.file("GET", name)) {
                    assert_same_bytes(&got, &want);
                }
            }
            ask(reader.call("GET", "/checksums"));
            ask(reader.call("DELETE", ""));
            trial.count("whole reads");
        }
    }
}
