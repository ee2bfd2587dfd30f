//! Tokens and TLS, for the gateway and its client alike.
//!
//! Both sides read them from files that people paste, mail and mount, and must accept what editors
//! do to those. No error here holds a part of a file's contents.

mod file;
pub mod pinned;
pub mod tls;
mod token;

pub use file::CredentialError;
pub use token::Token;
