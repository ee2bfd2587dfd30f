//! Child processes whose output is kept and which never outlive their test.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Scratch, wait_for};

/// The built binary, deaf to any `SNAPGATE_*` setting of whoever runs the tests.
pub fn snapgate(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_snapgate"));
    command.env_clear().args(args);
    command
}

/// A script that stops at its first failure, with no proxy between curl and loopback.
pub fn bash(script: &str, directory: &Path) -> Command {
    let mut command = Command::new("bash");
    command
        .args(["-euo", "pipefail", "-c", script])
        .current_dir(directory)
        .env("no_proxy", "*");
    command
}

/// Runs a command to its end; one that hangs fails the test.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    Process::spawn(command).finish()
}

/// A running child. Its output goes to files, so it never blocks on a full pipe.
pub struct Process {
    child: Child,
    output: Scratch,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let output = Scratch::new();
        let child = command
            .stdin(Stdio::null())
            .stdout(File::create(output.join("stdout")).unwrap())
            .stderr(File::create(output.join("stderr")).unwrap())
            .spawn()
            .unwrap();
        Self { child, output }
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn log(&self) -> String {
        self.read("stderr")
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn finish(&mut self) -> Finished {
        let status = wait_for("the process exits", || self.exit_status());
        Finished {
            code: status.code(),
            stdout: self.stdout(),
            stderr: self.log(),
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// A number from `/proc/PID/status`, such as `Threads`, or `RssAnon` in KiB.
    pub fn status(&self, field: &str) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// What each open descriptor points at.
    pub fn descriptors(&self) -> Vec<PathBuf> {
        fs::read_dir(format!("/proc/{}/fd", self.child.id()))
            .unwrap()
            .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
            .collect()
    }

    /// Leaves out a runtime's own descriptors, since one starts with the first download.
    pub fn open_files_and_sockets(&self) -> usize {
        let mut targets = self.descriptors();
        let is = |target: &Path, kind| target.to_string_lossy().starts_with(kind);
        targets.retain(|target| !is(target, "anon_inode:"));
        targets.sort();
        // Each runtime has a copy of the socket that signals come through.
        targets.dedup_by(|one, other| one == other && is(one, "socket:"));
        targets.len()
    }

    fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.join(stream)).unwrap()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail harmlessly if the child has already been reaped.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!(
                "--- stderr of process {} ---\n{}",
                self.child.id(),
                self.log()
            );
        }
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self
    }

    /// Asserts the exit status, and that stderr has `mention`.
    #[track_caller]
    pub fn failed(&self, code: i32, mention: &str) {
        assert_eq!(self.code, Some(code), "{self:#?}");
        assert!(self.stderr.contains(mention), "no {mention:?} in {self:#?}");
    }

    /// Asserts exit status 1, and the code of a failure that came before any store.
    #[track_caller]
    pub fn refused(&self, code: &str) {
        assert_eq!(self.code, Some(1), "{self:#?}");
        assert_eq!(self.json()["error"]["code"], code, "{self:#?}");
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
