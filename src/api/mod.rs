//! What goes over the wire. `openapi.yaml` describes the same types.

pub mod credentials;
mod manifest;
mod problem;

pub use manifest::{Description, Entry, Listing, Manifest};
pub use problem::{Code, Problem};
use serde::{Deserialize, Serialize};

use crate::snapshot::{DirName, StoreName};

pub const EOF: &str = "x-snapshot-eof";
pub const READ_SIZE: &str = "x-snapshot-read-size";
pub const FILE_SIZE: &str = "x-snapshot-file-size";

/// Which snapshot to open.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Open {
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
pub struct Readers {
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

/// Parses a gateway's URL as people type it: `host:8080` and a trailing slash are fine.
pub fn parse_base_url(text: &str) -> Result<url::Url, String> {
    let text = text.trim();
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = url::Url::parse(&format!("{scheme}{text}"));
    let url = url.map_err(|error| format!("it is not a URL: {error}"))?;
    if !matches!(url.scheme(), "http" | "https") || text.starts_with(['/', '.']) {
        Err("a gateway's URL starts with http:// or https://".into())
    } else if url.query().or(url.fragment()).or(url.password()).is_some() || url.username() != "" {
        Err("a gateway's URL has no user, query or fragment".into())
    } else {
        Ok(url)
    }
}
