//! Where snapshots come from.
//!
//! The policy and the engine see only these two traits, so they can be tested without a socket and
//! a source need not be a gateway. A source is not trusted: [`RemoteSnapshot`] checks its table of
//! files, and the engine checks every block. No method tries twice; that is the retry policy's job.

pub mod gateway;

mod directory;
mod remote;

pub use directory::open_directory;
pub use remote::{RemoteFile, RemoteSnapshot, Source};
