//! The open connections, and who must leave when there is no room.
//!
//! Answers may take only some of the places, so a probe always finds one. A new connection takes
//! the place of the one that has been silent longest, and a new answer that of a stalled one.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

/// The silence of a connection that has never been answered counts this many times.
const STRANGER: u32 = 100;
/// A download whose client has read nothing for this long gives way to a new one.
pub const STALLED: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Crowd {
    places: Arc<Semaphore>,
    max_answers: usize,
    answers: AtomicUsize,
    guests: Mutex<HashMap<usize, Arc<Guest>>>,
}

/// One connection.
#[derive(Debug)]
pub struct Guest {
    /// Cancelled when it must close at once.
    pub evicted: CancellationToken,
    state: Mutex<State>,
}

#[derive(Debug, Clone, Copy)]
struct State {
    answering: bool,
    answered: bool,
    /// Since when we have been waiting for the client, to send or to read.
    waiting_since: Option<Instant>,
}

/// Holds a connection's place.
pub struct Place {
    crowd: Arc<Crowd>,
    pub guest: Arc<Guest>,
    _permit: OwnedSemaphorePermit,
}

/// Counts as an answer under way until dropped.
pub struct Answering(Arc<Place>);

impl Crowd {
    pub fn new(places: usize) -> Arc<Self> {
        Arc::new(Self {
            places: Arc::new(Semaphore::new(places)),
            max_answers: places - places.div_ceil(8),
            answers: AtomicUsize::new(0),
            guests: Mutex::default(),
        })
    }

    pub async fn admit(self: &Arc<Self>) -> Arc<Place> {
        let permit = loop {
            if let Ok(permit) = self.places.clone().try_acquire_owned() {
                break permit;
            }
            self.evict(|state, silence| match (state.answering, state.answered) {
                (true, _) => None,
                (false, true) => Some(silence),
                (false, false) => Some(silence * STRANGER),
            });
            let freed = self.places.clone().acquire_owned();
            if let Ok(Ok(permit)) = tokio::time::timeout(Duration::from_millis(50), freed).await {
                break permit;
            }
        };
        let state = State {
            answering: false,
            answered: false,
            waiting_since: Some(Instant::now()),
        };
        let guest = Arc::new(Guest {
            evicted: CancellationToken::new(),
            state: Mutex::new(state),
        });
        self.guests
            .lock()
            .insert(Arc::as_ptr(&guest).addr(), guest.clone());
        Arc::new(Place {
            crowd: self.clone(),
            guest,
            _permit: permit,
        })
    }

    /// Whether another answer may begin.
    pub fn has_room(&self) -> bool {
        self.answers.load(Relaxed) < self.max_answers
            || self
                .evict(|state, silence| (state.answering && silence >= STALLED).then_some(silence))
    }

    /// Closes the waiting connection that `blame` scores highest, if it scores any.
    fn evict(&self, blame: impl Fn(State, Duration) -> Option<Duration>) -> bool {
        let (mut guests, now) = (self.guests.lock(), Instant::now());
        let scored = guests.iter().filter_map(|(key, guest)| {
            let state = *guest.state.lock();
            Some((blame(state, now - state.waiting_since?)?, *key))
        });
        let worst = scored.max().and_then(|(_, key)| guests.remove(&key));
        worst.inspect(|guest| guest.evicted.cancel()).is_some()
    }
}

impl Guest {
    /// The socket is full.
    pub fn stalled(&self) {
        self.state.lock().waiting_since = Some(Instant::now());
    }

    /// The socket has taken bytes again.
    pub fn resumed(&self) {
        let mut state = self.state.lock();
        state.waiting_since = (!state.answering).then(Instant::now);
    }
}

impl Place {
    pub fn has_room(&self) -> bool {
        self.crowd.has_room()
    }

    /// `welcome` says whether the client is one that we serve.
    pub fn begin_answer(self: Arc<Self>, welcome: bool) -> Answering {
        self.crowd.answers.fetch_add(1, Relaxed);
        let mut state = self.guest.state.lock();
        *state = State {
            answering: true,
            answered: state.answered || welcome,
            waiting_since: None,
        };
        drop(state);
        Answering(self)
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.crowd.answers.fetch_sub(1, Relaxed);
        let mut state = self.0.guest.state.lock();
        (state.answering, state.waiting_since) = (false, Some(Instant::now()));
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.crowd
            .guests
            .lock()
            .remove(&Arc::as_ptr(&self.guest).addr());
    }
}
