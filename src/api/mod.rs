//! What goes over the wire. `openapi.yaml` describes the same types.
//!
//! The gateway and its client share these types and nothing else of each other. Requests refuse
//! unknown fields, so that a misspelt one is not silently ignored.

mod blocks;
mod bundle;
mod manifest;
mod problem;

pub use blocks::{BlockRange, BlocksRequest, Encoding, FrameHeader, MAX_ZSTD_LEVEL};
pub use bundle::{
    BundleHeader, BundleRequest, MAX_BUNDLED_BYTES, MAX_BUNDLED_FILES, MAX_BUNDLED_STORES,
};
pub use manifest::{Description, Entry, FileEntry, Listing, Manifest, ReaderTerms};
pub use problem::{Code, ProblemDetails, Reason};
use serde::{Deserialize, Serialize};

use crate::format::{DirName, StoreName};

pub const BLAKE3: &str = "x-snapshot-blake3";
pub const EOF: &str = "x-snapshot-eof";
pub const READ_SIZE: &str = "x-snapshot-read-size";
pub const FILE_SIZE: &str = "x-snapshot-file-size";
/// Whether a download of the reader is waiting for the throttle. A hash or a compressed block is
/// charged for all that was read, so it may have too few bytes to show that it is alive.
pub const THROTTLED: &str = "x-snapshot-throttled";

/// The feature of a gateway that takes [`BlocksRequest::fresh`].
pub const FRESH_HASHES: &str = "fresh_hashes";
/// The feature of a gateway that has the route `/sums`.
pub const SUMS: &str = "sums";

/// Which snapshot to open.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OpenRequest {
    pub store: Option<StoreName>,
    pub index: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ThrottleSetting {
    /// Required, so that `{}` does not lift the throttle.
    #[serde(deserialize_with = "Option::deserialize")]
    pub bytes_per_second: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct ReaderList {
    pub readers: Vec<ReaderStatus>,
}

#[derive(Debug, Serialize)]
pub struct ReaderStatus {
    pub id: String,
    pub client: String,
    pub store: StoreName,
    pub directory: DirName,
    pub size: u64,
    pub bytes_sent: u64,
    pub downloads: usize,
    pub released: bool,
    pub age_seconds: f64,
    pub idle_seconds: f64,
}
