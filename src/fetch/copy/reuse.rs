//! Taking blocks from local files: from the staged file itself, or from the basis where they are
//! guessed to lie.
//!
//! Spans are tried first, and then the slices of those that differ. Slices that still differ, several
//! in a row, may lie between two edits, and are searched for nearby.

use std::{fs::File, ops::Range};

use super::{
    guesses::Guesses,
    place::Place,
    plan::{Output, Plan},
};
use crate::{
    api::BlockRange,
    digest::{Block, BlockSize, HOLE, Hash, LocalReader, SUM_WINDOW, Sum, SumTable},
    disk::sparse,
    fetch::error::TransferError,
    format::FileName,
};

/// One small edit can spoil two slices, so fewer in a row than this are not searched for.
const WORTH_SEARCHING: usize = 3;
/// How far from its guessed place a slice is searched for. A longer shift shows in the next span's.
const NEARBY: u64 = 64 << 10;

/// A block with the source's hash for it.
type Wanted = (Block, Hash);

/// Blocks that no local file could give.
#[derive(Default)]
struct Unmatched {
    /// A local file has other bytes in their place.
    differing: Vec<Wanted>,
    /// No local file has any.
    absent: Vec<Block>,
}

pub struct Reuse<'a> {
    plan: &'a Plan<'a>,
    reader: LocalReader,
    /// The staged file and the basis's file that were used last.
    staged: Option<(usize, File)>,
    old: Option<(&'a FileName, File)>,
    /// Where the last block was found, which is where the next most likely is.
    last_place: Option<Place<'a>>,
}

