//! Making a new cluster from a backup: `plan-restore` once, and `restore` on each node.
//!
//! A node that starts on half a tree runs the other groups empty. So `restore` stages every store,
//! then writes every `raft_meta`, and only then renames. It keeps no journal: a second run finds
//! staging, which is hashed before it is used, and snapshots that bear the ticket's term.

mod choice;
mod error;
mod placing;
mod plan;

use std::path::Path;

pub use choice::Chosen;
pub use error::RestoreError;
pub use placing::{Placement, ThisNode};
pub use plan::{Plan, Reading, Wish};

use super::backup::Backup;
use crate::{
    failure::Failure,
    fetch::{
        Progress, Retry, Traffic,
        copy::{self, Attempt, Workers},
        source::open_directory,
    },
    format::{
        Peer,
        ticket::{Ticket, second_of},
    },
    store::{
        Root, SnapshotHasher,
        write::{Dest, Guard, Leftovers, LockedStore, Sealed, Sealing, WriteError},
    },
};

/// What makes the nodes agree.
pub enum Agreement {
    Ticket(Ticket),
    /// A cluster of one has nobody to agree with.
    Alone(Peer),
}

pub struct Restore<'a> {
    pub backup: &'a Backup,
    pub dest: &'a Dest,
    pub workers: &'a Workers,
    pub progress: &'a Progress,
}

impl Restore<'_> {
    pub fn run<'n>(
        &self,
        agreement: &'n Agreement,
        mut node: ThisNode<'n>,
    ) -> Result<Vec<Placement>, RestoreError> {
        let dest = self.dest.path();
        if self.dest.lies_inside(&self.backup.path)? {
            return Err(RestoreError::InsideBackup);
        }
        let (plan, ticket) = self.agree(agreement)?;
        for left_out in &plan.choice.left_out {
            let (store, reason) = (&left_out.store, &left_out.reason);
            self.workers
                .context
                .notice(format_args!("{store}: left out: {reason}"));
        }
        if let Agreement::Alone(peer) = agreement {
            node.address.get_or_insert(peer);
        }
        let placements = placing::place(plan, &ticket, dest, node)?;
        if let Some(given) = node.raft_meta
            && let Some(recorded) = placements.iter().find_map(|it| it.original.raft_meta())
            && given != AsRef::<Path>::as_ref(&recorded)
        {
            self.workers.context.notice(format_args!(
                "the backed-up node had its raft_meta in {recorded:?}, and not where --raft-meta \
                 says. Unless this node differs, empty DEST and restore without that flag"
            ));
        }
        self.dest
            .check_level(&Vec::from_iter(placements.iter().map(|it| &it.store)))?;
        let (published, pending) = placing::published_and_pending(dest, &placements)?;
        placing::require_space_for_all(&pending)?;

        published
            .iter()
            .try_for_each(|it| self.check_published(it))?;
        let staged = pending.iter().try_for_each(|it| self.stage(it));
        let outcome = staged.and_then(|()| self.publish(&placements, &pending, &ticket));
        if let Err(error) = &outcome {
            tidy(&pending, error);
        }
        outcome.map(|()| placements)
    }

    fn agree(&self, agreement: &Agreement) -> Result<(Plan, Ticket), RestoreError> {
        let wish = match agreement {
            Agreement::Ticket(ticket) => Wish {
                at: ticket.at,
                exclude: &ticket.exclude,
                peers: &ticket.peers,
            },
            Agreement::Alone(peer) => Wish {
                at: None,
                exclude: &[],
                peers: std::slice::from_ref(peer),
            },
        };
        let (reading, context) = (Reading::WhatHasNoRecord, &self.workers.context);
        let plan = Plan::of(self.backup, wish, reading, context, self.progress)?;
        let ticket = match agreement {
            Agreement::Ticket(ticket) if ticket.digest == plan.digest => ticket.clone(),
            Agreement::Ticket(_) => {
                return Err(RestoreError::OtherBackup(self.backup.path.clone()));
            }
            Agreement::Alone(_) => as_begun(plan.ticket(wish)?, self.dest.path()),
        };
        if !ticket.stands_above(plan.choice.reached) {
            return Err(RestoreError::Overtaken(plan.choice.reached));
        }
        Ok((plan, ticket))
    }

    fn check_published(&self, placement: &Placement) -> Result<(), RestoreError> {
        let locked = LockedStore::lock(&placement.store_path, Guard::NewNode)?;
        let (kind, watch) = (|at: usize| placement.hashes[at].kind, |_| Ok(()));
        let snapshot = locked.store.open(&placement.directory);
        match snapshot.and_then(|it| SnapshotHasher::default().hash(&it, kind, &watch)) {
            Ok(hashes) if hashes == placement.hashes => Ok(()),
            _ => Err(WriteError::Occupied(locked.path).into()),
        }
    }

    /// The files are copied, never linked, so that the node cannot harm the backup.
    fn stage(&self, placement: &Placement) -> Result<(), RestoreError> {
        self.workers.context.check_not_interrupted()?;
        let original = &placement.original;
        let snapshot = plan::reopen(self.backup, original)?;
        let remote = open_directory(snapshot, original, &placement.hashes)?;
        let locked = LockedStore::lock(&placement.store_path, Guard::NewNode)?;
        let staging = locked.staging(remote.directory_mode)?;
        let attempt = Attempt {
            remote: &remote,
            workers: self.workers,
            retry: &Retry::new(&self.workers.context),
            traffic: &Traffic::default(),
        };
        copy::copy(attempt, &staging, None, &[], self.progress)?;
        staging.seal(Sealing {
            meta: &placement.meta,
            meta_mode: remote.meta_mode,
            taken_at: None,
            record: None,
        })?;
        Ok(())
    }

    /// Each store is locked anew, since a tree may have more than there are descriptors.
    fn publish(
        &self,
        all: &[Placement],
        pending: &[&Placement],
        ticket: &Ticket,
    ) -> Result<(), RestoreError> {
        for placement in all {
            self.workers.context.check_not_interrupted()?;
            let locked = LockedStore::lock(&placement.store_path, Guard::NewNode)?;
            // Another restore may have been here since, and its term must not be lowered.
            if !placement.is_published()? {
                take_staging(&locked, placement)?;
            }
            placement
                .raft_meta
                .write(placement.meta.format, ticket.node_term())?;
        }
        // A signal does not stop these.
        for placement in pending {
            let locked = LockedStore::lock(&placement.store_path, Guard::NewNode)?;
            locked.publish(take_staging(&locked, placement)?, &placement.directory)?;
        }
        Ok(())
    }
}

