//! One snapshot on its way to a replica, and the only ways in which that may end.

use std::fs;
use std::path::PathBuf;

use super::trial::Trial;
use crate::harness::*;

/// Files of this size and more are written with `O_DIRECT`.
pub const DIRECT: usize = 8 * MIB;

/// A large file that ends in the middle of a sector, and a few small ones.
pub fn mixed(trial: &Trial, index: u64) -> Snapshot {
    let mut large = seeded(1, DIRECT + 2 * trial.below(MIB / 2) + 1);
    // The rest is the same at every index, so an older copy has blocks to give.
    let changed = trial.below(DIRECT / 2);
    large[changed..][..DIRECT / 2].copy_from_slice(&seeded(index + 1, DIRECT / 2));
    Snapshot::new(index)
        .file("db/large", large)
        .file("db/small", seeded(index, trial.below(600 * KIB) + 1))
        .file("db/unchanged", seeded(2, 30 * KIB))
        .file("empty", "")
}

/// More files than are synced one by one.
pub fn many(index: u64) -> Snapshot {
    (0..100).fold(Snapshot::new(index), |snapshot, file| {
        let bytes = seeded(index * 100 + file, 8 * KIB + 1);
        snapshot.file(&format!("{}/{file}", file % 3), bytes)
    })
}

pub struct Transfer {
    pub source: Scratch,
    /// The source's snapshot directory.
    pub original: PathBuf,
    /// The replica's store.
    pub dest: PathBuf,
    /// A pristine copy of the snapshot that the replica began with.
    older: Option<PathBuf>,
    scratch: Scratch,
}

impl Transfer {
    pub fn of(snapshot: &Snapshot) -> Self {
        let (source, scratch) = (Scratch::new(), Scratch::new());
        Self {
            original: snapshot.publish(&source),
            dest: scratch.join("node/snapshot"),
            older: None,
            source,
            scratch,
        }
    }

    /// Of a [`mixed`] snapshot; in odd rounds the replica has an older one.
    pub fn for_round(trial: &Trial, round: u64) -> Self {
        let transfer = Self::of(&mixed(trial, 5));
        match round % 2 {
            0 => transfer,
            _ => transfer.onto(&mixed(trial, 4)),
        }
    }

    pub fn into_store(mut self, dest: PathBuf) -> Self {
        self.dest = dest;
        self
    }

    pub fn onto(mut self, older: &Snapshot) -> Self {
        older.publish(&self.dest);
        self.older = Some(older.publish(&self.scratch.join("pristine")));
        self
    }

    pub fn fetch(&self, url: &str, flags: &[&str]) -> Fetch {
        Fetch::new(&[url], &self.dest, flags)
    }

    pub fn is_published(&self) -> bool {
        self.copy().exists()
    }

    pub fn copy(&self) -> PathBuf {
        self.dest.join(self.original.file_name().unwrap())
    }

    /// What must hold at every instant: each snapshot that the store shows is whole.
    #[track_caller]
    pub fn assert_sound(&self) {
        let mut shown = entries(&self.dest);
        // A kill can also leave the next inventory half written, under a name of its own.
        shown.retain(|name| name != STAGING && !name.starts_with(INVENTORY));
        let published = self.is_published().then_some(&self.original);
        let expected = Vec::from_iter(self.older.iter().chain(published));
        assert_eq!(shown.len(), expected.len(), "{shown:?}");
        for snapshot in expected {
            assert_same_tree(&self.dest.join(snapshot.file_name().unwrap()), snapshot);
        }
    }

    /// Asserts the exact bytes, with nothing left over in the store or beside it.
    #[track_caller]
    pub fn assert_done(&self, fetched: &Fetched) {
        fetched.stores(0);
        let snapshots = self.older.iter().chain([&self.original]);
        assert_holds(&self.dest, &Vec::from_iter(snapshots.map(|path| &**path)));
        assert_eq!(entries(self.dest.parent().unwrap()), ["snapshot"]);
    }

    /// Asserts the exact bytes, or an error that has `mention`.
    #[track_caller]
    pub fn assert_done_or_failed(&self, trial: &Trial, fetched: &Fetched, mention: &str) {
        if fetched.0.code == Some(0) {
            self.assert_done(fetched);
            trial.count("exact copies");
        } else {
            fetched.failed(mention);
            self.assert_sound();
            trial.count("clear errors");
        }
    }

    /// Asserts that an undisturbed fetch finishes the copy, whatever earlier ones left.
    #[track_caller]
    pub fn assert_recovers(&self, url: &str) {
        self.assert_done(&self.fetch(url, &[]).run());
    }

    pub fn forget_copy(&self) {
        fs::remove_dir_all(self.copy()).unwrap();
    }
}
