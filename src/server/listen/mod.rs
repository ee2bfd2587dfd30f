//! The listener of `snapgate serve`.
//!
//! It drives hyper itself, since `axum::serve` bounds neither connections nor their memory, and a
//! sidecar must not take what its node needs. `listener` accepts, `table` finds each connection a
//! slot, and `connection` speaks TLS and HTTP over a `socket`, whose `backlog` holds bodies back.

mod backlog;
mod connection;
mod handover;
mod listener;
mod socket;
mod table;

pub use listener::Listener;
