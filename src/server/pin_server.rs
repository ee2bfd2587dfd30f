//! The gateway without a root, for the jar: it serves only what has been pinned from inside.
//!
//! No request can list or open anything, and TLS is always on. A reader's id is the only credential.

use std::{collections::HashMap, net::SocketAddr, path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::{
    gateway::start_registry,
    listen::Listener,
    routes::{self, ReaderContext},
    service::Service,
};
use crate::{
    credentials::pinned,
    digest::HashCache,
    format::{DirName, StoreName},
    reader::{Limits, Reader},
    store::Root,
    throttle::{Share, Throttle},
};

const LIMITS: Limits = Limits {
    // A follower renews it every second. One that has died holds the files for this long.
    lease: Duration::from_secs(30),
    // JRaft itself has a thread blocked for each install that a follower runs.
    max_readers: 4096,
    // A throttled install may take days, and starting it again would free nothing.
    max_age: Duration::MAX,
};

pub struct PinServer {
    /// Of its certificate.
    pub fingerprint: blake3::Hash,
    service: Service,
    runtime: Handle,
    /// The port that each wanted address has got. A JVM may run nodes at several addresses.
    ports: Mutex<HashMap<SocketAddr, u16>>,
}

impl PinServer {
    /// Its upkeep runs on the current Tokio runtime. It listens nowhere yet.
    pub fn new(throttle: Throttle) -> anyhow::Result<Self> {
        let (tls, fingerprint) = pinned::server().context("cannot make a TLS key")?;
        let registry = start_registry(LIMITS, throttle);
        let readers = ReaderContext {
            root: None,
            registry: registry.clone(),
            hashes: Arc::new(HashCache::new()),
            advertise: None,
        };
        Ok(Self {
            fingerprint,
            service: Service {
                router: routes::readers_only(readers),
                registry,
                tls: Arc::new(move || Some(tls.clone())),
            },
            runtime: Handle::current(),
            ports: Mutex::default(),
        })
    }

    /// Listens at the `wanted` address, unless it does already, or at any port if that one is taken.
    /// Returns the port.
    pub fn listen(&self, wanted: SocketAddr) -> anyhow::Result<u16> {
        let mut ports = self.ports.lock();
        if let Some(&port) = ports.get(&wanted) {
            return Ok(port);
        }
        let _in_runtime = self.runtime.enter();
        let bind = |address| Listener::bind(address, self.service.clone());
        let listener = bind(wanted).or_else(|_| bind(SocketAddr::new(wanted.ip(), 0)))?;
        let port = listener.address.port();
        tracing::info!(address = %listener.address, "listening");
        self.runtime.spawn(listener.run(std::future::pending()));
        Ok(*ports.entry(wanted).or_insert(port))
    }

    /// Opens a reader of this very directory. Blocks.
    pub fn pin(&self, snapshot: &Path, share: Share) -> anyhow::Result<Arc<Reader>> {
        let name = snapshot
            .file_name()
            .and_then(|it| it.to_str()?.parse::<DirName>().ok());
        let name = name.with_context(|| format!("{} is no snapshot", snapshot.display()))?;
        // With the store as the root, an unpinned file is found again in the next snapshot.
        let store = snapshot.with_file_name("");
        let root = Root::new(&store).with_context(|| format!("cannot read {}", store.display()))?;
        let (root, registry) = (Arc::new(root), &self.service.registry);
        let _in_runtime = self.runtime.enter();
        let pin = registry.pin(&root, &root.store(&StoreName::root())?, Some(name.index()))?;
        routes::prepare_manifest(&pin);
        let transfer = registry.lease_with(pin, share, "a follower".into())?;
        Ok(transfer.reader.clone())
    }
}
