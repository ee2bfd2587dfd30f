//! What `fetch` will not do. Each refusal guards against harm that real nodes have come to.
//!
//! These are the refusals that follow from what snapshots say. Those about the node beside a store
//! are the guard's, in `store/write`, since `restore` and `create` have them too.

use std::{
    cmp::Ordering,
    path::{Path, PathBuf},
};

use super::holdings::{Broken, Held, Holdings};
use crate::{
    api::Description,
    failure::Failure,
    fetch::options::Options,
    format::{DirName, LogId, Peer, PortError, Ports},
    store::write::Hosts,
};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "the snapshot lists {node} as the voter {voter}, and an emptied voter can lose \
         acknowledged writes. Do not start it. Remove the peer, let a new snapshot be taken, fetch, \
         start it and add it again"
    )]
    Voter { node: String, voter: String },
    #[error(
        "{name} resolves to no address, so it cannot be told whether --node {node} is a voter. \
         Give --node as the application spells it"
    )]
    Unresolved { name: String, node: String },
    #[error(
        "{0} lists no files, which is usually an application's mistake. Pass --allow-empty to copy it"
    )]
    NoFiles(DirName),
    #[error(
        "{0}. A node would load it in place of the source's snapshot. Move it out of the store \
         and fetch again"
    )]
    Incomplete(String),
    #[error("{0}")]
    LaterVersion(String),
    #[error(
        "the store already has {0}, which a node or a restore would take in place of index {1}. \
         Fetch into an empty store"
    )]
    NotNewest(DirName, u64),
    #[error(
        "the source's snapshot shares no peer with {0}, so it looks like another cluster's. \
         Check the URL, or pass --other-history"
    )]
    Strangers(DirName),
    #[error(
        "the source ({theirs}) and {directory} ({ours}) cannot be from one history; was the \
         source wiped or restored? Fetch into an empty store, or pass --other-history"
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
        "{0} and {1} share no peer, so they look like two clusters. Check the URLs and DEST, or \
         pass --other-history"
    )]
    TwoClusters(String, String),
    #[error(
        "{0} and {1} cannot be from one history; was one of them wiped, or left out of a restore? \
         Check the URLs, or pass --other-history to take the highest index"
    )]
    TwoHistories(String, String),
    #[error(
        "DEST lies in {}, which {} serves, so each run would copy the last one's copy. Give a \
         DEST outside it",
        .0.display(), .1
    )]
    InsideSource(PathBuf, String),
    #[error(transparent)]
    Names(#[from] PortError),
    #[error(
        "DEST's stores are named for the port {0}, which no member has any more, so a restore \
         could not rename them. Fetch into a new directory"
    )]
    PortOfNoMember(u16),
}

impl Refusal {
    pub fn incomplete(broken: &Broken) -> Self {
        match broken.code {
            Failure::LaterVersion => Self::LaterVersion(broken.why.clone()),
            _ => Self::Incomplete(broken.why.clone()),
        }
    }

    pub fn code(&self) -> Failure {
        match self {
            Self::Voter { .. } | Self::Unresolved { .. } => Failure::Voter,
            Self::NoFiles(_) => Failure::NoFiles,
            Self::Incomplete(_) => Failure::Damaged,
            Self::LaterVersion(_) => Failure::LaterVersion,
            Self::Strangers(_) | Self::TwoClusters(..) => Failure::OtherCluster,
            Self::Diverged { .. } | Self::TwoHistories(..) => Failure::OtherHistory,
            Self::Occupied(_) | Self::NotNewest(..) => Failure::Occupied,
            Self::InsideSource(..) => Failure::InsideSource,
            Self::Names(_) | Self::PortOfNoMember(_) => Failure::StoreNames,
        }
    }
}

