//! Finding the source's bytes in the basis's files.
//!
//! The source gives the rolling sum of an *anchor* at every *pitch* bytes of its changed files. An old
//! file is cut into *windows* of the same length, so each window of unchanged bytes holds one anchor.
//! A few windows of each stretch are searched, and the others only near one that had an anchor.
//! Even there a search is rare: the anchor is nearly always where the last one's shift predicts.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    ops::Range,
    sync::atomic::{AtomicI64, Ordering::Relaxed},
};

use parking_lot::Mutex;

use super::{
    attempt::Attempt,
    basis::Basis,
    place::{Anchors, Place},
    strays::breaks,
};
use crate::{
    digest::{Block, BlockSize, SUM_WINDOW, Sum, SumTable, sum_at},
    disk::sparse,
    fetch::error::TransferError,
    format::FileName,
};

/// The windows that one thread takes at a time. Four of them are searched unprompted.
const STRETCH: usize = 256;
/// The others are visited in ever finer passes, each within this many of its strides of a find.
const STRIDES: [usize; 3] = [16, 4, 1];
const NEAR: usize = 8;
/// Data that repeats itself could have an anchor at every byte.
const MAX_RIVALS: usize = 256;
/// Searching is a few times slower than copying on a fast link, so only one part in this many of the
/// changed bytes may be searched in vain.
const SEARCHED_IN_VAIN: u64 = 32;
/// What a search that finds something earns for further ones. Every copy starts with two of these.
const REWARD: i64 = 1 << 20;

/// The bytes that may yet be searched in vain.
pub struct Budget(AtomicI64);

impl Budget {
    pub fn for_changed(bytes: u64) -> Self {
        Self(AtomicI64::new(
            2 * REWARD + (bytes / SEARCHED_IN_VAIN) as i64,
        ))
    }

    pub fn allows(&self) -> bool {
        self.0.load(Relaxed) > 0
    }

    pub fn count(&self, searched: u64, has_found: bool) {
        let change = if has_found {
            REWARD
        } else {
            -(searched as i64)
        };
        self.0.fetch_add(change, Relaxed);
    }
}

/// A file of the basis that is to be searched.
pub struct OldFile<'a> {
    pub name: &'a FileName,
    pub size: u64,
    /// The source's file that has taken its place.
    pub successor: Option<usize>,
}

#[derive(Default)]
pub struct Found<'a> {
    pub anchors: Anchors<'a>,
    /// The windows in which [strays](super::strays) may lie.
    pub at_breaks: Vec<(&'a FileName, Range<u64>)>,
}

pub struct Search<'s, 'a> {
    attempt: Attempt<'s>,
    pitch: u64,
    budget: &'s Budget,
    /// By the position of the source's file.
    anchors: HashMap<usize, Vec<Anchor<'a>>>,
    /// Gives the position of an anchor's file, and its number there.
    table: SumTable<(usize, usize)>,
}

struct Anchor<'a> {
    sum: Sum,
    /// Where it was found nearest to a prediction, and how far from that.
    best: Mutex<Option<(u64, Place<'a>)>>,
}

/// The position of the source's file that a window has bytes of, and where they lie.
type Find<'a> = (usize, Place<'a>);

impl<'s, 'a> Search<'s, 'a> {
    /// Asks for the anchors of the `changed` files.
    pub fn new(
        attempt: Attempt<'s>,
        changed: &[usize],
        pitch: u64,
        budget: &'s Budget,
    ) -> Result<Self, TransferError> {
        let anchors = ask_for_anchors(attempt, changed, pitch)?;
        let sums = anchors.iter().flat_map(|(&position, anchors)| {
            let numbered = anchors.iter().enumerate();
            numbered.map(move |(number, anchor)| (anchor.sum, (position, number)))
        });
        Ok(Self {
            table: SumTable::new(sums),
            attempt,
            pitch,
            budget,
            anchors,
        })
    }

