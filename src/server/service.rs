//! What a listener serves.

use std::sync::Arc;

use axum::Router;
use rustls::ServerConfig;

use crate::reader::Registry;

/// Marks a response that moves a snapshot's bytes, and so yields to the node.
#[derive(Clone)]
pub struct Download;

#[derive(Clone)]
pub struct Service {
    pub router: Router,
    /// Its limits are the connections' too.
    pub registry: Arc<Registry>,
    /// Asked for each connection, since a certificate may be replaced. `None` means plain HTTP.
    pub tls: Arc<dyn Fn() -> Option<Arc<ServerConfig>> + Send + Sync>,
}