/// Fails unless the store has no snapshot, and its staging is still as this restore has sealed it.
fn take_staging(locked: &LockedStore<'_>, placement: &Placement) -> Result<Sealed, WriteError> {
    if !locked.store.directories()?.is_empty() {
        return Err(WriteError::Occupied(locked.path.clone()));
    }
    locked.sealed_staging(&placement.meta)
}

/// A restore that makes its own ticket must, to finish an earlier run, make that run's again. Only
/// the time differs, and any snapshot that it has published bears that in its term.
fn as_begun(ticket: Ticket, dest: &Path) -> Ticket {
    let log_ids = Root::new(dest)
        .ok()
        .and_then(|it| it.survey_with(None, |it| Ok(it.meta.log_id)).ok());
    let mut log_ids = log_ids
        .into_iter()
        .flatten()
        .filter_map(|(_, found)| found.ok());
    let begun = log_ids.find_map(|published| {
        let second = second_of(published.term);
        Some(Ticket {
            second,
            ..ticket.clone()
        })
        .filter(|it| it.log_id() == published)
    });
    begun.unwrap_or(ticket)
}

/// What has been copied is kept for the next run, unless the backup is at fault or it fills the disk.
fn tidy(pending: &[&Placement], error: &RestoreError) {
    let is_of_no_use = matches!(error.code(), Failure::Damaged | Failure::NoSpace);
    for placement in pending {
        // The first failure is the one to report, and no node loads staging.
        let _ = Leftovers::with_lock(&placement.store_path, |leftovers| {
            if is_of_no_use {
                leftovers.remove_staging()
            } else {
                leftovers.keep_staging()
            }
        });
    }
}
