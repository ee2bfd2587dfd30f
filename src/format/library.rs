//! The two Raft libraries. They share a message, and differ in how they frame it and name its directory.

use std::fmt;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

/// Which Raft library wrote a snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Jraft,
    Braft,
}

impl Format {
    /// Frames a message as this library's `ProtoBufFile` does. Only JRaft writes the name.
    pub(super) fn frame(self, name: &str, message: &[u8]) -> Vec<u8> {
        let name = (self == Self::Jraft).then_some(name.as_bytes());
        let parts = name.into_iter().chain([message]);
        parts
            .flat_map(|part| [&(part.len() as u32).to_be_bytes(), part].concat())
            .collect()
    }

    /// Undoes [`Self::frame`]. `None` if it is cut short.
    pub(super) fn unframe(name: &str, mut framed: Bytes) -> Option<(Self, Bytes)> {
        let mut next_part = || {
            let length = framed.try_get_u32().ok()? as usize;
            (length <= framed.len()).then(|| framed.split_to(length))
        };
        match next_part()? {
            first if first == name => Some((Self::Jraft, next_part()?)),
            first => Some((Self::Braft, first)),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Jraft => "jraft",
            Self::Braft => "braft",
        })
    }
}
