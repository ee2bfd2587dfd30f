//! Letting the node beside us have the CPU and the disk first.
//!
//! Only threads that move bytes are lowered. Probes and signals are served by others, which
//! a busy node cannot starve.
//!
//! Beside a node that leaves no core idle, such a thread waits seconds for each turn, and the copy
//! would time out. It then goes on at a low priority instead. Without a privilege a thread cannot
//! rise again, so its work moves to a new one.

use std::{
    cell::Cell,
    fs,
    sync::{
        LazyLock,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::process::{getpriority_process, setpriority_process};

/// A thread is starved if it has waited this long for a core, and this many times as long as it has
/// run. Our own threads make one another wait a few times as long; a busy loop, over 300 times.
const STARVED_AFTER: Duration = Duration::from_millis(250);
const STARVED_RATIO: u32 = 50;
/// Each try at going back to idle may cost a long wait, so they are this far apart.
const LOW_FOR: Duration = Duration::from_secs(60);
/// Such a thread gets about a tenth of a core that a normal one wants too.
const LOW_NICE: i32 = 10;

static YIELDS: AtomicBool = AtomicBool::new(false);
static START: LazyLock<Instant> = LazyLock::new(Instant::now);
/// In seconds from [`START`].
static LOW_UNTIL: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static LEVEL: Cell<Level> = const { Cell::new(Level::Normal) };
    static LAST_LOOK: Cell<Usage> = Cell::new(Usage::at_start());
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Priority {
    Idle,
    Normal,
}

#[derive(clap::Args)]
pub struct PriorityFlag {
    /// Whether copying takes only the CPU and disk that other work leaves, or a fair share
    #[arg(
        long,
        env = "SNAPGATE_PRIORITY",
        default_value = "idle",
        ignore_case = true
    )]
    priority: Priority,
}

impl PriorityFlag {
    /// To this whole process. Without it, as in a library or a restore, copying is normal.
    pub fn apply(&self) {
        YIELDS.store(self.priority == Priority::Idle, Relaxed);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Normal,
    Low,
    Idle,
}

impl Level {
    pub fn of_this_thread() -> Self {
        LEVEL.get()
    }

    /// The one that copying should have now. A thread that copies asks between its tasks, and so
    /// finds out if it is starved.
    pub fn wanted() -> Self {
        if !YIELDS.load(Relaxed) {
            return Self::Normal;
        }
        if LEVEL.get() == Self::Idle && is_starved() {
            LOW_UNTIL.store((START.elapsed() + LOW_FOR).as_secs(), Relaxed);
        }
        if START.elapsed().as_secs() < LOW_UNTIL.load(Relaxed) {
            return Self::Low;
        }
        Self::Idle
    }

    /// Lowers the calling thread to it, and never raises one. Where a sandbox forbids that,
    /// the copy is just less polite.
    #[allow(
        unsafe_code,
        reason = "rustix lacks these calls, and musl's sched_setscheduler always fails"
    )]
    pub fn enter(self) {
        const IOPRIO_WHO_PROCESS: libc::c_int = 1;
        /// The lowest level of the best-effort class. In the idle class a read can wait ten seconds for
        /// a busy disk, and a write can hold up the journal commit that the node's fsync waits for.
        const LAST_OF_BEST_EFFORT: libc::c_long = 2 << 13 | 7;
        let sched_param: libc::c_int = 0;
        LEVEL.set(self);
        LAST_LOOK.set(Usage::at_start());
        match self {
            Self::Normal => return,
            Self::Low => {
                let nice = getpriority_process(None).unwrap_or(0).max(LOW_NICE);
                let _ = setpriority_process(None, nice);
            }
            // SAFETY: the kernel reads its `struct sched_param`, one int, which outlives the call.
            Self::Idle => unsafe {
                libc::syscall(
                    libc::SYS_sched_setscheduler,
                    0,
                    libc::SCHED_IDLE,
                    &raw const sched_param,
                );
            },
        }
        // SAFETY: neither takes a pointer.
        unsafe {
            // A higher number is a lower priority.
            if libc::syscall(libc::SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0) < LAST_OF_BEST_EFFORT {
                libc::syscall(
                    libc::SYS_ioprio_set,
                    IOPRIO_WHO_PROCESS,
                    0,
                    LAST_OF_BEST_EFFORT,
                );
            }
        }
    }
}

/// How long a thread had run, and waited for a core, at some moment.
#[derive(Clone, Copy)]
struct Usage {
    at: Instant,
    ran: Duration,
    waited: Duration,
}

impl Usage {
    fn at_start() -> Self {
        let (at, ran, waited) = (Instant::now(), Duration::ZERO, Duration::ZERO);
        Self { at, ran, waited }
    }

    fn now() -> Option<Self> {
        let text = fs::read_to_string("/proc/thread-self/schedstat").ok()?;
        let mut times = text
            .split(' ')
            .map(|it| it.parse().map(Duration::from_nanos));
        let (ran, waited) = (times.next()?.ok()?, times.next()?.ok()?);
        let at = Instant::now();
        Some(Self { at, ran, waited })
    }
}

/// A kernel that keeps no such count starves nobody, as far as we know.
fn is_starved() -> bool {
    let before = LAST_LOOK.get();
    if before.at.elapsed() < STARVED_AFTER {
        return false;
    }
    let now = Usage::now().unwrap_or_else(Usage::at_start);
    LAST_LOOK.set(now);
    let (ran, waited) = (
        now.ran.saturating_sub(before.ran),
        now.waited.saturating_sub(before.waited),
    );
    waited >= STARVED_AFTER.max(ran * STARVED_RATIO)
}

/// Runs `count` workers at the priority of copying. `hire` makes one for a number; it does a step of
/// the work for each call, and returns false when none is left. The first failure ends them all, once
/// the steps under way are over.
pub fn run_workers<W, E>(count: usize, hire: impl Fn(usize) -> W + Sync) -> Result<(), E>
where
    W: FnMut() -> Result<bool, E>,
    E: Send,
{
    /// Asks for a thread. The channel ends when no thread has one of these.
    struct Vacancy(usize, mpsc::Sender<Vacancy>);
    let failure = Mutex::new(None);
    let run = |Vacancy(number, vacancies)| {
        let level = Level::wanted();
        level.enter();
        let mut step = hire(number);
        while failure.lock().is_none() {
            match step() {
                Ok(true) if level == Level::wanted() => continue,
                Ok(true) => drop(vacancies.send(Vacancy(number, vacancies.clone()))),
                Ok(false) => {}
                Err(error) => drop(failure.lock().get_or_insert(error)),
            }
            break;
        }
    };
    let (vacancies, later) = mpsc::channel();
    let first: Vec<_> = (0..count)
        .map(|it| Vacancy(it, vacancies.clone()))
        .collect();
    drop(vacancies);
    thread::scope(|scope| {
        for vacancy in first.into_iter().chain(later) {
            scope.spawn(move || run(vacancy));
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// Does all of a worker's steps on this thread, for work that is too short to be worth another.
pub fn run_here<E>(mut step: impl FnMut() -> Result<bool, E>) -> Result<(), E> {
    while step()? {}
    Ok(())
}
