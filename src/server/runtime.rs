//! The runtimes that serve: one for probes and whatever else is short, and lower ones for downloads.

use std::{io, mem::ManuallyDrop, panic::catch_unwind, sync::LazyLock, thread};

use tokio::runtime::{Builder, Handle, Runtime};

use crate::priority::Level;

/// Tasks run between looks at the sockets. Ours are long, so the default of 61 delays probes.
const EVENT_INTERVAL: u32 = 8;

/// The one that accepts connections. It ends only with the process: a connection that has moved on
/// still uses its timers, and a read that is stuck on the disk must not hold up the exit.
pub fn runtime() -> io::Result<ManuallyDrop<Runtime>> {
    builder().build().map(ManuallyDrop::new)
}

/// The one whose threads have a lowered `level`. It starts with its first download.
pub(super) fn lowered_to(level: Level) -> Option<&'static Handle> {
    static LOW: LazyLock<Option<Handle>> = LazyLock::new(|| start_or_warn(Level::Low));
    static IDLE: LazyLock<Option<Handle>> = LazyLock::new(|| start_or_warn(Level::Idle));
    match level {
        Level::Normal => None,
        Level::Low => LOW.as_ref(),
        Level::Idle => IDLE.as_ref(),
    }
}

fn start_or_warn(level: Level) -> Option<Handle> {
    let warn = |error: &io::Error| tracing::warn!(%error, "cannot lower the priority of downloads");
    // Tokio panics if it cannot start a thread, and that must not fail every later download.
    catch_unwind(|| start(level)).ok()?.inspect_err(warn).ok()
}

/// A thread inherits its priority, so this must be called on a normal one.
fn start(level: Level) -> io::Result<Handle> {
    let runtime = builder().on_thread_start(move || level.enter()).build()?;
    let handle = runtime.handle().clone();
    // With one core it runs only while a thread drives it.
    thread::Builder::new().spawn(move || {
        level.enter();
        runtime.block_on(std::future::pending::<()>());
    })?;
    Ok(handle)
}

fn builder() -> Builder {
    // With one core, as under a container's CPU limit, there is no other worker to share with.
    let mut builder = match thread::available_parallelism().map(usize::from) {
        Ok(1) => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    builder.event_interval(EVENT_INTERVAL).enable_all();
    builder
}