/// What to do about a snapshot that is not refused.
pub enum Verdict<'a> {
    Copy,
    /// Copy it in the place of this one.
    Mend(&'a Broken),
    UpToDate(&'a Held),
    Ahead(&'a Held),
}

/// Decides about a source's snapshot, for the store at `path`.
pub fn judge<'a>(
    offered: &Description,
    holdings: &'a Holdings,
    path: &Path,
    options: &Options,
    hosts: &Hosts,
) -> Result<Verdict<'a>, Refusal> {
    if let Some(node) = &options.node {
        check_voter(node, offered, hosts)?;
        Ports::check_path(path, node, offered.members())?;
    }
    if offered.files.as_ref().is_some_and(Vec::is_empty) && !options.allow_empty {
        return Err(Refusal::NoFiles(offered.directory.clone()));
    }
    let index = offered.directory.index();
    // A node loads the highest index without looking whether it is whole.
    let in_the_way = holdings
        .broken
        .as_ref()
        .filter(|it| it.directory.index() >= index);
    if let Some(broken) = in_the_way
        && !(broken.is_replaceable && broken.directory == offered.directory)
    {
        return Err(Refusal::incomplete(broken));
    }
    if let Some(latest) = holdings.latest() {
        check_history(offered, latest, options.other_history)?;
    }
    if let Some(broken) = in_the_way {
        return Ok(Verdict::Mend(broken));
    }
    let Some(held) = &holdings.newest else {
        return Ok(Verdict::Copy);
    };
    let directory = &held.description.directory;
    match index.cmp(&directory.index()) {
        Ordering::Greater => Ok(Verdict::Copy),
        Ordering::Equal => Ok(Verdict::UpToDate(held)),
        Ordering::Less if options.index.is_some() => {
            Err(Refusal::NotNewest(directory.clone(), index))
        }
        Ordering::Less => Ok(Verdict::Ahead(held)),
    }
}

/// Refuses a snapshot that does not belong with the one that is `held`.
fn check_history(
    offered: &Description,
    held: &Description,
    other_history: bool,
) -> Result<(), Refusal> {
    let (theirs, ours, directory) = (offered.log_id(), held.log_id(), held.directory.clone());
    let refusal = if !share_a_peer(offered, held) {
        Refusal::Strangers(directory)
    } else if !are_of_one_history(theirs, ours) {
        Refusal::Diverged {
            theirs,
            ours,
            directory,
        }
    } else {
        return Ok(());
    };
    if !other_history {
        Err(refusal)
    } else if theirs.index == ours.index {
        Err(Refusal::Occupied(held.directory.clone()))
    } else {
        Ok(())
    }
}

/// Refuses a snapshot that lists `node` as a voter, in the old configuration or the new.
fn check_voter(node: &Peer, offered: &Description, hosts: &Hosts) -> Result<(), Refusal> {
    let voters = offered.peers.iter().chain(&offered.old_peers);
    let voters: Vec<_> = Peer::all(voters.map(String::as_str)).collect();
    let is_node = |voter: &&Peer| node.may_have_slot_of(voter) && hosts.are_one(node, voter);
    if let Some(voter) = voters.iter().find(is_node) {
        let (node, voter) = (node.to_string(), voter.to_string());
        return Err(Refusal::Voter { node, voter });
    }
    // A name that resolves to nothing may be any address.
    let is_unresolved = |peer: &&Peer| hosts.addresses(peer).is_empty();
    let unresolved = if node.ip().is_some() {
        let mut rivals = voters.iter().filter(|voter| node.may_have_slot_of(voter));
        rivals.find(is_unresolved)
    } else {
        let all_addresses = !voters.is_empty() && voters.iter().all(|it| it.ip().is_some());
        Some(node).filter(|node| all_addresses && is_unresolved(node))
    };
    match unresolved {
        Some(peer) => Err(Refusal::Unresolved {
            name: peer.host().into(),
            node: node.to_string(),
        }),
        None => Ok(()),
    }
}

/// In one history, terms never fall as the index rises, and an index has one term.
pub fn are_of_one_history(one: LogId, other: LogId) -> bool {
    one.cmp(&other) == one.index.cmp(&other.index)
}

/// Snapshots that name no member at all cannot be told apart, and count as sharing one.
pub fn share_a_peer(one: &Description, other: &Description) -> bool {
    let is_shared = |member| other.members().any(|theirs| theirs == member);
    one.members().any(is_shared) || one.members().chain(other.members()).next().is_none()
}

#[cfg(test)]
pub mod tests {
    use clap::{Args, FromArgMatches};

    use super::*;
    use crate::format::{Format, Meta, StoreName};

    /// `peers` are separated by spaces.
    pub fn described(index: u64, term: u64, peers: &str) -> Description {
        let peers: Vec<_> = peers.split_whitespace().map(String::from).collect();
        let meta = Meta::encode(Format::Jraft, LogId { term, index }, &peers, &[]);
        let directory = DirName::new(index, Format::Jraft);
        Description::of_meta(
            StoreName::root(),
            directory,
            &Meta::parse(meta.into()).unwrap(),
        )
    }

