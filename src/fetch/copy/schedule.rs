//! Sharing a snapshot's spans out among threads.
//!
//! Each thread works through a stretch of its own, so that threads rarely write to one file at
//! once and the source's disk reads in order. One that runs out takes half of the longest stretch.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::workers::Workers;
use crate::{
    digest::{Block, BlockSize},
    fetch::error::TransferError,
    priority,
};

/// A task grows until it takes about this long, which makes a round trip a small part of it.
const TASK_TIME: Duration = Duration::from_millis(400);
/// Less is not worth a request, and more would leave threads idle at the end.
const TASK_BYTES: Range<u64> = 1 << 20..64 << 20;
/// As many small files as one request can name.
const TASK_BLOCKS: usize = 512;
/// One quick task may have been luck.
const MAX_GROWTH: f64 = 16.0;

/// Ranges of files, laid end to end. Positions are in bytes, and a span goes with its first byte.
pub struct Schedule {
    files: Vec<FileRange>,
    length: u64,
}

/// A range of one file.
struct FileRange {
    /// Its position in the whole.
    start: u64,
    file: usize,
    file_size: u64,
    range: Range<u64>,
}

impl FileRange {
    /// The spans that start at or after the position `from`, each with its own.
    fn spans(&self, from: u64) -> impl Iterator<Item = (u64, Block)> {
        let skipped = from
            .saturating_sub(self.start)
            .next_multiple_of(BlockSize::Span.bytes());
        let rest = self.range.start + skipped..self.range.end;
        let spans = Block::covering(self.file, self.file_size, rest, BlockSize::Span);
        spans.map(|span| (self.start + span.offset() - self.range.start, span))
    }
}

impl Schedule {
    /// Takes `(file, size, range)`. Ranges start at a span.
    pub fn new(ranges: impl Iterator<Item = (usize, u64, Range<u64>)>) -> Self {
        let mut length = 0;
        let files = ranges
            .filter(|(.., range)| !range.is_empty())
            .map(|(file, size, range)| {
                let start = length;
                // A tiny file is still about a slice's worth of work.
                length += (range.end - range.start).max(BlockSize::Slice.bytes());
                FileRange {
                    start,
                    file,
                    file_size: size,
                    range,
                }
            });
        Self {
            files: files.collect(),
            length,
        }
    }

    /// The spans whose first byte is in `stretch`, with that byte's position.
    fn spans(&self, stretch: Range<u64>) -> impl Iterator<Item = (u64, Block)> {
        let first = self
            .files
            .partition_point(|file| file.start <= stretch.start)
            .saturating_sub(1);
        let files = self.files[first..].iter();
        let spans = files.flat_map(move |file| file.spans(stretch.start));
        spans.take_while(move |(at, _)| *at < stretch.end)
    }

    /// The next task of about `bytes` for the thread numbered `own`.
    fn take(&self, stretches: &mut [Range<u64>], own: usize, bytes: u64) -> Option<Vec<Block>> {
        let left = |stretch: &Range<u64>| stretch.end - stretch.start;
        if stretches[own].is_empty() {
            let longest = stretches.iter_mut().max_by_key(|stretch| left(stretch))?;
            let half = (left(longest) / 2).max(left(longest).min(TASK_BYTES.start));
            let taken = longest.end - half..longest.end;
            longest.end = taken.start;
            stretches[own] = taken;
        }
        let stretch = Some(&mut stretches[own]).filter(|stretch| !stretch.is_empty())?;
        let end = stretch.end.min(stretch.start + bytes);
        let mut spans = self.spans(stretch.start..end);
        let task = spans
            .by_ref()
            .take(TASK_BLOCKS)
            .map(|(_, span)| span)
            .collect();
        stretch.start = spans.next().map_or(end, |(at, _)| at);
        Some(task)
    }

    /// Runs every span through the workers that `hire` makes, one for each thread's number.
    /// The first failure ends the run, once the tasks under way are over.
    pub fn run<W>(
        &self,
        workers: &Workers,
        hire: impl Fn(usize) -> W + Sync,
    ) -> Result<(), TransferError>
    where
        W: FnMut(Vec<Block>) -> Result<(), TransferError>,
    {
        let threads = workers.most as u64;
        let threads = threads.min(self.length.div_ceil(TASK_BYTES.start));
        let edge = |number| self.length * number / threads;
        let stretches = Mutex::new(
            (0..threads)
                .map(|n| edge(n)..edge(n + 1))
                .collect::<Vec<_>>(),
        );
        let steps = |own| {
            let (mut worker, mut bytes, stretches) = (hire(own), 2 * TASK_BYTES.start, &stretches);
            move || {
                let Some(task) = self.take(&mut stretches.lock(), own, bytes) else {
                    return Ok(false);
                };
                let started = Instant::now();
                workers.in_turn(|| worker(task))?;
                let growth = TASK_TIME
                    .div_duration_f64(started.elapsed())
                    .min(MAX_GROWTH);
                bytes = ((bytes as f64 * growth) as u64).clamp(TASK_BYTES.start, TASK_BYTES.end);
                Ok(true)
            }
        };
        if (1..=TASK_BYTES.start).contains(&self.length) {
            return priority::run_here(steps(0));
        }
        priority::run_workers(threads as usize, steps)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::cases(256))]

        #[test]
        fn every_span_is_given_out_exactly_once(
            sizes in prop::collection::vec(prop_oneof![0..40_000u64, 0..9_000_000u64], 0..12),
            turns in prop::collection::vec((0..3usize, 1..3_000_000u64), 1..9),
        ) {
            let files = || sizes.iter().enumerate().map(|(file, &size)| (file, size, 0..size));
            let schedule = Schedule::new(files());
            let mut stretches = [0..schedule.length / 3, schedule.length / 3..schedule.length, 0..0];
            let take = |&(own, bytes): &(usize, u64)| schedule.take(&mut stretches, own, bytes + 9999);
            let mut given: Vec<_> = turns.iter().cycle().map_while(take).flatten().collect();
            given.sort_by_key(|span| (span.file, span.offset()));
            let all = files().flat_map(|(file, size, all)| Block::covering(file, size, all, BlockSize::Span));
            prop_assert_eq!(given, all.collect::<Vec<_>>());
        }
    }
}
