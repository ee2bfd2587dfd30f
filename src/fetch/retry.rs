//! When to try again: at once for a broken request, and with back-off for a failed attempt.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};

use super::{Error, Session, error::Trouble};

/// A request that breaks is repeated this often without progress before the attempt fails.
const TRIES: usize = 4;

/// Repeats a request whose connection broke or whose bytes were damaged. `request` says how much
/// progress it made. Other troubles need a wait, a new reader or another source, so they go up.
pub fn persist(
    session: &Session,
    mut request: impl FnMut() -> (usize, Result<(), Error>),
) -> Result<(), Error> {
    let mut failures = 0;
    loop {
        let (progress, outcome) = request();
        failures = if progress > 0 { 0 } else { failures + 1 };
        let trouble = outcome.as_ref().err().and_then(Error::trouble);
        if failures == TRIES || !matches!(trouble, Some(Trouble::Cut(_) | Trouble::Damaged(_))) {
            return outcome;
        }
        session.sleep(Duration::from_millis(10) * failures as u32)?;
    }
}

/// Backs off between attempts, until `--timeout` has passed without progress.
pub(super) struct Patience<'a> {
    session: &'a Session,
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

impl<'a> Patience<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            session,
            since: Instant::now(),
            backoff: backoff(),
        }
    }

    pub fn progressed(&mut self) {
        (self.since, self.backoff) = (Instant::now(), backoff());
    }

    /// Waits before the next attempt, or gives the error back if there is to be none.
    pub fn wait(&mut self, error: Error) -> Result<(), Error> {
        let Some(trouble) = error.trouble().filter(|trouble| trouble.may_pass()) else {
            return Err(error);
        };
        let left = self
            .session
            .transport
            .timeout
            .saturating_sub(self.since.elapsed());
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
