//! A name for one version of a file, by which a client can tell that it has those bytes already.
//!
//! The gateway's own cache of hashes is gone after a restart. A record or a staging directory keeps
//! this name beside its hashes, so the gateway need not read the file to say that it is unchanged.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::disk::Stat;

/// Half of the BLAKE3 of the file's [`crate::disk::Version`], written in hex.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct IdentityHash(#[serde(with = "hex")] pub [u8; Self::LENGTH]);

impl IdentityHash {
    pub const LENGTH: usize = 16;

    /// `None` if other bytes could get the same one: the file has only just been written, or its
    /// filesystem keeps whole seconds, within which an inode can be used twice.
    pub fn of(stat: &Stat) -> Option<Self> {
        let file = stat.identity;
        let changed = stat.version().changed.unwrap_or(SystemTime::UNIX_EPOCH);
        let times = [file.born, file.modified, changed].map(|time| {
            time.duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default()
        });
        if stat.is_too_fresh() || times.iter().all(|time| time.subsec_nanos() == 0) {
            return None;
        }
        let mut hasher = blake3::Hasher::new();
        for number in [file.device, file.inode, file.size] {
            hasher.update(&number.to_be_bytes());
        }
        for time in times {
            hasher.update(&time.as_nanos().to_be_bytes());
        }
        hasher
            .finalize()
            .as_bytes()
            .first_chunk()
            .copied()
            .map(Self)
    }
}
