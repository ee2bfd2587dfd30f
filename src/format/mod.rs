//! What JRaft and braft write: the meta files, directories' names and peers. Also our own two
//! formats, the ticket and the envelope of a backup's records.
//!
//! Nothing here does I/O. Input is parsed into types that cannot be invalid, so the layers above
//! never check a name or a meta again.

pub mod sealed;
pub mod ticket;

mod checksum;
mod library;
mod meta;
mod name;
mod peer;
mod ports;
mod raft_meta;
mod text;
mod wire;

pub use library::Format;
pub use meta::{Listed, LogId, MAX_FILES, MAX_META_BYTES, Meta, MetaError};
pub use name::{DirName, FileName, META_FILE, RECORD_FILE, StoreName};
pub use peer::{Peer, PeerError, address};
pub use ports::{PortError, Ports};
pub use raft_meta::{RAFT_META, RaftMeta};

#[allow(unnameable_types, reason = "prost makes its enums public")]
mod proto {
    include!(concat!(env!("OUT_DIR"), "/jraft.rs"));
}
