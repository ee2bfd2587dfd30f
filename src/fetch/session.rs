//! What all the threads of one run share: settings, limits, progress, and the wish to stop.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::{Condvar, Mutex};
use rustls::ClientConfig;
use tokio_util::sync::CancellationToken;

use super::{Error, Outcome, Transport, compression::Compression};
use crate::{
    api::credentials::{CredentialError, Token},
    throttle::{Share, Throttle},
};

/// Something for a person to read.
pub enum Event<'a> {
    Notice(String),
    Finished(&'a Outcome),
}

/// Bytes of the snapshots being copied.
#[derive(Debug, Default)]
pub struct Progress {
    pub total: AtomicU64,
    pub done: AtomicU64,
}

pub struct Session {
    pub progress: Progress,
    pub(super) transport: Transport,
    pub(super) stop: CancellationToken,
    pub(super) throttle: Share,
    pub(super) compression: Compression,
    pub(super) report: Box<dyn Fn(Event<'_>) + Send + Sync>,
    token: Mutex<Option<Token>>,
    tls: Mutex<Option<ClientConfig>>,
    /// For each store, the snapshot that it held when its source first fell behind it. A wiped
    /// source looks like that, and may later pass it with other data, so `--keep` spares it.
    pub(super) spared: Mutex<HashMap<PathBuf, PathBuf>>,
    /// How many threads are moving blocks.
    working: Mutex<usize>,
    changed: Condvar,
}

impl Session {
    pub fn new(
        transport: Transport,
        report: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let credentials = &transport.credentials;
        let token = credentials
            .token_file
            .as_deref()
            .map(Token::read)
            .transpose()?;
        let tls = credentials
            .wants_tls()
            .then(|| credentials.tls())
            .transpose()?;
        Ok(Self {
            progress: Progress::default(),
            stop: CancellationToken::new(),
            throttle: Throttle::new(transport.throttle).share(),
            compression: Compression::default(),
            report: Box::new(report),
            token: Mutex::new(token),
            tls: Mutex::new(tls),
            working: Mutex::new(0),
            spared: Mutex::default(),
            changed: Condvar::new(),
            transport,
        })
    }

    /// Reads the credentials again, so that a long copy or a standing backup outlives their
    /// rotation. A file that has gone bad leaves the old one in use.
    pub(super) fn reload_credentials(&self) {
        let credentials = &self.transport.credentials;
        let kept =
            |error: CredentialError| self.notice(format_args!("{error}; keeping the old one"));
        // A pipe can be read only once.
        if let Some(path) = credentials
            .token_file
            .as_ref()
            .filter(|path| path.is_file())
        {
            Token::read(path).map_or_else(kept, |token| *self.token.lock() = Some(token));
        }
        if credentials.wants_tls() {
            credentials
                .tls()
                .map_or_else(kept, |tls| *self.tls.lock() = Some(tls));
        }
    }

    pub(super) fn token(&self) -> Option<Token> {
        self.token.lock().clone()
    }

    /// The system's roots are loaded only once an https URL needs them.
    pub(super) fn tls(&self) -> Result<ClientConfig, Error> {
        let mut tls = self.tls.lock();
        let config = tls
            .take()
            .map_or_else(|| self.transport.credentials.tls(), Ok)?;
        Ok(tls.insert(config).clone())
    }

    /// Makes every thread give up what it is doing.
    pub fn interrupt(&self) {
        let _no_waiter_misses_it = self.working.lock();
        self.stop.cancel();
        self.changed.notify_all();
    }

    pub fn is_interrupted(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        match self.stop.is_cancelled() {
            true => Err(Error::Interrupted),
            false => Ok(()),
        }
    }

    pub fn sleep(&self, time: Duration) -> Result<(), Error> {
        let going_on = |_: &mut usize| !self.stop.is_cancelled();
        self.changed
            .wait_while_for(&mut self.working.lock(), going_on, time);
        self.check()
    }

    pub(super) fn notice(&self, text: impl ToString) {
        (self.report)(Event::Notice(text.to_string()));
    }

    /// Runs `work` once fewer than `--connections` threads are, over all stores.
    pub(super) fn in_turn<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let most = usize::from(self.transport.connections);
        let mut working = self.working.lock();
        self.changed
            .wait_while(&mut working, |working| *working >= most);
        *working += 1;
        drop(working);
        let outcome = self.check().and_then(|()| work());
        *self.working.lock() -= 1;
        self.changed.notify_all();
        outcome
    }

    pub(super) fn working(&self) -> usize {
        *self.working.lock()
    }

    pub(super) fn patience(&self, limit: Duration) -> Patience<'_> {
        Patience {
            session: self,
            limit,
            since: Instant::now(),
            backoff: backoff(),
        }
    }
}

/// Backs off between attempts, until a time has passed without progress.
pub(super) struct Patience<'a> {
    session: &'a Session,
    limit: Duration,
    since: Instant,
    backoff: backon::ExponentialBackoff,
}

fn backoff() -> backon::ExponentialBackoff {
    let (first, most) = (Duration::from_millis(20), Duration::from_secs(1));
    let backoff = ExponentialBuilder::new()
        .with_min_delay(first)
        .with_max_delay(most);
    backoff.with_jitter().without_max_times().build()
}

impl Patience<'_> {
    pub fn progressed(&mut self) {
        (self.since, self.backoff) = (Instant::now(), backoff());
    }

    /// Waits before the next attempt, or gives the error back if there is to be none.
    pub fn wait(&mut self, error: Error) -> Result<(), Error> {
        let Some(trouble) = error.trouble().filter(|trouble| trouble.may_pass()) else {
            return Err(error);
        };
        let left = self.limit.saturating_sub(self.since.elapsed());
        if left <= trouble.retry_after() {
            return Err(error);
        }
        let pause = self
            .backoff
            .next()
            .unwrap_or(left)
            .clamp(trouble.retry_after(), left);
        self.session.sleep(pause)
    }
}

/// One store's bytes, over every attempt and round.
#[derive(Debug, Default)]
pub(super) struct Tally {
    pub downloaded: AtomicU64,
    pub on_wire: AtomicU64,
}

/// One attempt's part of the [`Progress`]. Unless it completes, it takes that part back.
pub(super) struct Attempt<'a> {
    progress: &'a Progress,
    total: u64,
    done: AtomicU64,
}

impl<'a> Attempt<'a> {
    pub fn new(progress: &'a Progress, total: u64) -> Self {
        progress.total.fetch_add(total, Relaxed);
        Self {
            progress,
            total,
            done: AtomicU64::new(0),
        }
    }

    pub fn advance(&self, bytes: u64) {
        self.done.fetch_add(bytes, Relaxed);
        self.progress.done.fetch_add(bytes, Relaxed);
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let done = *self.done.get_mut();
        if done < self.total {
            self.progress.done.fetch_sub(done, Relaxed);
            self.progress.total.fetch_sub(self.total, Relaxed);
        }
    }
}