impl<'a> Reuse<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        Self {
            plan,
            reader: LocalReader::default(),
            staged: None,
            old: None,
            last_place: None,
        }
    }

    /// Gives `output` what local files have of the ordered `spans`. Returns what is still missing.
    pub fn take(
        &mut self,
        spans: Vec<Block>,
        output: &mut Output<'a>,
    ) -> Result<Vec<Block>, TransferError> {
        let (mut divided, whole): (Vec<_>, Vec<_>) =
            spans.into_iter().partition(|&span| self.has_an_edge(span));
        let unmatched = self.compare(&whole, output)?;
        let mut missing = unmatched.absent;
        for (span, _) in unmatched.differing {
            if span.length() > BlockSize::Slice.bytes() {
                divided.push(span);
            } else {
                missing.push(span);
            }
        }
        divided.sort_by_key(order);

        let slices: Vec<_> = divided.iter().flat_map(|span| span.slices()).collect();
        let unmatched = self.compare(&slices, output)?;
        let mut slices = unmatched.absent;
        slices.extend(self.search_nearby(unmatched.differing, output)?);
        slices.sort_by_key(order);
        for span in divided {
            let own = within(span, &slices);
            // A span of which nothing was found is asked for whole, which the gateway prefers.
            if own.len() == span.slices().count() {
                missing.push(span);
            } else {
                missing.extend(own);
            }
        }
        missing.sort_by_key(order);
        Ok(missing)
    }

    /// Whether it is no use to hash the span whole.
    fn has_an_edge(&self, span: Block) -> bool {
        let guesses = self.plan.guesses.as_ref();
        guesses.is_some_and(|it| it.change_within(span)) && !self.plan.targets[&span.file].resumed
    }

    /// Takes the blocks that are staged, or that lie where they are guessed to.
    fn compare(
        &mut self,
        blocks: &[Block],
        output: &mut Output<'a>,
    ) -> Result<Unmatched, TransferError> {
        let (mut present, mut unmatched) = (Vec::new(), Unmatched::default());
        for &block in blocks {
            if self.is_staged(block)? || self.is_in_basis(block) {
                present.push(block);
            } else {
                unmatched.absent.push(block);
            }
        }
        let hashes = self.plan.hashes(&present)?;
        for wanted in present.into_iter().zip(hashes) {
            if !self.take_staged(wanted, output)? && !self.take_guessed(wanted, output)? {
                unmatched.differing.push(wanted);
            }
        }
        Ok(unmatched)
    }

    /// Whether the staged file has anything in the block's place. If so, it is left open.
    fn is_staged(&mut self, block: Block) -> Result<bool, TransferError> {
        let target = &self.plan.targets[&block.file];
        if !target.resumed {
            return Ok(false);
        }
        let file = match self.staged.take() {
            Some((position, file)) if position == block.file => file,
            _ => (self.plan.staging).file(&target.remote.name, target.remote.mode)?,
        };
        let (_, file) = self.staged.insert((block.file, file));
        Ok(sparse::reports_data(file, block.range()))
    }

    /// Whether the basis has anything in a place that is guessed for the block.
    fn is_in_basis(&mut self, block: Block) -> bool {
        self.places(block).into_iter().any(|place| {
            let file = open(&mut self.old, self.plan, place.name);
            file.is_some_and(|file| sparse::reports_data(file, place.around(block.range(), 0)))
        })
    }

    fn places(&self, block: Block) -> Vec<Place<'a>> {
        let Some(guesses) = &self.plan.guesses else {
            return Vec::new();
        };
        let mut places = guesses.places(block, &self.plan.targets[&block.file]);
        places.sort_by_key(|&place| Some(place) != self.last_place);
        places
    }

    fn take_staged(
        &mut self,
        (block, hash): Wanted,
        output: &mut Output<'a>,
    ) -> Result<bool, TransferError> {
        if !self.is_staged(block)? {
            return Ok(false);
        }
        let (_, file) = self.staged.as_ref().expect("it is left open");
        match self.reader.matching(file, block.offset(), block, hash) {
            None => return Ok(false),
            // Zeros that are staged where a hole belongs are punched out.
            Some(_) if hash == HOLE => output.write(block, None, HOLE)?,
            bytes => output.keep(block, bytes, hash),
        }
        self.plan.attempt.retry.verified(block.length());
        Ok(true)
    }

    fn take_guessed(
        &mut self,
        wanted: Wanted,
        output: &mut Output<'a>,
    ) -> Result<bool, TransferError> {
        for place in self.places(wanted.0) {
            if self.take_from(place, wanted, output)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn take_from(
        &mut self,
        place: Place<'a>,
        (block, hash): Wanted,
        output: &mut Output<'a>,
    ) -> Result<bool, TransferError> {
        let Some(offset) = place.of(block.offset()) else {
            return Ok(false);
        };
        let file = open(&mut self.old, self.plan, place.name);
        let Some(bytes) = file.and_then(|file| self.reader.matching(file, offset, block, hash))
        else {
            return Ok(false);
        };
        output.write(block, Some(bytes).filter(|_| hash != HOLE), hash)?;
        self.plan.attempt.retry.verified(block.length());
        self.last_place = Some(place);
        Ok(true)
    }

    /// Takes what it finds of the ordered `slices`, and returns the others.
    fn search_nearby(
        &mut self,
        slices: Vec<Wanted>,
        output: &mut Output<'a>,
    ) -> Result<Vec<Block>, TransferError> {
        let blocks = |slices: &[Wanted]| Vec::from_iter(slices.iter().map(|(block, _)| *block));
        let Some(guesses) = &self.plan.guesses else {
            return Ok(blocks(&slices));
        };
        // A run ends with its span, since the next may have other guesses.
        let span = |slice: Block| slice.offset() / BlockSize::Span.bytes();
        let (long, short): (Vec<_>, Vec<_>) = slices
            .chunk_by(|a, b| BlockRange::joins(&a.0, &b.0) && span(a.0) == span(b.0))
            .partition(|run| run.len() >= WORTH_SEARCHING && guesses.is_worth_a_search(run[0].0));
        let Some(sums) = self.plan.attempt.sums(&blocks(&long.concat()))? else {
            return Ok(blocks(&slices));
        };
        let (mut left, mut sums) = (blocks(&short.concat()), &sums[..]);
        for run in long {
            let own = sums.split_off(..run.len()).expect("each slice has a sum");
            left.extend(self.search_for_run(guesses, run, own, output)?);
        }
        Ok(left)
    }

    /// Returns the slices that it has not found.
    fn search_for_run(
        &mut self,
        guesses: &Guesses<'a>,
        run: &[Wanted],
        sums: &[Sum],
        output: &mut Output<'a>,
    ) -> Result<Vec<Block>, TransferError> {
        let has_window = |&(_, at): &(Sum, usize)| run[at].0.length() >= SUM_WINDOW;
        let mut table = SumTable::new(sums.iter().copied().zip(0..).filter(has_window));
        let mut left: Vec<_> = run.iter().map(|&(block, _)| block).collect();
        let whole = left[0].offset()..left[run.len() - 1].range().end;
        let mut searched = 0;
        for (name, mut offsets) in neighbourhoods(self.places(left[0]), whole) {
            if !guesses.is_worth_a_search(run[0].0) {
                break;
            }
            searched += offsets.end - offsets.start;
            while !table.is_empty()
                && let Some(file) = open(&mut self.old, self.plan, name)
                && let Some((offset, at)) = table.find(file, offsets.clone())
            {
                let slice = run[at].0;
                table.remove(sums[at]);
                offsets.start = offset + 1;
                if self.take_from(Place::new(name, offset, slice.offset()), run[at], output)? {
                    left.retain(|&other| other != slice);
                    offsets.start = offset + slice.length();
                }
            }
        }
        guesses.budget.count(searched, left.len() < run.len());
        Ok(left)
    }
}

/// The basis's file of that name, which `last` keeps open.
fn open<'f, 'a>(
    last: &'f mut Option<(&'a FileName, File)>,
    plan: &Plan<'a>,
    name: &'a FileName,
) -> Option<&'f File> {
    let file = match last.take() {
        Some((open, file)) if open == name => file,
        _ => plan.guesses.as_ref()?.basis.open_file(name)?.0,
    };
    Some(&last.insert((name, file)).1)
}

/// What lies near each of the `places` of a range, with no byte twice.
fn neighbourhoods(mut places: Vec<Place<'_>>, range: Range<u64>) -> Vec<(&FileName, Range<u64>)> {
    places.sort();
    let mut found: Vec<(_, Range<u64>)> = Vec::new();
    for place in places {
        let near = place.around(range.clone(), NEARBY);
        match found.last_mut() {
            Some((name, last)) if *name == place.name && near.start <= last.end => {
                last.end = near.end;
            }
            _ => found.push((place.name, near)),
        }
    }
    found
}

/// Orders blocks by file, then by offset.
fn order(block: &Block) -> (usize, u64) {
    (block.file, block.offset())
}

/// Those of the ordered `slices` that lie in `span`.
fn within(span: Block, slices: &[Block]) -> &[Block] {
    let before = |offset| slices.partition_point(|slice| order(slice) < (span.file, offset));
    &slices[before(span.offset())..before(span.range().end)]
}
