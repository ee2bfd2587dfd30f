//! The bounded queue in front of the threads that may block.
//!
//! Tokio's own pool would start hundreds of threads on a slow disk, and queue without limit. Here
//! new work is refused, while responses that have begun wait their turn.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use tokio::sync::Semaphore;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum QueueError {
    #[error("the disk queue is full; try again shortly")]
    Full,
    #[error("the gateway is stopping; try another, or again shortly")]
    Stopped,
}

#[derive(Debug)]
pub struct DiskQueue {
    threads: Arc<Semaphore>,
    depth: AtomicUsize,
    capacity: usize,
    stopped: AtomicBool,
}

impl DiskQueue {
    pub fn new(threads: usize, capacity: usize) -> Self {
        Self {
            threads: Arc::new(Semaphore::new(threads)),
            depth: AtomicUsize::new(0),
            capacity,
            stopped: AtomicBool::new(false),
        }
    }

    /// Runs new work, unless the queue is full or stopped.
    pub async fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, QueueError> {
        if self.is_stopped() {
            Err(QueueError::Stopped)
        } else if self.is_full() {
            Err(QueueError::Full)
        } else {
            Ok(self.wait_turn(work).await)
        }
    }

    /// Runs work for a response that has begun, and so can no longer be refused. A body has a few
    /// such jobs at most, so connections bound these.
    pub async fn wait_turn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let _counted = DepthGuard::take(&self.depth);
        let thread = self.threads.clone().acquire_owned().await;
        let job = tokio::task::spawn_blocking(move || {
            let _held_even_if_the_caller_leaves = thread;
            work()
        });
        match job.await.map_err(|error| error.try_into_panic()) {
            Ok(done) => done,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            Err(Err(_runtime_is_shutting_down)) => std::future::pending().await,
        }
    }

    /// Jobs waiting or running.
    pub fn depth(&self) -> usize {
        self.depth.load(Relaxed)
    }

    pub fn is_full(&self) -> bool {
        self.depth() >= self.capacity
    }

    /// Refuses new work from now on.
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }
}

/// Counts as one job until dropped, so a caller that leaves is uncounted too.
struct DepthGuard<'a>(&'a AtomicUsize);

impl<'a> DepthGuard<'a> {
    fn take(depth: &'a AtomicUsize) -> Self {
        depth.fetch_add(1, Relaxed);
        Self(depth)
    }
}

impl Drop for DepthGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::{pin::pin, sync::mpsc};

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_full_queue_refuses_new_work_but_keeps_begun_bodies_waiting() {
        let queue = DiskQueue::new(1, 1);
        let (finish_seek, seek) = mpsc::channel();
        let mut stuck = pin!(queue.submit(move || seek.recv().unwrap()));
        assert_eq!(stuck.as_mut().now_or_never(), None);

        assert_eq!(queue.submit(|| 2).await, Err(QueueError::Full));
        let mut body = pin!(queue.wait_turn(|| 3));
        assert_eq!(body.as_mut().now_or_never(), None);

        finish_seek.send(1).unwrap();
        assert_eq!((stuck.await, body.await), (Ok(1), 3));
        assert_eq!(queue.submit(|| 4).await, Ok(4));
    }

    #[tokio::test]
    async fn a_stopped_queue_refuses_new_work_but_serves_begun_bodies() {
        let queue = DiskQueue::new(1, 8);
        queue.stop();
        assert_eq!(queue.submit(|| 1).await, Err(QueueError::Stopped));
        assert_eq!(queue.wait_turn(|| 2).await, 2);
    }
}
