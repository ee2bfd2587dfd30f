//! The gateway: it builds the parts, hands each route what it needs, and runs the upkeep.
//!
//! Upkeep holds its part weakly, so it lasts as long as a router or a [`Gateway`] does.

use std::{net::SocketAddr, path::Path, sync::Arc, time::Duration};

use axum::Router;
use tokio::time::{Instant, sleep};

use super::{
    Settings, StartError,
    access::Access,
    observe::Monitor,
    routes::{self, ReaderContext},
    service::Service,
    survey::Survey,
};
use crate::{
    digest::HashCache,
    disk::DiskQueue,
    reader::{Limits, Reader, Registry},
    store::Root,
    throttle::Throttle,
};

/// Enough reads in flight to keep an SSD busy, and few enough to leave the node its turn.
const DISK_THREADS: usize = 16;
/// More than `serve` has connections, so that no burst of its clients is refused.
const DISK_QUEUE: usize = 2048;
/// The shortest pause between two runs of a chore. A lease or a new token is this late at best.
const UPKEEP_INTERVAL: Duration = Duration::from_millis(250);
/// A chore rests this many times as long as it took, which bounds its cost to 1% of a core.
const REST_FACTOR: u32 = 100;
/// While draining, a reader with no download and no request for this long is not awaited. A client
/// that is still copying pauses for much less.
const DRAIN_IDLE: Duration = Duration::from_secs(3);
/// How often a drain looks at the readers, which is too short for anyone to wait on.
const DRAIN_POLL: Duration = Duration::from_millis(20);

/// A gateway for the snapshots under one root. Clones are the same gateway.
///
/// ```
/// use snapgate::{Gateway, Settings};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let raft_data = tempfile::tempdir()?;
///
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
/// let gateway = Gateway::new(raft_data.path(), listener.local_addr()?, Settings::default())?;
/// let app: axum::Router = axum::Router::new().nest("/snapgate", gateway.router());
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct Gateway {
    router: Router,
    pub(super) access: Arc<Access>,
    pub(super) registry: Arc<Registry>,
    grace: Duration,
}

impl Gateway {
    /// Looks through `root` once, and starts the upkeep on the current Tokio runtime.
    ///
    /// `address` is where the [router](Self::router) will be served. Nothing is bound here, but the
    /// access rules depend on who can reach it; of several addresses, give the most public. Unless
    /// it is loopback, this fails without a credential or [`Settings::allow_anonymous`].
    pub fn new(root: &Path, address: SocketAddr, settings: Settings) -> Result<Self, StartError> {
        let root = Root::new(root).map_err(|cause| StartError::Root(root.into(), cause))?;
        let root = Arc::new(root);
        let access = Arc::new(Access::new(address, &settings)?);
        let limits = Limits {
            lease: settings.lease,
            max_readers: settings.max_readers as usize,
            max_age: settings.max_reader_age,
        };
        let registry = start_registry(limits, Throttle::new(settings.throttle));
        let survey = Arc::new(Survey::new(root.clone()));
        let monitor = Arc::new(Monitor::new(registry.clone(), survey.clone()));

        // A root that cannot be searched shows in `/readyz`.
        let _ = survey.take(None);
        repeat(&survey, |survey| drop(survey.take(None)));
        repeat(&access, Access::refresh);
        repeat(&monitor, Monitor::sample_throughput);

        let readers = ReaderContext {
            root: Some(root),
            registry: registry.clone(),
            hashes: Arc::new(HashCache::new()),
            advertise: settings.advertise,
        };
        Ok(Self {
            router: routes::router(readers, &access, &monitor),
            access,
            registry,
            grace: settings.grace,
        })
    }

    /// Every route, behind the access rules and the throttle.
    pub fn router(&self) -> Router {
        routes::mountable(self.router.clone())
    }

    /// For our own listener.
    pub(crate) fn service(&self) -> Service {
        let access = self.access.clone();
        Service {
            router: self.router.clone(),
            registry: self.registry.clone(),
            tls: Arc::new(move || access.tls()),
        }
    }

    /// The throttle that the readers share.
    pub fn throttle(&self) -> &Throttle {
        &self.registry.throttle
    }

    /// Turns `/readyz` to 503 and refuses new readers. Returns once the open ones have finished
    /// or gone idle, or [`Settings::grace`] has passed.
    pub async fn drain(&self) {
        self.registry.disk.stop();
        let is_busy = |reader: &Arc<Reader>| reader.transfers() > 0 || reader.idle() < DRAIN_IDLE;
        let started = Instant::now();
        while started.elapsed() < self.grace && self.registry.all().iter().any(is_busy) {
            sleep(DRAIN_POLL).await;
        }
        self.registry.end_all();
    }
}

/// A table of readers, with its disk queue and its upkeep.
pub(super) fn start_registry(limits: Limits, throttle: Throttle) -> Arc<Registry> {
    let disk = Arc::new(DiskQueue::new(DISK_THREADS, DISK_QUEUE));
    let registry = Arc::new(Registry::new(limits, throttle, disk));
    repeat(&registry, Registry::expire);
    repeat(&registry, Registry::relieve_full_disks);
    registry
}

/// Runs `chore` again and again while `part` lives. It does not go through the disk queue, where a
/// stuck disk would keep it from ending leases.
fn repeat<T: Send + Sync + 'static>(part: &Arc<T>, chore: fn(&T)) {
    let part = Arc::downgrade(part);
    tokio::spawn(async move {
        let mut rest = UPKEEP_INTERVAL;
        loop {
            sleep(rest).await;
            let Some(part) = part.upgrade() else {
                return;
            };
            let timed = tokio::task::spawn_blocking(move || {
                let started = processor_time();
                chore(&part);
                processor_time() - started
            });
            rest = UPKEEP_INTERVAL.max(timed.await.unwrap_or_default() * REST_FACTOR);
        }
    });
}

fn processor_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn default_settings_are_refused_on_a_public_address() {
        let root = tempfile::tempdir().unwrap();
        let refused = Gateway::new(root.path(), ([0, 0, 0, 0], 80).into(), Settings::default());
        assert!(matches!(refused, Err(StartError::Anonymous(_))));
    }
}
