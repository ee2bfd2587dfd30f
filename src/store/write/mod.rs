//! The one way in which `fetch`, `restore` and `create` put a snapshot on disk.
//!
//! 1. [`Dest::claim`] becomes the directory's owner, and [`Dest::check_level`] refuses a tree that
//!    would land where no node looks.
//! 2. [`LockedStore::lock`] asks the [`Guard`] about the node, and locks the store.
//! 3. The command fills a [`Staging`] directory, under a name that no node loads, once the free
//!    space is known to suffice.
//! 4. [`Staging::seal`] writes the meta file and any record, and syncs it all.
//! 5. [`LockedStore::publish`] asks the guard again, and renames it.

mod dest;
mod error;
mod guard;
mod host;
mod leftovers;
mod local;
mod lock;
mod locked;
mod owner;
mod raft_meta;
mod replace;
mod shared_sync;
mod staging;

pub use dest::{Dest, holds_snapshots};
pub use error::{Doing, WriteError};
pub use guard::{Guard, stray_entry};
pub use host::Hosts;
pub use leftovers::Leftovers;
pub use local::LocalCopy;
pub use locked::{LockedStore, existing_store};
pub use raft_meta::RaftMetaFile;
pub use replace::Replacement;
pub use shared_sync::SharedSync;
pub use staging::{Sealed, Sealing, Staging, record_mode, require_space};
