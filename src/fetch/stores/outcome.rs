//! What became of each store. This is what `fetch --json` prints.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Serialize;

use super::{error::FetchError, holdings::Held};
use crate::{
    failure::Failure,
    fetch::progress::Traffic,
    format::{DirName, StoreName},
    text::Moment,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Installed,
    /// DEST's snapshot of that index was damaged, and is now the source's.
    Repaired,
    UpToDate,
    /// DEST is newer, and stays.
    Ahead,
    Skipped,
    /// The backup has it, and the sources have it no more.
    Dropped,
    Failed,
}

impl Status {
    /// Whether DEST now has the source's snapshot.
    pub fn is_current(self) -> bool {
        matches!(self, Self::Installed | Self::Repaired | Self::UpToDate)
    }
}

/// One look at the sources.
#[derive(Debug, Serialize)]
pub struct Report {
    /// A failure that is no store's. If no store was reached, `stores` has one entry that says the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<RoundFailure>,
    pub stores: Vec<Outcome>,
}

#[derive(Debug, Serialize)]
pub struct RoundFailure {
    pub code: Failure,
    pub reason: String,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub store: StoreName,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(flatten)]
    pub snapshot: Option<Newest>,
    /// Of the files, before compression.
    pub bytes_downloaded: u64,
    pub bytes_reused: u64,
    /// Of the answers' bodies: blocks as they were sent, and hashes.
    pub bytes_on_wire: u64,
    pub seconds: f64,
}

/// The newest snapshot in DEST.
#[derive(Debug, Serialize)]
pub struct Newest {
    #[serde(serialize_with = "as_text")]
    pub path: PathBuf,
    #[serde(skip)]
    pub directory: DirName,
    pub last_included_index: u64,
    pub last_included_term: u64,
    pub taken_at: Option<Moment>,
    pub files: usize,
    pub bytes: u64,
}

impl Outcome {
    pub(super) fn new(store: &StoreName, status: Status) -> Self {
        Self {
            store: store.clone(),
            status,
            code: None,
            reason: None,
            snapshot: None,
            bytes_downloaded: 0,
            bytes_reused: 0,
            bytes_on_wire: 0,
            seconds: 0.0,
        }
    }

    pub(super) fn occupied(store: &StoreName) -> Self {
        Self::new(store, Status::Skipped).because("the store already has a snapshot or a node")
    }

    pub(super) fn failed(store: &StoreName, error: &FetchError) -> Self {
        let code = Some(error.code());
        Self {
            code,
            ..Self::new(store, Status::Failed).because(error)
        }
    }

    pub(super) fn found_damage(&self) -> bool {
        self.code == Some(Failure::Damaged)
    }

    pub(super) fn because(mut self, reason: impl ToString) -> Self {
        self.reason = Some(reason.to_string());
        self
    }

    pub(super) fn holding(mut self, store: &Path, held: &Held) -> Self {
        self.snapshot = Some(Newest {
            path: store.join(&held.description.directory),
            last_included_index: held.description.last_included_index,
            last_included_term: held.description.last_included_term,
            directory: held.description.directory.clone(),
            taken_at: held.description.taken_at,
            files: held.files,
            bytes: held.bytes,
        });
        self
    }

    pub(super) fn measured(mut self, traffic: Traffic, time: Duration) -> Self {
        self.bytes_downloaded = traffic.downloaded.into_inner();
        self.bytes_on_wire = traffic.on_wire.into_inner();
        if let (Status::Installed | Status::Repaired, Some(newest)) = (self.status, &self.snapshot)
        {
            self.bytes_reused = newest.bytes.saturating_sub(self.bytes_downloaded);
        }
        self.seconds = time.as_secs_f64();
        self
    }
}

impl Report {
    pub fn succeeded(&self) -> bool {
        self.error.is_none() && self.stores.iter().all(|it| it.status != Status::Failed)
    }

    /// Adds a failure that is no store's, unless the round has one.
    pub fn fail(&mut self, error: &FetchError) {
        let (code, reason) = (error.code(), error.to_string());
        self.error.get_or_insert(RoundFailure { code, reason });
    }

    pub(super) fn of_stores(stores: Vec<Outcome>) -> Self {
        Self {
            error: None,
            stores,
        }
    }

    /// A round that ended before any store had a job.
    pub(super) fn of_no_store(outcome: Outcome) -> Self {
        let error = outcome.code.zip(outcome.reason.clone());
        Self {
            error: error.map(|(code, reason)| RoundFailure { code, reason }),
            stores: vec![outcome],
        }
    }
}

fn as_text<S: serde::Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&path.display())
}
