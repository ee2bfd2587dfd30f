//! Running `snapgate fetch --json`, and checking what it left in DEST.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::{Finished, INVENTORY, KIB, Process, Proxy, assert_same_tree, run, snapgate};

/// The directory, inside a store, in which a copy is put together.
pub const STAGING: &str = ".snapgate-staging";

/// A `snapgate fetch` command being put together.
pub struct Fetch(pub Command);

impl Fetch {
    pub fn new(urls: &[&str], dest: &Path, flags: &[&str]) -> Self {
        let mut command = snapgate(&["fetch", "--json"]);
        command.args(flags).args(urls).arg(dest);
        Self(command)
    }

    /// Runs a shell `script` first, to set limits or mounts; `launcher` starts that shell.
    pub fn after(self, script: &str, launcher: &[&str]) -> Self {
        let mut command = Command::new("env");
        command
            .args(launcher)
            .args(["bash", "-ec", &format!("{script}\nenv -i \"$0\" \"$@\"")])
            .arg(self.0.get_program())
            .args(self.0.get_args());
        Self(command)
    }

    #[track_caller]
    pub fn run(mut self) -> Fetched {
        Fetched(run(&mut self.0))
    }

    /// `Fetched(process.finish())` reads the outcome.
    pub fn spawn(mut self) -> Process {
        Process::spawn(&mut self.0)
    }
}

/// Fetches from one source, to the end.
#[track_caller]
pub fn fetch(url: &str, dest: &Path, flags: &[&str]) -> Fetched {
    Fetch::new(&[url], dest, flags).run()
}

/// A fetch that has ended.
#[derive(Debug)]
pub struct Fetched(pub Finished);

impl Fetched {
    /// Asserts the exit status, and returns each store's entry.
    #[track_caller]
    pub fn stores(&self, code: i32) -> Vec<Value> {
        assert_eq!(self.0.code, Some(code), "{self:#?}");
        assert!(!self.0.stderr.contains("panicked at"), "{self:#?}");
        self.0.json()["stores"].as_array().unwrap().clone()
    }

    /// Asserts that the only store has `status`, with the exit status that goes with it.
    #[track_caller]
    pub fn only(&self, status: &str) -> Value {
        let mut stores = self.stores(i32::from(status == "failed"));
        assert_eq!(stores.len(), 1, "{self:#?}");
        assert_eq!(stores[0]["status"], status, "{self:#?}");
        stores.remove(0)
    }

    /// Asserts that the only store was installed, and returns its counts.
    #[track_caller]
    pub fn installed(&self) -> Installed {
        let store = self.only("installed");
        let number = |name: &str| store[name].as_u64().unwrap() as usize;
        Installed {
            index: number("last_included_index") as u64,
            bytes: number("bytes"),
            downloaded: number("bytes_downloaded"),
            reused: number("bytes_reused"),
            on_wire: number("bytes_on_wire"),
        }
    }

    /// Asserts that the only store failed with `code`, and returns the reason.
    #[track_caller]
    pub fn refused(&self, code: &str) -> String {
        let store = self.only("failed");
        assert_eq!(store["code"], code, "{self:#?}");
        store["reason"].as_str().unwrap().to_owned()
    }

    /// Asserts exit status 1, and that the result or the log has `mention`.
    #[track_caller]
    pub fn failed(&self, mention: &str) {
        assert_eq!(self.0.code, Some(1), "{self:#?}");
        assert!(
            self.0.stdout.contains(mention) || self.0.stderr.contains(mention),
            "no {mention:?} in {self:#?}"
        );
    }
}

#[derive(Debug)]
pub struct Installed {
    pub index: u64,
    pub bytes: usize,
    pub downloaded: usize,
    pub reused: usize,
    pub on_wire: usize,
}

impl Installed {
    /// Checks fetch's own counts against `proxy`, which carried this fetch and no other.
    #[track_caller]
    pub fn assert_agrees_with(&self, proxy: &Proxy) {
        let carried = proxy.traffic().down;
        // Headers and the manifest, and a hash for each block.
        let overhead = 16 * KIB + self.bytes / 100;
        let seen = format!("the proxy carried {carried} bytes for {self:?}");
        assert!(self.on_wire <= carried, "{seen}");
        assert!(carried <= self.on_wire + overhead, "{seen}");
        assert!(carried <= self.downloaded + overhead, "{seen}");
        assert!(carried + self.reused <= self.bytes + overhead, "{seen}");
    }
}

/// The sorted names in a directory, dotfiles too but for a backup's inventory; none if it does not exist.
pub fn entries(directory: &Path) -> Vec<String> {
    let listing = directory.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<String> = listing
        .map(|entry| entry.file_name().into_string().unwrap())
        .filter(|name| name != INVENTORY)
        .collect();
    names.sort();
    names
}

/// Asserts that `store` has an exact copy of each snapshot directory, and no other entry.
#[track_caller]
pub fn assert_holds(store: &Path, snapshots: &[&Path]) {
    let mut names = Vec::new();
    for snapshot in snapshots {
        let name = snapshot.file_name().unwrap().to_str().unwrap();
        assert!(store.join(name).is_dir(), "no {name}: {:?}", entries(store));
        assert_same_tree(&store.join(name), snapshot);
        names.push(name);
    }
    names.sort_unstable();
    assert_eq!(entries(store), names);
}
