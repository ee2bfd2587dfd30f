//! A progress bar on a terminal, and plain lines elsewhere.

use std::{
    sync::{atomic::Ordering::Relaxed, mpsc},
    thread,
    time::Duration,
};

use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressStyle};

use super::output;
use crate::fetch::Progress;

const BAR: &str = "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left";
const TICK: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Display(ProgressBar);

impl Display {
    pub fn new() -> Self {
        Self(ProgressBar::no_length().with_style(blank()))
    }

    /// Lets `print` write a line without the bar getting in its way.
    pub fn above(&self, print: impl FnOnce()) {
        self.0.suspend(print);
    }

    /// Shows `progress` while `work` runs.
    pub fn during<T>(&self, progress: &Progress, work: impl FnOnce() -> T) -> T {
        progress.total.store(0, Relaxed);
        progress.done.store(0, Relaxed);
        let (working, finished) = mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || self.follow(progress, &finished));
            let _until_it_returns = working;
            work()
        })
    }

    fn follow(&self, progress: &Progress, finished: &mpsc::Receiver<()>) {
        let bar = &self.0;
        bar.reset();
        // Lines come soon at first, and then rarely enough for a log.
        let mut next_line = Duration::from_secs(1);
        while finished.recv_timeout(TICK) == Err(mpsc::RecvTimeoutError::Timeout) {
            let (done, total) = (progress.done.load(Relaxed), progress.total.load(Relaxed));
            if total == 0 {
                continue;
            }
            bar.set_style(ProgressStyle::with_template(BAR).expect("the template is valid"));
            bar.update(|state| {
                state.set_len(total);
                state.set_pos(done);
            });
            if bar.is_hidden() && bar.elapsed() >= next_line {
                next_line += next_line.min(Duration::from_secs(10));
                let rate = HumanBytes(bar.per_sec() as u64);
                let (done, total, left) = (
                    HumanBytes(done),
                    HumanBytes(total),
                    HumanDuration(bar.eta()),
                );
                output::complain(format_args!("{done} of {total}, {rate}/s, {left} left"));
            }
        }
        bar.set_style(blank());
        bar.finish_and_clear();
    }
}

/// Until there is something to copy, there is nothing to show.
fn blank() -> ProgressStyle {
    ProgressStyle::with_template("").expect("the template is valid")
}
