//! Many small snapshots in one response.
//!
//! With a reader, each would cost five round trips for a few kilobytes.

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use crate::format::StoreName;

/// A snapshot is left out if its files and its meta file have more bytes than this together.
pub const MAX_BUNDLED_BYTES: u64 = 128 << 10;
/// Or if it lists more files than this.
pub const MAX_BUNDLED_FILES: usize = 64;
/// In one request. The gateway holds their names for as long as the client takes to read.
pub const MAX_BUNDLED_STORES: usize = 64;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BundleRequest {
    pub stores: Vec<StoreName>,
}

/// What starts each store's frame. Then come the description, the files in order, the meta file, and
/// the hash of all that. For a store that is left out, both lengths are zero.
#[derive(Debug, Default, Clone, Copy)]
pub struct BundleHeader {
    pub description: usize,
    pub contents: usize,
}

impl BundleHeader {
    pub const LENGTH: usize = 8;
    /// A description repeats the meta file, and JSON can take six bytes for one of a name.
    const MAX_DESCRIPTION: usize = 8 * MAX_BUNDLED_BYTES as usize;

    pub fn encode(self) -> [u8; Self::LENGTH] {
        let mut header = [0; Self::LENGTH];
        let mut rest = &mut header[..];
        rest.put_u32(self.description as u32);
        rest.put_u32(self.contents as u32);
        header
    }

    pub fn decode(bytes: [u8; Self::LENGTH]) -> Option<Self> {
        let mut rest = &bytes[..];
        let (description, contents) = (rest.get_u32() as usize, rest.get_u32() as usize);
        let is_possible =
            description <= Self::MAX_DESCRIPTION && contents as u64 <= MAX_BUNDLED_BYTES;
        is_possible.then_some(Self {
            description,
            contents,
        })
    }
}
