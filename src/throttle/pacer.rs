//! Deciding who may send how much, and when.
//!
//! Shares take turns in a FIFO line. A turn comes when everything sent so far is paid for, and
//! allows one quantum, which the share may spend over several small answers. Only bytes that are
//! asked for are paid for, so a share that leaves early wastes nothing.
//!
//! Quanta shrink as the line grows, and a share's bodies split its quantum. Otherwise fifty clients
//! of a slow throttle would each hear nothing for seconds, and take the gateway for dead.
//!
//! Lock order: a share's allowance, the line, then the ledger. None is held across a socket write.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    sync::{Mutex, Notify},
    time::{Instant, sleep_until},
};

use tokio_util::sync::CancellationToken;

use super::{Grants, Rate};

/// How far senders may catch up after a late wake-up, which is also the largest burst.
const SLACK: Duration = Duration::from_millis(20);
/// An allowance lapses, so that idle shares cannot save up a burst between them.
const ALLOWANCE_LIFE: Duration = Duration::from_millis(100);
/// How often each waiting body gets some bytes, if the rate has a byte for each. It is far inside
/// any client's timeout, and a thousand bodies still cost only 5,000 writes a second.
const GRANTS_PER_SECOND: u64 = 5;
/// Larger turns would save no more wake-ups worth having, and make the flow uneven.
const MAX_QUANTUM: u64 = 2 << 20;

/// One rate, shared out among [`Share`]s. Clones control the same throttle.
#[derive(Debug, Clone)]
pub struct Throttle(Arc<Pacer>);

#[derive(Debug)]
struct Pacer {
    rate: AtomicU64,
    rate_changed: Notify,
    line: Mutex<()>,
    shares_in_line: AtomicUsize,
    /// The ledger: when the bytes sent so far are paid for.
    paid_until: parking_lot::Mutex<Instant>,
    waiting: AtomicUsize,
}

/// One client's equal part of a [`Throttle`]. Clones are the same part.
#[derive(Debug, Clone)]
pub struct Share(Arc<ShareState>);

#[derive(Debug)]
struct ShareState {
    throttle: Throttle,
    /// If it has these, they take the place of the throttle's turns.
    grants: Option<Grants>,
    /// Its lock is fair, so the share's bodies take turns at it.
    allowance: Mutex<Allowance>,
    waiting: AtomicUsize,
    /// The bytes that those bodies ask for.
    demand: AtomicUsize,
    closed: CancellationToken,
}

/// What is left of a share's last turn.
#[derive(Debug)]
struct Allowance {
    bytes: u64,
    /// How many of them were paid for at the turn.
    prepaid: u64,
    /// What the share may expect in each of [`GRANTS_PER_SECOND`], going by the line at that turn.
    per_interval: u64,
    granted_at: Instant,
}

impl Allowance {
    fn new(rate: u64, shares: usize) -> Self {
        let per_interval = (rate / GRANTS_PER_SECOND / shares as u64).max(1);
        Self {
            bytes: quantum(rate).min(per_interval),
            prepaid: 0,
            per_interval,
            granted_at: Instant::now(),
        }
    }

    fn none() -> Self {
        Self {
            bytes: 0,
            prepaid: 0,
            per_interval: 0,
            granted_at: Instant::now(),
        }
    }
}

impl Throttle {
    /// A throttle with no shares yet.
    pub fn new(rate: Rate) -> Self {
        Self(Arc::new(Pacer {
            rate: AtomicU64::new(rate.bytes_per_second().unwrap_or(0)),
            rate_changed: Notify::new(),
            line: Mutex::new(()),
            shares_in_line: AtomicUsize::new(0),
            paid_until: parking_lot::Mutex::new(Instant::now()),
            waiting: AtomicUsize::new(0),
        }))
    }

    /// The rate now in force.
    pub fn rate(&self) -> Rate {
        Rate::new(self.0.rate.load(Relaxed))
    }

