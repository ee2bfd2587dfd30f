//! The threads that move a fetch's bytes.

use parking_lot::{Condvar, Mutex};

use crate::{
    disk::open_files,
    fetch::{context::Context, error::TransferError},
    priority,
};

/// A socket to the source and one to a mirror, each with an idle twin, and up to four files: the
/// one that is written, and those that are reused.
const DESCRIPTORS_PER_WORKER: u64 = 8;
/// For listings, lease renewals, and the locks and directories of the stores under way.
const SPARE_DESCRIPTORS: u64 = 128;

/// Keeps the threads that move blocks to `--connections`, over all stores.
pub struct Workers {
    pub context: Context,
    pub(super) most: usize,
    busy: Mutex<usize>,
    freed: Condvar,
}

impl Workers {
    /// Takes fewer than `wanted` if the process may not open enough files for them.
    pub fn new(context: &Context, wanted: u16) -> Self {
        let limit = open_files::raise_limit();
        let fitting = (limit.saturating_sub(SPARE_DESCRIPTORS) / DESCRIPTORS_PER_WORKER).max(1);
        if fitting < u64::from(wanted) {
            context.notice(format_args!(
                "using {fitting} of {wanted} connections, since only {limit} files may be open; \
                 raise the hard limit (ulimit -Hn) for more"
            ));
        }
        Self {
            context: context.clone(),
            most: fitting.min(wanted.into()) as usize,
            busy: Mutex::new(0),
            freed: Condvar::new(),
        }
    }

    /// Does `work` on each of `items`. The first failure ends it, once the work under way is over.
    pub(super) fn each<T>(
        &self,
        items: impl Iterator<Item = T> + Send,
        work: impl Fn(T) -> Result<(), TransferError> + Sync,
    ) -> Result<(), TransferError> {
        let threads = items.size_hint().1.unwrap_or(usize::MAX).min(self.most);
        let left = Mutex::new(items);
        let step = || {
            let Some(item) = left.lock().next() else {
                return Ok(false);
            };
            self.in_turn(|| work(item)).map(|()| true)
        };
        priority::run_workers(threads, |_| step)
    }

    /// Does `work` as one of the `--connections`.
    pub fn in_turn(
        &self,
        work: impl FnOnce() -> Result<(), TransferError>,
    ) -> Result<(), TransferError> {
        let mut busy = self.busy.lock();
        self.freed.wait_while(&mut busy, |busy| *busy >= self.most);
        *busy += 1;
        drop(busy);
        let outcome = self.context.check_not_interrupted().and_then(|()| work());
        *self.busy.lock() -= 1;
        self.freed.notify_one();
        outcome
    }
}