    fn verdict(
        offered: &Description,
        holdings: &Holdings,
        flags: &str,
    ) -> Result<&'static str, Failure> {
        let command = Options::augment_args(clap::Command::new("")).mut_args(|it| it.env(None));
        let flags = command
            .no_binary_name(true)
            .get_matches_from(flags.split_whitespace());
        let options = Options::from_arg_matches(&flags).unwrap();
        match judge(
            offered,
            holdings,
            "/store".as_ref(),
            &options,
            &Hosts::default(),
        ) {
            Ok(Verdict::Copy) => Ok("copy"),
            Ok(Verdict::Mend(_)) => Ok("mend"),
            Ok(Verdict::UpToDate(_)) => Ok("up to date"),
            Ok(Verdict::Ahead(_)) => Ok("ahead"),
            Err(refusal) => Err(refusal.code()),
        }
    }

    #[test]
    fn a_snapshot_is_judged_against_the_one_that_is_held() {
        use Failure::{Occupied, OtherCluster, OtherHistory};
        let holdings = Holdings {
            newest: Some(Held {
                description: described(10, 3, "a:1 b:1"),
                files: 1,
                bytes: 1,
            }),
            broken: None,
        };
        for ((index, term, peers), by_default, with_other_history) in [
            ((11, 3, "a:1 b:1"), Ok("copy"), Ok("copy")),
            ((11, 4, "b:1:0 c:1"), Ok("copy"), Ok("copy")),
            ((10, 3, "a:1 b:1"), Ok("up to date"), Ok("up to date")),
            ((9, 2, "a:1 b:1"), Ok("ahead"), Ok("ahead")),
            ((11, 3, "c:1"), Err(OtherCluster), Ok("copy")),
            ((10, 3, "c:1"), Err(OtherCluster), Err(Occupied)),
            ((11, 2, "a:1"), Err(OtherHistory), Ok("copy")),
            ((10, 4, "a:1"), Err(OtherHistory), Err(Occupied)),
            ((9, 4, "a:1"), Err(OtherHistory), Ok("ahead")),
        ] {
            let verdict = |flags| verdict(&described(index, term, peers), &holdings, flags);
            assert_eq!(verdict(""), by_default, "{index} {term} {peers}");
            assert_eq!(verdict("--force"), by_default);
            assert_eq!(verdict("--other-history"), with_other_history);
        }
    }

    #[test]
    fn a_broken_snapshot_is_mended_only_by_one_of_its_own_index_and_history() {
        let (damaged, occupied) = (Err(Failure::Damaged), Err(Failure::Occupied));
        for (index, term, is_replaceable, expected) in [
            (9, Some(1), false, Ok("copy")),
            (10, Some(1), true, Ok("mend")),
            (10, None, true, Ok("mend")),
            (10, Some(2), true, occupied),
            (10, Some(1), false, damaged),
            (11, Some(1), true, damaged),
        ] {
            let broken = Some(Broken {
                directory: DirName::new(index, Format::Jraft),
                why: String::new(),
                code: Failure::Damaged,
                is_replaceable,
                description: term.map(|term| described(index, term, "")),
            });
            let holdings = Holdings {
                newest: None,
                broken,
            };
            assert_eq!(
                verdict(&described(10, 1, ""), &holdings, "--other-history"),
                expected
            );
        }
    }

    #[test]
    fn a_voter_and_a_snapshot_with_no_files_are_refused() {
        let mut offered = described(10, 1, "10.0.0.1:8107:8108");
        offered.learners.push("10.0.0.2:8107".into());
        offered.files = Some(Vec::new());
        for (flags, expected) in [
            ("", Err(Failure::NoFiles)),
            ("--allow-empty", Ok("copy")),
            ("--allow-empty --node 10.0.0.2:8107", Ok("copy")),
            ("--allow-empty --node 10.0.0.1:8107:9", Ok("copy")),
            ("--allow-empty --node 10.0.0.1:8107", Err(Failure::Voter)),
            (
                "--force --other-history --node 10.0.0.1:8107:8108",
                Err(Failure::Voter),
            ),
        ] {
            assert_eq!(
                verdict(&offered, &Holdings::default(), flags),
                expected,
                "{flags}"
            );
        }
    }
}
