//! `snapgate child`, with the test in the jar's place. `interop/` has the jar on real nodes.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Stdio};

use crate::harness::*;

type Message = BTreeMap<String, String>;

struct Child {
    process: std::process::Child,
    replies: BufReader<ChildStdout>,
}

impl Child {
    fn start(flags: &[&str]) -> Self {
        let mut command = snapgate(&["child", "--protocol=1"]);
        command
            .args(flags)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut process = command.stderr(Stdio::null()).spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        Self { process, replies }
    }

    fn send(&mut self, fields: &[(&str, &str)]) {
        let line = serde_urlencoded::to_string(fields).unwrap();
        writeln!(self.process.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// The next line that is no heartbeat.
    #[track_caller]
    fn next(&mut self) -> Message {
        wait_for("the child's reply", || {
            let mut line = String::new();
            self.replies.read_line(&mut line).unwrap();
            let message: Message = serde_urlencoded::from_str(line.trim_end()).unwrap();
            Some(message).filter(|it| !["alive", "progress"].contains(&&*it["op"]))
        })
    }

    /// The next line that answers a request.
    #[track_caller]
    fn reply(&mut self) -> Message {
        wait_for("the child's reply", || {
            Some(self.next()).filter(|it| it["op"] != "want")
        })
    }

    /// Pins `snapshot` as request 1.
    fn pin(&mut self, snapshot: &Path, more: &[(&str, &str)]) -> Message {
        let (snapshot, address) = (
            ("snapshot", snapshot.to_str().unwrap()),
            [("host", "127.0.0.1"), ("raft_port", "65000")],
        );
        self.send(&[&[("op", "pin"), ("id", "1"), snapshot], &address[..], more].concat());
        self.reply()
    }

    /// Begins a copy as request 2.
    fn copy(&mut self, hint: &str, store: &Path, more: &[(&str, &str)]) {
        let fields = [
            ("op", "copy"),
            ("id", "2"),
            ("host", "127.0.0.1"),
            ("hint", hint),
            ("store", store.to_str().unwrap()),
        ];
        self.send(&[&fields, more].concat());
    }

    fn holds_files_under(&self, directory: &Path) -> bool {
        let open = std::fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap();
        let mut targets = open.filter_map(|it| it.ok()?.path().read_link().ok());
        targets.any(|it| it.starts_with(directory))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A leader with a pinned `snapshot_5`, and a follower with an empty store.
struct Install {
    leader: Child,
    follower: Child,
    hint: String,
    original: PathBuf,
    theirs: Scratch,
    ours: Scratch,
}

fn state(index: u64, seed: u64) -> Snapshot {
    Snapshot::of_data(index, seeded(seed, 2 * MIB)).file("db/same", seeded(9, MIB))
}

impl Install {
    fn pinned(more: &[(&str, &str)]) -> Self {
        let (theirs, mut leader) = (Scratch::new(), Child::start(&[]));
        let original = state(5, 1).publish(&theirs);
        Self {
            hint: leader.pin(&original, more)["hint"].clone(),
            follower: Child::start(&[]),
            ours: Scratch::new(),
            leader,
            original,
            theirs,
        }
    }

    fn copy(&mut self, more: &[(&str, &str)]) -> Message {
        self.follower.copy(&self.hint, &self.ours, more);
        self.follower.reply()
    }

    fn hint_field(&self, name: &str) -> String {
        serde_urlencoded::from_str::<Message>(&self.hint).unwrap()[name].clone()
    }

    fn change_hint(&mut self, name: &str, value: &str) {
        let old = format!("{name}={}", self.hint_field(name));
        self.hint = self.hint.replace(&old, &format!("{name}={value}"));
    }

    #[track_caller]
    fn assert_staged(&self) {
        let model = Scratch::new();
        assert_same_tree(&self.ours.join(STAGING), &state(5, 1).publish(&model));
    }

    fn wait_until_unpinned(&self) {
        wait_until("the pin has ended", || {
            !self.leader.holds_files_under(&self.theirs)
        });
    }
}

#[test]
fn a_pin_outlasts_its_snapshot_and_ends_with_the_copy() {
    let mut install = Install::pinned(&[]);
    rotate(&install.theirs, &state(6, 2));
    assert!(!install.original.exists());

    let reply = install.copy(&[]);

    assert_eq!((&*reply["op"], &*reply["id"]), ("copied", "2"));
    assert_eq!(reply["downloaded"], (3 * MIB).to_string());
    install.assert_staged();
    assert_eq!(entries(&install.ours), [STAGING]);
    install.wait_until_unpinned();
}

#[test]
fn the_offered_snapshot_is_pinned_and_not_the_newest() {
    let mut install = Install::pinned(&[]);
    state(6, 2).publish(&install.theirs);
    install.hint = install.leader.pin(&install.original, &[])["hint"].clone();
    assert_eq!(install.copy(&[])["op"], "copied");
    install.assert_staged();
}

#[test]
fn only_what_the_running_nodes_snapshot_lacks_is_downloaded() {
    let mut install = Install::pinned(&[]);
    state(3, 2).publish(&install.ours);
    let reply = install.copy(&[("basis", "snapshot_3")]);
    assert_eq!(reply["downloaded"], (2 * MIB).to_string());
    install.assert_staged();
}

#[test]
fn a_nodes_throttle_paces_either_side_and_a_cancelled_copy_resumes() {
    for on_leader in [true, false] {
        let throttle = [("throttle", "7")];
        let mut install = Install::pinned(if on_leader { &throttle } else { &[] });
        let more: &[_] = if on_leader { &[] } else { &throttle };
        install.follower.copy(&install.hint, &install.ours, more);
        let paced = if on_leader {
            &mut install.leader
        } else {
            &mut install.follower
        };
        for bytes in [0, 512 * KIB, 512 * KIB, 512 * KIB] {
            let want = paced.next();
            assert_eq!((&*want["op"], &*want["throttle"]), ("want", "7"));
            paced.send(&[
                ("op", "grant"),
                ("id", &want["id"]),
                ("bytes", &bytes.to_string()),
            ]);
        }
        assert_eq!(paced.next()["op"], "want");
        let first = install.ours.join(STAGING);
        wait_until("a block has been written", || {
            read_tree(&first)
                .values()
                .any(|bytes| bytes.iter().any(|byte| *byte != 0))
        });

        install.follower.send(&[("op", "cancel"), ("id", "2")]);

        let stopped = install.follower.reply();
        assert_eq!(stopped["op"], "failed", "{stopped:?}");
        install.hint = install.leader.pin(&install.original, &[])["hint"].clone();
        let rest: usize = install.copy(&[])["downloaded"].parse().unwrap();
        assert!((1..3 * MIB).contains(&rest), "{rest}");
        install.assert_staged();
    }
}

#[test]
fn a_leader_that_dies_or_has_forgotten_the_pin_is_worth_another_attempt() {
    let mut install = Install::pinned(&[("throttle", "1")]);
    install.follower.copy(&install.hint, &install.ours, &[]);
    assert_eq!(install.leader.next()["op"], "want");
    install.leader.process.kill().unwrap();
    assert_eq!(install.follower.reply()["next"], "retry");

    let mut install = Install::pinned(&[]);
    install.leader.send(&[("op", "cancel"), ("id", "1")]);
    install.wait_until_unpinned();
    assert_eq!(install.copy(&[])["next"], "retry");
}

#[test]
fn a_port_that_does_not_answer_is_given_up_and_not_tried_again_for_a_while() {
    let (mut install, silent) = (
        Install::pinned(&[]),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    install.change_hint("port", &silent.local_addr().unwrap().port().to_string());
    for _ in 0..2 {
        let reply = install.copy(&[]);
        assert!(
            reply["reason"].contains("timed out") && reply["next"] == "fall_back",
            "{reply:?}"
        );
    }
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
}

#[test]
fn another_certificate_is_refused() {
    let mut install = Install::pinned(&[]);
    install.change_hint("certificate", &"0".repeat(64));
    let reply = install.copy(&[]);
    assert!(reply["reason"].contains("TLS"), "{reply:?}");
    assert_eq!(entries(&install.ours), [""; 0]);
}

#[test]
fn the_port_serves_only_tls_and_only_with_the_readers_id() {
    let install = Install::pinned(&[]);
    let (port, id) = (install.hint_field("port"), install.hint_field("reader"));
    let status = |arguments: String| {
        let script = format!("curl -sk -o /dev/null -w '%{{http_code}}' {arguments}");
        run(&mut bash(&script, &install.ours)).stdout
    };
    let base = format!("https://127.0.0.1:{port}");
    assert_eq!(status(format!("{base}/files/{id}/data")), "200");
    assert_eq!(
        status(format!("http://127.0.0.1:{port}/files/{id}/data")),
        "400"
    );
    assert_eq!(status(format!("-d {{}} {base}/readers")), "404");
    let stranger = format!("files/{}/data", "0".repeat(32));
    for path in [
        "",
        "snapshots",
        "readers",
        "archive",
        "metrics",
        "throttle",
        "healthz",
        &stranger,
    ] {
        assert_eq!(status(format!("{base}/{path}")), "404", "{path}");
    }
    assert_eq!(
        status(format!("https://127.0.0.2:{port}/files/{id}/data")),
        "000"
    );
}

#[test]
fn the_port_is_ten_thousand_above_rafts_or_any_if_that_is_taken() {
    let store = Scratch::new();
    let snapshot = state(5, 1).publish(&store);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let wanted = taken.local_addr().unwrap().port();
    let port_for = |child: &mut Child| {
        let (raft, path) = ((wanted - 10_000).to_string(), snapshot.to_str().unwrap());
        child.send(&[
            ("op", "pin"),
            ("id", "1"),
            ("snapshot", path),
            ("host", "127.0.0.1"),
            ("raft_port", &raft),
        ]);
        let hint: Message = serde_urlencoded::from_str(&child.next()["hint"]).unwrap();
        hint["port"].parse::<u16>().unwrap()
    };
    assert_ne!(port_for(&mut Child::start(&[])), wanted);
    drop(taken);
    assert_eq!(port_for(&mut Child::start(&[])), wanted);
}

#[test]
fn what_cannot_be_pinned_or_was_declined_fails_with_its_reason() {
    let (store, mut child) = (Scratch::new(), Child::start(&[]));
    let broken = state(5, 1).listing("gone").publish(&store);
    assert!(child.pin(&broken, &[])["reason"].contains("\"gone\""));
    child.copy("declined=no+binary", &store, &[]);
    assert_eq!(child.next()["reason"], "the leader has declined: no binary");
    child.send(&[("op", "pin"), ("id", "3"), ("host", "fe80::1%eth0")]);
    assert_eq!(child.next()["next"], "fall_back");
}

#[test]
fn it_ends_with_its_stdin_even_in_the_middle_of_a_copy() {
    let mut install = Install::pinned(&[("throttle", "1")]);
    install.follower.copy(&install.hint, &install.ours, &[]);
    assert_eq!(install.leader.next()["op"], "want");
    for child in [&mut install.follower, &mut install.leader] {
        drop(child.process.stdin.take());
        let status = wait_for("the child ends", || child.process.try_wait().unwrap());
        assert!(status.success(), "{status}");
    }
}

#[test]
fn another_version_of_the_protocol_is_refused() {
    run(&mut snapgate(&["child", "--protocol=2"])).failed(2, "speaks version 1");
}
