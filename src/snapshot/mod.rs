//! Snapshots as Raft nodes keep them on disk. Everything here blocks, and none of it knows HTTP.

mod beneath;
mod discover;
mod error;
mod identity;
mod meta;
mod name;
mod open;
mod store;
mod text;

pub use discover::Root;
pub use error::{Error, Problem};
pub use identity::{Identity, Stat};
pub use meta::{Format, LogId, META_FILE, Meta};
pub use name::{DirName, FileName, StoreName};
pub use open::{Snapshot, Summary};
pub use store::Store;

mod proto {
    include!(concat!(env!("OUT_DIR"), "/jraft.rs"));
}