    /// Changes the rate, also for bodies under way.
    pub fn set_rate(&self, rate: Rate) {
        let pacer = &self.0;
        let mut paid_until = pacer.paid_until.lock();
        pacer
            .rate
            .store(rate.bytes_per_second().unwrap_or(0), Relaxed);
        *paid_until = Instant::now();
        pacer.rate_changed.notify_waiters();
    }

    /// A new share, equal to every other.
    pub fn share(&self) -> Share {
        self.new_share(None)
    }

    /// A share that `grants` pace, in place of this throttle's rate.
    pub(crate) fn share_granted_by(&self, grants: Grants) -> Share {
        self.new_share(Some(grants))
    }

    fn new_share(&self, grants: Option<Grants>) -> Share {
        Share(Arc::new(ShareState {
            throttle: self.clone(),
            grants,
            allowance: Mutex::new(Allowance::none()),
            closed: CancellationToken::new(),
            demand: AtomicUsize::new(0),
            waiting: AtomicUsize::new(0),
        }))
    }

    /// How many bodies are waiting for their turn.
    pub fn waiting(&self) -> usize {
        self.0.waiting.load(Relaxed)
    }

    /// Waits until this share heads the line and all that was sent is paid for.
    ///
    /// It pays at once for the share's `demand`. If many bodies paid one by one, the next share
    /// would find little owed, and could take two turns before this one was back in line.
    async fn turn(&self, demand: &AtomicUsize) -> Allowance {
        let _in_line = Waiting::count(&self.0.shares_in_line, 1);
        let _head_of_the_line = self.0.line.lock().await;
        loop {
            // Taken before the rate is read, or a change in between would be slept through.
            let changed = self.0.rate_changed.notified();
            let Some(rate) = self.rate().bytes_per_second() else {
                return Allowance::new(u64::MAX, 1);
            };
            let paid_until = *self.0.paid_until.lock();
            if paid_until <= Instant::now() {
                let mut allowance = Allowance::new(rate, self.0.shares_in_line.load(Relaxed));
                allowance.prepaid = allowance.bytes.min(demand.load(Relaxed) as u64);
                self.pay(allowance.prepaid);
                return allowance;
            }
            tokio::select! {
                () = sleep_until(paid_until) => {}
                () = changed => {}
            }
        }
    }

    fn pay(&self, bytes: u64) {
        let mut paid_until = self.0.paid_until.lock();
        if let Some(rate) = self.rate().bytes_per_second() {
            let now = Instant::now();
            let earliest = now.checked_sub(SLACK).unwrap_or(now);
            let cost = Duration::from_secs_f64(bytes as f64 / rate as f64);
            *paid_until = earliest.max(*paid_until) + cost;
        }
    }
}

/// The most that a turn allows: five milliseconds' worth, which keeps the flow even, but at low
/// rates up to a tenth of a second's, to fill a packet.
fn quantum(rate: u64) -> u64 {
    (rate / 200)
        .max((rate / 10).min(1024))
        .clamp(1, MAX_QUANTUM)
}

impl Share {
    /// Waits until `bytes` may be sent or read, or the share is closed.
    pub async fn pace(&self, mut bytes: u64) {
        while bytes > 0 {
            bytes -= self.pace_some(bytes).await;
        }
    }

    /// One step of [`Self::pace`], which returns how many of the `bytes` it has paid for.
    pub(crate) async fn pace_some(&self, bytes: u64) -> u64 {
        if !self.is_limited() {
            return bytes;
        }
        self.grant(bytes).await.unwrap_or(bytes)
    }

    /// How many of this share's bodies are waiting for their turn.
    pub fn waiting(&self) -> usize {
        self.0.waiting.load(Relaxed)
    }

    /// Fails this share's bodies, now and later, where they would wait for a turn.
    pub fn close(&self) {
        self.0.closed.cancel();
    }

