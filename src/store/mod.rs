//! Snapshots as Raft nodes keep them on disk: finding them, opening them, and writing new ones.
//!
//! A node publishes and deletes snapshots while we look, so everything is opened relative to a
//! directory that is held open, and what seems to be missing is looked for again. Everything here
//! blocks, and none of it knows HTTP.

pub mod write;

mod beneath;
mod directory;
mod error;
mod expected;
mod hashing;
mod inventory;
mod node;
mod record;
mod root;
mod rotation;
mod search;
mod snapshot;

pub use beneath::OURS;
pub use directory::Store;
pub use error::{Defect, Fault, StoreError};
pub use expected::Expected;
pub use hashing::SnapshotHasher;
pub use inventory::{INVENTORY_FILE, Inventory, NewestSnapshot, StoreEntry};
pub use node::Node;
pub use record::{Record, Recorded};
pub use root::{Root, Surveyed};
pub use snapshot::{Snapshot, Summary, check_checksum, read_meta_file};
