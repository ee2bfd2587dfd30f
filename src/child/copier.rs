//! The follower's side: copying a leader's pin into a store's staging.
//!
//! It makes one attempt, with one reader. Only the jar can get another, over the Raft RPC.

use std::{
    collections::HashMap,
    io,
    net::SocketAddr,
    path::Path,
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{
    hint::Hint,
    protocol::{CopyRequest, Next, Reply},
};
use crate::{
    failure::Failure,
    fetch::{
        Context, Progress, Retry, Timeouts, Traffic, TransferError,
        copy::{self, Attempt, Basis, Workers},
        source::gateway::{Client, Credentials, PinnedSource},
    },
    store::write::{Guard, Leftovers, LockedStore, Sealing, WriteError},
    text::{inert, parse_base_url},
    throttle::Share,
};

/// For the connection and the handshake. It allows for one lost SYN, and leaves JRaft's copier to
/// start within two seconds if the port is blocked.
const FIRST_CONTACT: Duration = Duration::from_millis(1500);
/// Three such failures fit into those two seconds too.
const AT_ONCE: Duration = Duration::from_millis(200);
/// For this long, a leader's child that could not be reached is not tried again.
const BLOCKED_FOR: Duration = Duration::from_secs(60);
/// After this long without progress the jar asks the leader again, which replaces a hung child.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A child that has died does not come back under the same certificate, so it is not waited for.
const UNREACHABLE: Duration = Duration::from_millis(500);
/// A leader asks again at once, and each try is a line in the log.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// As in a fetch. Together they bound the threads that hold blocks to sixteen.
const COPIES_AT_ONCE: usize = 4;
const CONNECTIONS: u16 = 4;
/// How long a cancelled copy, or a child that was killed, may take to let go of a store's lock, and how often it is tried.
const LOCK_WAIT: Duration = Duration::from_secs(5);
const LOCK_POLL: Duration = Duration::from_millis(20);

pub struct Copier {
    /// Each request has its own, made from this one.
    pub context: Context,
    turns: Semaphore,
    /// By address and certificate: when and why that child could not be reached.
    blocked: Mutex<HashMap<(SocketAddr, String), (Instant, String)>>,
}

impl Copier {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            context: Context::new(TIMEOUT, |notice| tracing::info!("{}", inert(notice)))?,
            turns: Semaphore::new(COPIES_AT_ONCE),
            blocked: Mutex::default(),
        })
    }

    pub fn copy(
        &self,
        request: &CopyRequest,
        context: &Context,
        traffic: &Traffic,
        throttle: Share,
    ) -> Reply {
        let source = match self.connect(request, context, throttle) {
            Ok(source) => source,
            Err(failure) => return failure,
        };
        let staged = self.stage(request, &source, context, traffic);
        let downloaded = traffic.downloaded.load(Relaxed);
        let Err(error) = staged else {
            return Reply::Copied { downloaded };
        };
        let next = match error.code() {
            Failure::Unreachable | Failure::Unavailable | Failure::Tls | Failure::Locked => {
                Next::Retry
            }
            // JRaft's copier would fill the disk that every group's log needs, again and again.
            Failure::NoSpace => Next::Fail,
            _ => Next::FallBack,
        };
        if next == Next::Fail {
            // Whatever becomes of these two, the reason to give is the first.
            let _ = Leftovers::with_lock(&request.store, Leftovers::remove_staging);
            let _ = context.sleep(PAUSE_AFTER_FAILURE);
        }
        Reply::Failed {
            reason: inert(error),
            next,
            downloaded,
        }
    }

    fn connect(
        &self,
        request: &CopyRequest,
        context: &Context,
        throttle: Share,
    ) -> Result<PinnedSource, Reply> {
        let hint = Hint::parse(&request.hint).map_err(Reply::failed)?;
        let address = SocketAddr::new(request.host, hint.port);
        let key = (address, hint.certificate.clone());
        let mut blocked = self.blocked.lock();
        blocked.retain(|_, (since, _)| since.elapsed() < BLOCKED_FOR);
        if let Some((_, reason)) = blocked.get(&key) {
            return Err(Reply::failed(reason));
        }
        drop(blocked);

        let certificate = blake3::Hash::from_hex(&hint.certificate).map_err(Reply::failed)?;
        let client = Client::new(context, Credentials::pinned(certificate), throttle);
        let url = parse_base_url(&format!("https://{address}")).map_err(Reply::failed)?;
        let started = Instant::now();
        PinnedSource::connect(&client, url, hint.reader, FIRST_CONTACT).map_err(|error| {
            // A child that has just died refuses at once, and its successor costs little to try. What
            // is staged is worth waiting for, since JRaft's copier would start from nothing.
            let is_worth_more =
                started.elapsed() < AT_ONCE || Leftovers::has_staging(&request.store);
            if !is_worth_more && error.code() != Failure::Interrupted {
                self.blocked
                    .lock()
                    .insert(key, (Instant::now(), error.to_string()));
            }
            Reply::Failed {
                reason: inert(error),
                next: if is_worth_more {
                    Next::Retry
                } else {
                    Next::FallBack
                },
                downloaded: 0,
            }
        })
    }

    fn stage(
        &self,
        request: &CopyRequest,
        source: &PinnedSource,
        context: &Context,
        traffic: &Traffic,
    ) -> Result<(), TransferError> {
        let timeouts = Timeouts {
            unreachable: UNREACHABLE,
            ..Timeouts::all(TIMEOUT)
        };
        let retry = &Retry::with_timeouts(context, timeouts);
        // It is opened before its turn comes, so that its lease is renewed meanwhile.
        let mut remote = retry.request(|| source.open())?;
        remote.description.files = None;
        retry.opened(source, &remote);
        let _turn = context.block_on(self.turns.acquire())?;

        let locked = lock(&request.store, context)?;
        remote.narrow_modes_for(locked.group());
        let staging = locked.staging(remote.directory_mode)?;
        let basis = request.basis.as_ref();
        let basis = basis.map(|it| Basis::open(&locked.store, &locked.path, it, &remote));
        let attempt = Attempt {
            remote: &remote,
            workers: &Workers::new(context, CONNECTIONS),
            retry,
            traffic,
        };
        let copied = copy::copy(attempt, &staging, basis.as_ref(), &[], &Progress::default())?;
        thread::scope(|scope| {
            // The sync takes long enough to hide this round trip.
            scope.spawn(|| remote.reader.release());
            staging.seal(Sealing {
                meta: &copied.meta,
                meta_mode: remote.meta_mode,
                taken_at: None,
                record: None,
            })
        })?;
        Ok(())
    }
}

fn lock(store: &Path, context: &Context) -> Result<LockedStore<'static>, TransferError> {
    let started = Instant::now();
    loop {
        match LockedStore::lock(store, Guard::NodeItself) {
            Err(WriteError::Locked(_)) if started.elapsed() < LOCK_WAIT => {
                context.sleep(LOCK_POLL)?
            }
            locked => return Ok(locked?),
        }
    }
}