    pub fn run(self, basis: &Basis<'_>, files: &[OldFile<'a>]) -> Result<Found<'a>, TransferError> {
        if self.anchors.is_empty() {
            return Ok(Found::default());
        }
        let at_breaks = Mutex::new(Vec::new());
        let length = STRETCH as u64 * self.pitch;
        let stretches = files.iter().flat_map(|old| {
            let starts = (0..old.size).step_by(length as usize);
            starts.map(move |start| (old, start..old.size.min(start + length)))
        });
        self.attempt.workers.each(stretches, |(old, stretch)| {
            if let Some((file, _)) = basis.open_file(old.name) {
                let windows = self.search_stretch(old, &file, stretch);
                at_breaks.lock().extend(windows.map(|it| (old.name, it)));
            }
            Ok(())
        })?;
        let places = |all: Vec<Anchor<'a>>| {
            all.into_iter()
                .map(|it| Some(it.best.into_inner()?.1))
                .collect()
        };
        let anchors = self.anchors.into_iter().map(|(at, all)| (at, places(all)));
        Ok(Found {
            anchors: anchors.collect(),
            at_breaks: at_breaks.into_inner(),
        })
    }

    /// Returns the windows on either side of its breaks.
    fn search_stretch(
        &self,
        old: &OldFile<'a>,
        file: &File,
        stretch: Range<u64>,
    ) -> impl Iterator<Item = Range<u64>> + use<> {
        let (pitch, budget) = (self.pitch, self.budget);
        let count = (stretch.end - stretch.start).div_ceil(pitch) as usize;
        let (mut finds, mut visited) = (vec![None; count], vec![false; count]);
        let window = move |at: usize| {
            let start = stretch.start + at as u64 * pitch;
            start..start + pitch
        };
        let mut visit = |finds: &mut [Option<Find<'a>>], at: usize, is_unprompted: bool| {
            let window = window(at);
            if visited[at] || !sparse::reports_data(file, window.clone()) {
                return;
            }
            let before = finds[..at].iter().rev().find_map(|it| *it);
            let after = finds[at..].iter().find_map(|it| *it);
            let predictions =
                Vec::from_iter(before.into_iter().chain(after).chain(self.usual(old)));
            let is_confirmed = |&find: &Find<'a>| self.confirm(file, window.start, find);
            let mut confirmed = predictions.iter().copied().filter(is_confirmed);
            finds[at] = confirmed.next();
            if is_unprompted {
                // After an insertion a window can hold two, and a small file has few others.
                confirmed.for_each(drop);
            }
            if finds[at].is_none() && is_unprompted && !budget.allows() {
                return;
            }
            visited[at] = true;
            if finds[at].is_none() {
                finds[at] = self.search_window(old.name, file, window, &predictions);
                if is_unprompted {
                    budget.count(pitch, finds[at].is_some());
                }
            }
        };
        for at in [0, count / 3, 2 * count / 3, count - 1] {
            visit(&mut finds, at, true);
        }
        for stride in STRIDES {
            for at in (0..count).step_by(stride) {
                let near = at.saturating_sub(NEAR * stride)..count.min(at + NEAR * stride + 1);
                if finds[near].iter().any(Option::is_some) {
                    visit(&mut finds, at, false);
                }
            }
        }
        let breaks = breaks(&finds, |one, next| one.0 == next.0 && one.1.is_near(next.1));
        let beside: BTreeSet<_> = breaks.flat_map(|at| [at, at + 1]).collect();
        beside.into_iter().map(window)
    }

    fn usual(&self, old: &OldFile<'a>) -> impl Iterator<Item = Find<'a>> {
        old.successor.into_iter().flat_map(|position| {
            let size = self.attempt.remote.files[position].size;
            Place::usual(old.name, old.size, size).map(|place| (position, place))
        })
    }

    /// Whether the window at `start` has the anchor that it would have if `find` held there too.
    fn confirm(&self, file: &File, start: u64, (position, place): Find<'a>) -> bool {
        let pitch = self.pitch;
        let confirmed = || {
            let last = (start + pitch - 1).checked_add_signed(-place.shift)?;
            let number = last / pitch;
            let anchor = self.anchors.get(&position)?.get(number as usize)?;
            (sum_at(file, place.of(number * pitch)?)? == anchor.sum).then_some(anchor)
        };
        confirmed().map(|anchor| anchor.note(place, 0)).is_some()
    }

    /// Data that repeats itself has other anchors than its own. So of those in the window, it takes
    /// the one that is nearest to any of the `predictions`.
    fn search_window(
        &self,
        name: &'a FileName,
        file: &File,
        window: Range<u64>,
        predictions: &[Find<'a>],
    ) -> Option<Find<'a>> {
        let mut best = None;
        for (offset, (position, number)) in self.table.find_each(file, window).take(MAX_RIVALS) {
            let place = Place::new(name, offset, number as u64 * self.pitch);
            let same_file = predictions.iter().filter(|it| it.0 == position);
            let distances = same_file.map(|it| it.1.shift.abs_diff(place.shift));
            let found = (distances.min().unwrap_or(u64::MAX), position, number, place);
            best = Some(best.map_or(found, |best| found.min(best)));
            if found.0 < BlockSize::Slice.bytes() || predictions.is_empty() {
                break;
            }
        }
        let (distance, position, number, place) = best?;
        self.anchors[&position][number].note(place, distance);
        Some((position, place))
    }
}

impl<'a> Anchor<'a> {
    fn note(&self, place: Place<'a>, distance: u64) {
        let mut best = self.best.lock();
        if best.is_none_or(|(least, _)| distance < least) {
            *best = Some((distance, place));
        }
    }
}

/// For those of the `changed` files that have room for two. A source that has no sums gives none.
fn ask_for_anchors<'a>(
    attempt: Attempt<'_>,
    changed: &[usize],
    pitch: u64,
) -> Result<HashMap<usize, Vec<Anchor<'a>>>, TransferError> {
    let mut spans = Vec::new();
    for &position in changed {
        let size = attempt.remote.files[position].size;
        if size >= pitch + SUM_WINDOW {
            let offsets = (0..=size - SUM_WINDOW).step_by(pitch as usize);
            spans.extend(offsets.map(|at| Block::at(position, size, at, BlockSize::Span)));
        }
    }
    let mut anchors = HashMap::<_, Vec<_>>::new();
    for (span, sum) in attempt.sums_in_parallel(&spans)? {
        let best = Mutex::new(None);
        anchors
            .entry(span.file)
            .or_default()
            .push(Anchor { sum, best });
    }
    Ok(anchors)
}
