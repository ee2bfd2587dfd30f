//! The one policy on trying again.
//!
//! Every request to a source goes through [`Retry::request`]. That repeats it for as long as
//! [`decide()`] says so, and otherwise hands the error up with what to do next: a new reader, another
//! source, or nothing.
//!
//! Only time without progress is limited, never the number of tries that bring something. Any
//! verified block counts, whether it was downloaded, compared or reused. But a new attempt first
//! verifies again what the last one had, and two sources can overwrite each other's blocks in turn.
//! Counting those would let a fetch that gets nowhere go on for ever. So such time is neither
//! progress nor held against the fetch.

mod decide;

use std::{
    collections::HashSet,
    fmt::Display,
    time::{Duration, Instant},
};

pub use decide::Timeouts;
use decide::{Alternatives, MAX_LOST, Streak, Tries, decide, pause};
use parking_lot::Mutex;

use super::{
    context::Context,
    error::{Cause, Next, TransferError},
    source::RemoteSnapshot,
};
use crate::format::{DirName, StoreName};

/// A mishap that is over sooner is not worth a line.
const ANNOUNCE_AFTER: Duration = Duration::from_secs(1);

/// The policy, applied to one piece of work such as one store's copy. Its threads share it.
///
/// Work that has one source and one reader needs only [`Self::request`]. Work that goes on with a
/// new reader also says when each attempt begins, and what it has opened.
pub struct Retry {
    pub context: Context,
    timeouts: Timeouts,
    /// The store that is being copied, if the user is to hear why it waits.
    announced_as: Option<StoreName>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    streak: Streak,
    others: Alternatives,
    /// How many times there was progress.
    progress: u64,
    /// That count, when the user was last told of a failure.
    announced_at: Option<u64>,
    /// Bytes that this attempt has verified, and the most that any has.
    verified: u64,
    furthest: u64,
    /// Each source's snapshot can be downloaded once, and these bytes of that are left.
    seen: HashSet<(String, DirName)>,
    unseen_bytes: u64,
    /// The moment up to which the streak has its time. `None` until the first failure.
    counted_until: Option<Instant>,
    /// The snapshot being copied, and whether the source has said that it is lost.
    snapshot: Option<DirName>,
    is_lost: bool,
}

impl Retry {
    pub fn new(context: &Context) -> Self {
        Self::with_timeouts(context, Timeouts::all(context.timeout))
    }

    pub fn with_timeouts(context: &Context, timeouts: Timeouts) -> Self {
        Self {
            context: context.clone(),
            timeouts,
            announced_as: None,
            history: Mutex::default(),
        }
    }

    pub fn announcing(self, store: &StoreName) -> Self {
        let announced_as = Some(store.clone());
        Self {
            announced_as,
            ..self
        }
    }

    /// Runs `request` until it succeeds, or fails in a way that repeating it cannot mend.
    pub fn request<T>(
        &self,
        mut request: impl FnMut() -> Result<T, TransferError>,
    ) -> Result<T, TransferError> {
        let (mut tries, mut progress_seen) = (Tries::default(), self.history.lock().progress);
        loop {
            let started = Instant::now();
            let (url, cause) = match request() {
                Err(TransferError::Source { url, cause, .. }) => (url, cause),
                outcome => return outcome,
            };
            let failed = Instant::now();

            let mut history = self.history.lock();
            if progress_seen != history.progress {
                (tries, progress_seen) = (Tries::default(), history.progress);
            }
            tries.all += 1;
            tries.refused += u32::from(cause.is_refusal());
            let cause = history.fail(cause, started, failed);
            let (streak, others) = (history.streak, history.others);
            drop(history);

            let next = decide(&cause, tries, streak, others, self.timeouts);
            let time_left = self.timeouts.any.saturating_sub(streak.time);
            let pause = pause(&cause, next, tries, streak, others).min(time_left);
            if next == Next::Repeat && streak.time + pause >= ANNOUNCE_AFTER {
                self.announce(&url, &cause);
            }
            self.context.sleep(pause)?;
            self.history.lock().waste(failed, Instant::now());
            if next != Next::Repeat {
                let next = Some(next);
                return Err(TransferError::Source { url, cause, next });
            }
        }
    }

    /// Once for each spell without progress, however many threads meet it.
    fn announce(&self, url: &str, cause: &Cause) {
        let mut history = self.history.lock();
        let spell = history.progress;
        let is_new = history.announced_at.replace(spell) != Some(spell);
        drop(history);
        if is_new && let Some(store) = &self.announced_as {
            self.context
                .notice(format_args!("{store}: {url} {cause}; trying again"));
        }
    }

    /// `step` led to this attempt, unless it is the first.
    pub fn begin_attempt(&self, step: Option<Next>, other_sources: usize) {
        let history = &mut *self.history.lock();
        history.others = Alternatives {
            sources: other_sources,
            behind_balancer: false,
        };
        history.verified = 0;
        history.streak.attempts += u32::from(step.is_some());
        history.streak.switches += usize::from(step == Some(Next::Switch));
        if step != Some(Next::Reopen) {
            // Another source's snapshot differs without having been lost.
            (history.snapshot, history.is_lost, history.streak.lost) = (None, false, 0);
        }
    }

    /// Says what the attempt has opened.
    pub fn opened(&self, source: &dyn Display, remote: &RemoteSnapshot) {
        let source = source.to_string();
        let mut history = self.history.lock();
        history.others.behind_balancer = remote.reader.to_string() != source;
        history.opened(source, &remote.description.directory, remote.size());
    }

