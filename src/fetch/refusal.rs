//! What `fetch` will not do. Each refusal guards against harm that real nodes have come to.

use std::{cmp::Ordering, path::Path};

use super::{Error, Options, Outcome, Status};
use crate::{
    api::Description,
    snapshot::{self, DirName, LogId, Node, Snapshot, Store, StoreName, Summary},
};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "the node that owns this store is running. It would ignore the snapshot, and losing its \
         own stops a leader. Stop the node first"
    )]
    Running,
    #[error(
        "the store belongs to a stopped node that has a log. A newer snapshot makes it drop that \
         log, and can leave it stuck. Remove the peer from the cluster first, pass --force, start it and add it again"
    )]
    HasLog,
    #[error(
        "{0} lists no files, which is usually an application's mistake. Pass --allow-empty to copy it"
    )]
    NoFiles(DirName),
    #[error(
        "{0}. A node would load it in place of the source's snapshot. Move it out of the store \
         and fetch again"
    )]
    Incomplete(snapshot::Error),
    #[error(
        "the source's snapshot shares no peer with {0}, so it looks like another cluster's. \
         Check the URL, or pass --force"
    )]
    Strangers(DirName),
    #[error(
        "the source ({theirs}) and {directory} ({ours}) cannot be from one history; was the \
         source wiped or restored? Fetch into an empty store, or pass --force"
    )]
    Diverged {
        theirs: LogId,
        ours: LogId,
        directory: DirName,
    },
    #[error(
        "{0} has the source's index in another history. Move it out of the store and fetch again"
    )]
    Occupied(DirName),
    #[error(
        "DEST looks like a store, and the source's store {0:?} would land inside it, where no node \
         looks. Pass --store {0}, or give the top of the tree as DEST"
    )]
    Nested(StoreName),
    #[error(
        "DEST holds a log or a snapshot/ directory, so it looks like a node's data directory, where \
         no node looks for a snapshot. Give the store itself, such as DEST/snapshot"
    )]
    AboveTheStore,
}

/// What a store in DEST holds.
pub struct Holdings {
    /// The newest whole snapshot.
    pub newest: Option<Summary>,
    /// The newest snapshot, if it is not whole.
    broken: Option<(DirName, snapshot::Error)>,
}

impl Holdings {
    pub fn of(store: Option<&Store>) -> Result<Self, Error> {
        let mut holdings = Self {
            newest: None,
            broken: None,
        };
        let Some(store) = store else {
            return Ok(holdings);
        };
        for directory in store.directories()?.into_iter().rev() {
            match store.open(&directory).and_then(Snapshot::summarize) {
                Ok(whole) => {
                    holdings.newest = Some(whole);
                    break;
                }
                Err(error) if holdings.broken.is_none() => {
                    holdings.broken = Some((directory, error))
                }
                Err(_) => {}
            }
        }
        Ok(holdings)
    }
}

pub fn check_node(path: &Path, options: &Options) -> Result<(), Refusal> {
    match Node::of(path) {
        Node::Running => Err(Refusal::Running),
        Node::Stopped if !options.force => Err(Refusal::HasLog),
        _ => Ok(()),
    }
}

/// What to do about a snapshot that is not refused.
pub enum Verdict {
    /// Copy it, with what the store's newest whole snapshot can give.
    Copy { older: Option<DirName> },
    /// There is nothing to copy.
    Settled(Outcome),
}

/// Decides about a source's snapshot.
pub fn judge(
    name: &StoreName,
    path: &Path,
    holdings: Holdings,
    offered: &Description,
    options: &Options,
) -> Result<Verdict, Refusal> {
    if let Some(node) = options.node.as_ref().filter(|_| !options.force)
        && node.is_among(offered.voters())
    {
        let skipped = Outcome::new(name, Status::Skipped).because(format_args!(
            "the snapshot lists {node} as a voter, and an emptied voter can lose acknowledged \
             writes. Remove the peer, let a new snapshot be taken, fetch, start it and add it again"
        ));
        return Ok(Verdict::Settled(skipped));
    }
    let index = offered.directory.index();
    if let Some((_, error)) = holdings
        .broken
        .filter(|(broken, _)| broken.index() >= index)
    {
        return Err(Refusal::Incomplete(error));
    }
    if offered.files.as_ref().is_some_and(Vec::is_empty) && !options.allow_empty {
        return Err(Refusal::NoFiles(offered.directory.clone()));
    }
    let Some(held) = holdings.newest else {
        return Ok(Verdict::Copy { older: None });
    };

    let (theirs, ours, directory) = (offered.log_id(), held.meta.log_id, held.directory.clone());
    let related = are_related(offered, &Description::brief(&held));
    // In one history, terms never fall as the index rises, and an index has one term.
    let one_history = theirs.cmp(&ours) == theirs.index.cmp(&ours.index);
    if !related && !options.force {
        return Err(Refusal::Strangers(directory));
    } else if !one_history && !options.force {
        return Err(Refusal::Diverged {
            theirs,
            ours,
            directory,
        });
    }
    let status = match index.cmp(&directory.index()) {
        Ordering::Greater => {
            return Ok(Verdict::Copy {
                older: Some(directory),
            });
        }
        Ordering::Less => Status::Ahead,
        Ordering::Equal if related && one_history => Status::UpToDate,
        Ordering::Equal => return Err(Refusal::Occupied(directory)),
    };
    Ok(Verdict::Settled(
        Outcome::new(name, status).holding(path, &held),
    ))
}

/// Whether two snapshots share a member, or neither names any.
pub fn are_related(one: &Description, other: &Description) -> bool {
    one.members()
        .any(|member| other.members().any(|theirs| theirs == member))
        || one.members().chain(other.members()).next().is_none()
}
