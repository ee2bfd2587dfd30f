//! An HTTP gateway for SOFAJRaft and braft snapshots.
//!
//! The `snapgate` binary is built from this library. A Rust service can also mount the
//! [`Gateway`]'s router, or the [`throttle`] layer alone, in its own axum server.

// Fuzzing makes private types reachable.
#![cfg_attr(fuzzing, allow(missing_docs, unnameable_types))]

// Each module imports only those below it.
#[doc(hidden)]
pub mod cli;

#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;

mod child;

mod commands;

mod server;

mod fetch;

mod api;

mod credentials;

mod reader;

pub mod throttle;

mod store;

mod digest;

mod disk;

mod format;

mod text;

mod failure;

mod priority;

#[cfg(test)]
mod seeded;

pub use credentials::CredentialError;
pub use server::{Gateway, Settings, StartError};
