//! The signals that ask a process to stop.

use std::{io, time::Duration};

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{output, progress::Bar};
use crate::fetch::Context;

/// The context of a copy, whose notices stand above `bar`. The first signal lets its threads put
/// their work in order. The second does not wait for them.
pub fn interruptible(timeout: Duration, bar: &Bar) -> io::Result<Context> {
    let bar = bar.clone();
    let context = Context::new(timeout, move |text| bar.above(|| output::complain(text)))?;
    let _in_runtime = context.runtime.enter();
    let (mut signals, stopped) = (Signals::new(Hangup::Stops)?, context.clone());
    context.runtime.spawn(async move {
        signals.next().await;
        stopped.interrupt();
        signals.next().await;
        super::exit::exit(std::process::ExitCode::FAILURE);
    });
    Ok(context.clone())
}

/// What SIGHUP means to a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hangup {
    /// Its terminal has closed, so it stops as for SIGTERM.
    Stops,
    /// A daemon is asked to reload. A gateway does that by itself, and only has to survive.
    IsLogged,
}

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Option<Signal>,
    on_hangup: Hangup,
}

impl Signals {
    pub fn new(on_hangup: Hangup) -> io::Result<Self> {
        // A handler would undo `nohup`.
        let hangup = if is_hangup_ignored() {
            None
        } else {
            Some(signal(SignalKind::hangup())?)
        };
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup,
            on_hangup,
        })
    }

    /// Waits for the next request to stop.
    pub async fn next(&mut self) {
        loop {
            let hangup = async { self.hangup.as_mut()?.recv().await };
            tokio::select! {
                _ = self.terminate.recv() => break,
                _ = self.interrupt.recv() => break,
                Some(()) = hangup => match self.on_hangup {
                    Hangup::Stops => break,
                    Hangup::IsLogged => {
                        tracing::info!("ignoring SIGHUP; credentials are reloaded as they change");
                    }
                },
            }
        }
        // A closing terminal sends SIGHUP twice, from the shell and from the kernel, and systemd
        // may send it after SIGTERM. Neither is an operator's second, impatient signal. Tokio's
        // handler stays installed.
        self.hangup = None;
    }
}

#[allow(unsafe_code, reason = "rustix has no stable sigaction(2)")]
fn is_hangup_ignored() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with a null new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current);
        current.sa_sigaction == libc::SIG_IGN
    }
}
