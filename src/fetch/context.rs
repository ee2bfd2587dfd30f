//! What every part of a run needs: a way to wait, to be stopped, and to tell the user something.

use std::{fmt::Display, io, sync::Arc, time::Duration};

use tokio::runtime::{Builder, Handle};
use tokio_util::sync::CancellationToken;

use super::error::TransferError;

type Notify = dyn Fn(&dyn Display) + Send + Sync;

/// Clones are the same run.
#[derive(Clone)]
pub struct Context {
    /// How long the run may go without progress.
    pub timeout: Duration,
    pub runtime: Handle,
    stop: CancellationToken,
    notice: Arc<Notify>,
}

impl Context {
    /// Starts the run's one runtime. Its thread only watches sockets and timers, and renews
    /// leases: a response is read by the thread that asked for it.
    pub fn new(
        timeout: Duration,
        notice: impl Fn(&dyn Display) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        let handle = runtime.handle().clone();
        // Shutting it down would wait for any name lookup that hangs.
        std::mem::forget(runtime);
        Ok(Self {
            timeout,
            runtime: handle,
            stop: CancellationToken::new(),
            notice: Arc::new(notice),
        })
    }

    /// Another run on the same runtime, which can be interrupted by itself.
    pub fn separate(&self) -> Self {
        let stop = self.stop.child_token();
        Self {
            stop,
            ..self.clone()
        }
    }

    pub fn notice(&self, text: impl Display) {
        (self.notice)(&text);
    }

    /// Makes every thread give up what it is doing.
    pub fn interrupt(&self) {
        self.stop.cancel();
    }

    pub fn check_not_interrupted(&self) -> Result<(), TransferError> {
        if self.stop.is_cancelled() {
            return Err(TransferError::Interrupted);
        }
        Ok(())
    }

    /// Runs `work` on this thread, unless the run is interrupted.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> Result<T, TransferError> {
        let done = self.runtime.block_on(self.stop.run_until_cancelled(work));
        done.ok_or(TransferError::Interrupted)
    }

    pub fn sleep(&self, time: Duration) -> Result<(), TransferError> {
        self.block_on(async { tokio::time::sleep(time).await })
    }
}