    pub(super) fn is_limited(&self) -> bool {
        self.0.grants.is_some() || self.0.throttle.rate() != Rate::OFF
    }

    /// Waits until some of `wanted` bytes may be sent, and returns how many.
    pub(super) async fn grant(&self, wanted: u64) -> Option<u64> {
        self.0.closed.run_until_cancelled(self.spend(wanted)).await
    }

    async fn spend(&self, wanted: u64) -> u64 {
        let throttle = &self.0.throttle;
        let _in_share = Waiting::count(&self.0.waiting, 1);
        let _demand = Waiting::count(&self.0.demand, wanted.min(MAX_QUANTUM) as usize);
        let _in_throttle = Waiting::count(&throttle.0.waiting, 1);
        let mut allowance = self.0.allowance.lock().await;
        if let Some(grants) = &self.0.grants {
            // These were taken from their owner's budget, so they do not lapse.
            if allowance.bytes == 0 {
                allowance.bytes = grants.next().await;
            }
            let granted = wanted.min(allowance.bytes);
            allowance.bytes -= granted;
            return granted;
        }
        if allowance.bytes == 0 || allowance.granted_at.elapsed() > ALLOWANCE_LIFE {
            *allowance = throttle.turn(&self.0.demand).await;
        }
        // The rate may have dropped since the turn.
        let rate = throttle.rate().bytes_per_second().unwrap_or(u64::MAX);
        allowance.bytes = allowance.bytes.min(quantum(rate));
        let per_body = allowance.per_interval.div_ceil(self.waiting() as u64);
        let granted = wanted.min(allowance.bytes).min(per_body);
        allowance.bytes -= granted;
        let prepaid = granted.min(allowance.prepaid);
        allowance.prepaid -= prepaid;
        throttle.pay(granted - prepaid);
        granted
    }
}

/// Adds to a counter until dropped, so a cancelled wait is uncounted too.
struct Waiting<'a>(&'a AtomicUsize, usize);

