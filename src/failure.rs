//! The stable names of failures, which `--json` prints as `code` so that no script has to read the
//! `reason`. docs/failures.md lists them; a name is never changed or reused.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    // The command line, and this machine.
    Usage,
    Credential,
    Peers,
    Io,
    NoSpace,
    Locked,
    Owner,
    Interrupted,
    RaftMeta,
    Clock,

    // The source.
    Unreachable,
    Unavailable,
    Denied,
    Tls,
    NotAGateway,
    Corrupted,
    BrokenSource,
    Rotated,
    NoSnapshot,
    NoSuchStore,
    NoFiles,

    // What DEST holds.
    Voter,
    NodeRunning,
    NodeStopped,
    NodeUnknown,
    Occupied,
    StrayEntry,
    WrongLevel,
    InsideSource,
    StoreNames,
    OtherCluster,
    OtherHistory,
    Damaged,
    Differs,
    MissingStore,
    Stale,
    OtherBackup,
    LaterVersion,
}
