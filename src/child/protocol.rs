//! The lines that the jar and its child exchange over stdin and stdout.
//!
//! Each is encoded as a URL's query, which Java reads and writes with no library. `op` names its
//! kind, and `id` ties a reply to its request.

use std::{fmt::Display, net::IpAddr, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_urlencoded::{de::Error, from_str};

use crate::{format::DirName, text::inert};

/// The jar names it when it starts the child. Raise it for any change that the other side would
/// misread.
pub const VERSION: u32 = 1;

pub enum Request {
    Pin(PinRequest),
    Copy(CopyRequest),
    /// Interrupts the copy, or releases the pin, that had this id. It has no reply of its own.
    Cancel(Cancel),
    /// Answers [`Reply::Want`].
    Grant(Grant),
}

#[derive(Deserialize)]
pub struct PinRequest {
    pub id: u64,
    /// The directory that JRaft is offering.
    pub snapshot: PathBuf,
    /// The node's Raft address.
    pub host: IpAddr,
    pub raft_port: u16,
    /// The jar's number for the node's own throttle, if it has one.
    pub throttle: Option<u64>,
}

#[derive(Deserialize)]
pub struct CopyRequest {
    pub id: u64,
    pub store: PathBuf,
    /// The node's snapshot, which the jar keeps from being deleted.
    pub basis: Option<DirName>,
    /// The leader's, from JRaft's own URI.
    pub host: IpAddr,
    pub hint: String,
    pub throttle: Option<u64>,
}

#[derive(Deserialize)]
pub struct Cancel {
    pub id: u64,
}

#[derive(Deserialize)]
pub struct Grant {
    pub id: u64,
    pub bytes: u64,
}

impl Request {
    /// The id of a line that may not be a request of ours.
    pub fn id_of(line: &str) -> Result<u64, Error> {
        from_str(line).map(|Cancel { id }| id)
    }

    pub fn parse(line: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        #[serde(tag = "op", rename_all = "lowercase")]
        enum Op {
            Pin,
            Copy,
            Cancel,
            Grant,
        }
        // A tagged enum with the fields in it would get each number as text.
        Ok(match from_str(line)? {
            Op::Pin => Self::Pin(from_str(line)?),
            Op::Copy => Self::Copy(from_str(line)?),
            Op::Cancel => Self::Cancel(from_str(line)?),
            Op::Grant => Self::Grant(from_str(line)?),
        })
    }
}

/// What the child says.
#[derive(Serialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub enum Reply {
    Pinned {
        hint: String,
    },
    /// Staging is whole, verified and synced.
    Copied {
        downloaded: u64,
    },
    Failed {
        reason: String,
        next: Next,
        downloaded: u64,
    },
    /// Asks a node's throttle for a grant. Its id is the child's own.
    Want {
        throttle: u64,
        bytes: u64,
    },
    /// How far a copy has come, in case this process is killed before it can answer.
    Progress {
        downloaded: u64,
    },
    /// Lets the jar tell a long copy from a child that hangs.
    Alive,
}

/// What the jar should do about a failure.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    /// Another attempt, with a new hint, may do better.
    Retry,
    FallBack,
    /// JRaft's copier would fail too, and do harm first.
    Fail,
}

impl Reply {
    pub fn failed(reason: impl Display) -> Self {
        Self::Failed {
            reason: inert(reason),
            next: Next::FallBack,
            downloaded: 0,
        }
    }

    pub fn line(&self, id: u64) -> String {
        let fields = serde_urlencoded::to_string(self).expect("its fields are flat");
        format!("id={id}&{fields}\n")
    }
}