    /// Counts bytes that were found to be here already.
    pub fn verified(&self, bytes: u64) {
        self.history.lock().verify(bytes, false, Instant::now());
    }

    pub fn downloaded(&self, bytes: u64) {
        self.history.lock().verify(bytes, true, Instant::now());
    }
}

impl History {
    fn verify(&mut self, bytes: u64, is_downloaded: bool, now: Instant) {
        let is_new = is_downloaded && self.unseen_bytes > 0;
        if is_new {
            self.unseen_bytes = self.unseen_bytes.saturating_sub(bytes);
        }
        self.verified += bytes;
        if is_new || self.verified > self.furthest {
            self.furthest = self.furthest.max(self.verified);
            self.progress += 1;
            let lost = self.streak.lost;
            self.streak = Streak {
                lost,
                ..Streak::default()
            };
            self.counted_until = None;
        } else if self.counted_until.is_some() {
            self.counted_until = Some(now);
        }
    }

    /// Adds a request's failure to the streak. Returns its cause, or a graver one that it completes.
    fn fail(&mut self, cause: Cause, started: Instant, now: Instant) -> Cause {
        if self.counted_until.is_none() {
            self.streak.time += match &cause {
                Cause::Stalled(silence) => *silence,
                Cause::Unreachable(_) => now - started,
                // However long the request had run, bytes were arriving.
                _ => Duration::ZERO,
            };
            self.counted_until = Some(now);
        }
        self.waste(started, now);
        self.is_lost |= matches!(cause, Cause::Lost(_));
        match cause {
            Cause::Lost(_) | Cause::NotFound(_) | Cause::Rejected(_) | Cause::UnknownReader
                if self.streak.lost + 1 >= MAX_LOST =>
            {
                Cause::Rotated(MAX_LOST, cause.into())
            }
            cause => cause,
        }
    }

    /// Threads fail side by side, and each moment counts once.
    fn waste(&mut self, from: Instant, to: Instant) {
        if let Some(counted) = &mut self.counted_until {
            self.streak.time += to.saturating_duration_since(from.max(*counted));
            *counted = to.max(*counted);
        }
    }

    fn opened(&mut self, source: String, snapshot: &DirName, size: u64) {
        if self.seen.insert((source, snapshot.clone())) {
            self.unseen_bytes = self.unseen_bytes.saturating_add(size);
        }
        let last = self.snapshot.replace(snapshot.clone());
        if std::mem::take(&mut self.is_lost) || last.is_some_and(|last| last != *snapshot) {
            self.streak.lost += 1;
        } else {
            self.streak.lost = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn cut() -> Cause {
        Cause::Cut(String::new())
    }

    fn open(history: &mut History, source: &str, index: u64) {
        history.verified = 0;
        history.opened(
            source.into(),
            &format!("snapshot_{index}").parse().unwrap(),
            100,
        );
    }

    #[test]
    fn only_time_in_which_nothing_is_verified_counts() {
        let (mut history, start) = (History::default(), Instant::now());
        let at = |second| start + seconds(second);

        // A long comparison, and then a restart of the gateway, which two threads meet.
        open(&mut history, "a", 1);
        history.verify(50, false, at(60));
        history.fail(cut(), at(0), at(61));
        assert_eq!(history.streak.time, seconds(0));
        history.waste(at(61), at(62));
        history.fail(cut(), at(0), at(63));
        assert_eq!(history.streak.time, seconds(2));

        // Comparing the same bytes again is neither waste nor progress. Nor is waiting for a worker.
        open(&mut history, "a", 1);
        history.verify(50, false, at(100));
        history.fail(cut(), at(123), at(124));
        assert_eq!(history.streak.time, seconds(3));

        // Getting further is progress, and so is a download.
        history.verify(1, false, at(125));
        history.fail(Cause::Stalled(seconds(10)), at(124), at(135));
        assert_eq!(history.streak.time, seconds(10));
        open(&mut history, "a", 1);
        history.verify(1, true, at(136));
        assert_eq!(history.streak.time, seconds(0));

        history.fail(Cause::Unreachable(String::new()), at(137), at(140));
        assert_eq!(history.streak.time, seconds(3));
    }

    #[test]
    fn downloading_a_snapshot_a_second_time_is_no_progress() {
        let mut history = History::default();
        let progress = ["a", "b", "a", "b"].map(|source| {
            open(&mut history, source, 1);
            history.verify(100, true, Instant::now());
            history.progress
        });
        assert_eq!(progress, [1, 2, 2, 2]);
    }

    #[test]
    fn the_fifth_snapshot_in_a_row_that_is_lost_ends_the_chase_whatever_had_arrived() {
        let lost = || Cause::Lost(String::new());
        for (indexes, cause, is_over) in [
            ([1, 1, 1, 1, 1], lost(), true),
            ([1, 2, 3, 4, 5], Cause::UnknownReader, true),
            ([1, 2, 3, 3, 4], Cause::UnknownReader, false),
            ([1, 1, 1, 1, 1], Cause::UnknownReader, false),
        ] {
            let (mut history, now) = (History::default(), Instant::now());
            let endings = indexes.map(|index| {
                open(&mut history, "a", index);
                history.verify(1, true, now);
                matches!(history.fail(cause.clone(), now, now), Cause::Rotated(..))
            });
            assert_eq!(
                endings,
                [false, false, false, false, is_over],
                "{indexes:?}"
            );
        }
    }
}
