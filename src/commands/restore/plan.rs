//! From a backup to a ticket: what `plan-restore` does, and each node's `restore` does again.

use std::sync::atomic::Ordering::Relaxed;

use super::{
    choice::{Choice, Chosen, choose},
    error::RestoreError,
};
use crate::{
    commands::backup::Backup,
    digest::{FileHash, HashKind},
    fetch::{Context, Progress},
    format::{
        Meta, Peer, StoreName,
        ticket::{Digest, Ticket, era_of, next_second},
    },
    store::{Snapshot, SnapshotHasher, Summary},
    text::Moment,
};

/// What the operator asks for, and the ticket then carries.
#[derive(Clone, Copy)]
pub struct Wish<'a> {
    pub at: Option<Moment>,
    pub exclude: &'a [StoreName],
    pub peers: &'a [Peer],
}

/// How much of a backup to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    Everything,
    /// The copy will check the rest.
    WhatHasNoRecord,
}

pub struct Plan {
    pub choice: Choice,
    /// For each chosen snapshot, those of its files.
    pub hashes: Vec<Vec<FileHash>>,
    pub digest: Digest,
}

impl Plan {
    pub fn of(
        backup: &Backup,
        wish: Wish<'_>,
        reading: Reading,
        context: &Context,
        progress: &Progress,
    ) -> Result<Self, RestoreError> {
        let choice = choose(backup, wish.at, wish.exclude)?;
        for excluded in wish.exclude.chunks(1) {
            if !choice
                .left_out
                .iter()
                .any(|it| it.store.is_excluded(excluded))
            {
                context.notice(format_args!(
                    "the backup has no store {:?} to exclude",
                    excluded[0]
                ));
            }
        }
        for chosen in &choice.chosen {
            // A wrong peer should not have to wait for a terabyte to be read.
            chosen.check_peers(wish.peers)?;
        }
        let is_read = |it: &Summary| reading == Reading::Everything || it.record.is_none();
        let summaries = || choice.chosen.iter().map(|it| &it.summary);
        let total = summaries()
            .filter(|it| is_read(it))
            .map(Summary::size)
            .sum();
        progress.total.fetch_add(total, Relaxed);
        let watch = |bytes| {
            progress.done.fetch_add(bytes, Relaxed);
            context.check_not_interrupted()
        };

        let (mut hasher, mut hashes) = (SnapshotHasher::default(), Vec::new());
        for summary in summaries() {
            let Some(record) = &summary.record else {
                let snapshot = reopen(backup, summary)?;
                snapshot.check_application_checksums()?;
                // Which parts are holes differs from one node's copy of the backup to the next.
                hashes.push(hasher.hash(&snapshot, |_| HashKind::Sparse, &watch)?);
                continue;
            };
            if is_read(summary) {
                hasher.check(&reopen(backup, summary)?, &watch)?;
            }
            hashes.push(record.files.iter().map(|it| it.blake3).collect());
        }
        Ok(Self {
            digest: digest(&choice.chosen, &hashes),
            choice,
            hashes,
        })
    }

    /// A new ticket, which stands above all that the backup has seen.
    pub fn ticket(&self, wish: Wish<'_>) -> Result<Ticket, RestoreError> {
        let (now, reached) = (Moment::now(), self.choice.reached);
        let ticket = Ticket {
            second: next_second(now, reached.term),
            era: era_of(reached.index) + 1,
            digest: self.digest,
            at: wish.at,
            exclude: wish.exclude.into(),
            peers: wish.peers.into(),
        };
        if !ticket.is_in_range() || !ticket.stands_above(reached) {
            return Err(RestoreError::NotAbove(reached, now));
        }
        Ok(ticket)
    }
}

/// Fails if the snapshot has been replaced since it was chosen.
pub fn reopen(backup: &Backup, summary: &Summary) -> Result<Snapshot, RestoreError> {
    let snapshot = backup
        .root
        .store(&summary.store)?
        .open(&summary.directory)?;
    if (snapshot.meta.blake3, &snapshot.record) != (summary.meta.blake3, &summary.record) {
        return Err(RestoreError::OtherBackup(backup.path.clone()));
    }
    Ok(snapshot)
}

/// A meta has its files' names. A lone store's name is left out, since it depends on the level at
/// which BACKUP was given.
fn digest(chosen: &[Chosen], hashes: &[Vec<FileHash>]) -> Digest {
    let mut hasher = blake3::Hasher::new();
    for (Chosen { store, summary }, hashes) in chosen.iter().zip(hashes) {
        if chosen.len() > 1 {
            hasher.update(blake3::hash(store.as_str().as_bytes()).as_bytes());
        }
        hasher.update(summary.meta.blake3.as_bytes());
        for (stat, file) in summary.stats.iter().zip(hashes) {
            hasher.update(&stat.size().to_be_bytes()).update(&file.hash);
        }
    }
    let mut digest = Digest::default();
    hasher.finalize_xof().fill(&mut digest);
    digest
}

impl Chosen {
    /// Fails unless somebody can be elected among `peers` or, with none, the snapshot's own.
    fn check_peers(&self, peers: &[Peer]) -> Result<(), RestoreError> {
        let meta = &self.summary.meta;
        Peer::check_all(peers, meta.format)?;
        let own = &meta.members.peers;
        let is_unreadable = |peer: &String| peer.parse::<Peer>().is_err();
        if peers.is_empty() && (own.is_empty() || own.iter().any(is_unreadable)) {
            return Err(RestoreError::NoPeers(self.store.clone()));
        }
        Ok(())
    }

    /// Its meta in the restored cluster.
    pub fn meta_for(&self, ticket: &Ticket) -> Result<Meta, RestoreError> {
        let voters: Vec<_> = ticket.peers.iter().map(Peer::to_string).collect();
        let voters = (!voters.is_empty()).then_some(&voters[..]);
        Ok(self.summary.meta.rewrite(ticket.log_id(), voters)?)
    }
}