impl<'a> Waiting<'a> {
    fn count(counter: &'a AtomicUsize, amount: usize) -> Self {
        counter.fetch_add(amount, Relaxed);
        Self(counter, amount)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tokio::time::sleep;

    use super::*;

    /// Sends `piece` bytes at a time on each of `connections`, for ever, and counts them.
    fn sender(throttle: &Throttle, connections: usize, piece: u64) -> Arc<AtomicU64> {
        let (share, sent) = (throttle.share(), Arc::new(AtomicU64::new(0)));
        for _ in 0..connections {
            let (share, sent) = (share.clone(), sent.clone());
            tokio::spawn(async move {
                loop {
                    sent.fetch_add(share.spend(piece).await, Relaxed);
                }
            });
        }
        sent
    }

    fn assert_near(sent: &AtomicU64, expected: u64) {
        let sent = sent.swap(0, Relaxed);
        assert!(
            sent.abs_diff(expected) <= expected / 50,
            "{sent} of {expected}"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn shares_are_equal_whatever_their_connections_and_piece_sizes() {
        let throttle = Throttle::new(Rate::new(30 << 20));
        let shapes = [(1, 1 << 20), (16, 1 << 20), (1, 16 << 10)];
        let senders = shapes.map(|(connections, piece)| sender(&throttle, connections, piece));
        sleep(Duration::from_secs(5)).await;
        for sent in senders {
            assert_near(&sent, 50 << 20);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_share_whose_many_bodies_split_each_turn_misses_no_round() {
        let throttle = Throttle::new(Rate::new(1 << 20));
        let senders = [1, 256].map(|connections| sender(&throttle, connections, 1 << 20));
        sleep(Duration::from_secs(4)).await;
        for sent in senders {
            assert_near(&sent, 2 << 20);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_rate_applies_to_senders_under_way() {
        let throttle = Throttle::new(Rate::new(1000));
        let sent = sender(&throttle, 2, 1 << 20);
        sleep(Duration::from_secs(10)).await;
        assert_near(&sent, 10_000);
        throttle.set_rate(Rate::new(8 << 20));
        sleep(Duration::from_secs(1)).await;
        assert_near(&sent, 8 << 20);
    }

    #[tokio::test(start_paused = true)]
    async fn shares_that_leave_early_waste_nothing() {
        let throttle = Throttle::new(Rate::new(1 << 20));
        let started = Instant::now();
        for _ in 0..1000 {
            throttle.share().pace(10).await;
        }
        assert!(started.elapsed() < Duration::from_millis(20));
    }

    #[tokio::test(start_paused = true)]
    async fn every_body_of_a_long_line_gets_bytes_several_times_a_second() {
        let throttle = Throttle::new(Rate::new(10 << 10));
        let longest_silence = Arc::new(parking_lot::Mutex::new(Duration::ZERO));
        let start = |number: usize| {
            let (share, sent) = (throttle.share(), Arc::new(AtomicU64::new(0)));
            for _ in 0..[1, 4, 16][number % 3] {
                let (share, sent, longest) = (share.clone(), sent.clone(), longest_silence.clone());
                tokio::spawn(async move {
                    loop {
                        let asked = Instant::now();
                        sent.fetch_add(share.spend(256 << 10).await, Relaxed);
                        let mut longest = longest.lock();
                        *longest = asked.elapsed().max(*longest);
                    }
                });
            }
            sent
        };
        let senders: Vec<_> = (0..50).map(start).collect();

        // The first to come found the line empty, and got a whole quantum.
        sleep(Duration::from_secs(1)).await;
        assert!(std::mem::take(&mut *longest_silence.lock()) < Duration::from_secs(1));
        senders.iter().for_each(|sent| sent.store(0, Relaxed));
        sleep(Duration::from_secs(20)).await;

        let longest = *longest_silence.lock();
        assert!(longest < Duration::from_millis(450), "{longest:?}");
        let sent: Vec<_> = senders.iter().map(|sent| sent.load(Relaxed)).collect();
        let total = sent.iter().sum::<u64>();
        assert_near(&total.into(), 20 * (10 << 10));
        let fair = total / 50;
        assert!(
            sent.iter().all(|sent| sent.abs_diff(fair) < fair / 50),
            "{sent:?}"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded::cases(48))]

        #[test]
        fn any_senders_fill_the_rate_never_burst_past_it_and_starve_no_one(
            rate in prop_oneof![100..20_000u64, 20_000..2_000_000_000u64],
            shapes in prop::collection::vec((1..5usize, 1..400u64), 1..5),
        ) {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            runtime.enable_time().start_paused(true).build()?.block_on(async {
                let throttle = Throttle::new(Rate::new(rate));
                // From a hundredth of a quantum to four.
                let piece = |percent: u64| (quantum(rate) * percent).div_ceil(100);
                let start = |&(connections, percent)| sender(&throttle, connections, piece(percent));
                let senders: Vec<_> = shapes.iter().map(start).collect();
                let sent = || senders.iter().map(|sent| sent.load(Relaxed));
                let turns = quantum(rate) * (senders.len() as u64 + 1);
                for tenths in 1..=20 {
                    sleep(Duration::from_millis(100)).await;
                    let (total, due) = (sent().sum::<u64>(), rate * tenths / 10);
                    assert!(total.abs_diff(due) <= turns, "{total} of {due}");
                }
                // A share that spends a turn in crumbs rejoins the line late, and can miss a round.
                let in_crumbs = shapes.iter().any(|&(_, percent)| percent < 100);
                let fair = sent().min().unwrap() * if in_crumbs { 2 } else { 1 };
                let most = fair + 2 * quantum(rate);
                assert!(sent().all(|sent| sent <= most), "{:?}", Vec::from_iter(sent()));
            });
        }
    }
}
