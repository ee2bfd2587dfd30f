//! The gateway: snapshots over HTTP.
//!
//! A request passes through these in order, and each imports only those after it:
//!
//! | Module | Does |
//! |---|---|
//! | `listen` | Accepts connections, ends TLS, and keeps the connections within their limits |
//! | `gateway` | Builds the parts, runs their upkeep, and drains |
//! | `routes` | The router, its middleware and the handlers |
//! | `observe` | Counts requests, and renders the metrics and the status page |
//! | `access` | Decides who gets in |
//! | `body` | Turns ranges of pinned files into response bodies |
//!
//! `service`, `survey`, `settings` and `error` lie under them all. `pin_server` stands above: it is
//! the same listener and readers, put together for the jar. An application that embeds the gateway
//! brings its own listener, so every rule about requests belongs below `listen`.

mod access;
mod body;
mod error;
mod gateway;
mod listen;
mod observe;
mod pin_server;
mod routes;
mod runtime;
mod service;
mod settings;
mod survey;

pub use gateway::Gateway;
pub(crate) use listen::Listener;
pub(crate) use pin_server::PinServer;
#[cfg(fuzzing)]
pub use routes::Resource;
pub(crate) use runtime::runtime;
pub use settings::{Settings, StartError};
