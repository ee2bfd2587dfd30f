//! The replica's side: `snapgate fetch`, and the client that `inspect` and `verify` borrow.
//!
//! Three parts, each of which knows only those after it:
//!
//! - [`stores`] is the policy: which stores, from whom, what is refused and what is kept.
//! - [`copy`] is the engine. It makes a directory equal to a source's snapshot, and knows no node
//!   and no history.
//! - [`source`] gives snapshots' tables, hashes and bytes. Only it knows HTTP.
//!
//! All three leave it to [`retry`] whether to try again.
//!
//! The code blocks. Each thread receives, hashes and writes its own blocks while they are in its
//! CPU's cache, and a slow disk holds up nothing but that thread's connection.

pub mod copy;
pub mod source;
pub mod stores;

mod context;
mod error;
mod options;
mod progress;
mod retry;

pub use context::Context;
pub use error::{Cause, TransferError};
pub use options::{CredentialFiles, Options, Transport};
pub use progress::{Progress, Traffic};
pub use retry::{Retry, Timeouts};
