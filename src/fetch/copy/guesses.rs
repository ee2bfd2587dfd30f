//! Guessing where in the basis each block lies, also if the bytes have moved or their file was renamed.
//!
//! A wrong guess costs only time, since no block is taken unless it has the source's hash.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use super::{
    attempt::Attempt,
    basis::{Basis, Match, Matches},
    namesakes,
    place::{Anchors, Place},
    search::{Budget, Found, OldFile, Search},
    strays::Strays,
    writer::Target,
};
use crate::{
    digest::{Block, BlockSize, SUM_WINDOW},
    fetch::error::TransferError,
};

/// Past 16 GiB the pitch grows, which keeps the anchors to a few megabytes and the source's disk to
/// a bounded number of seeks.
const MAX_ANCHORS: u64 = 1 << 16;
/// How many anchors on either side of a block may tell its place.
const REACH: usize = 3;

pub struct Guesses<'a> {
    pub basis: &'a Basis<'a>,
    pub budget: Budget,
    /// The bytes from one anchor to the next.
    pitch: u64,
    anchors: Anchors<'a>,
    strays: Strays<'a>,
}

impl<'a> Guesses<'a> {
    /// Searches for the files of which the basis has no identical one.
    pub fn make(
        attempt: Attempt<'_>,
        basis: &'a Basis<'a>,
        matches: &Matches<'a>,
    ) -> Result<Self, TransferError> {
        let files = &attempt.remote.files;
        let is_changed = |at: &usize| !matches!(matches.get(at), Some(Match::Identical(_)));
        let changed = (0..files.len()).filter(is_changed);
        let changed: Vec<_> = changed.filter(|&at| files[at].holes.is_empty()).collect();
        let bytes: u64 = changed.iter().map(|&at| files[at].size).sum();
        let pitch = (bytes / MAX_ANCHORS)
            .next_power_of_two()
            .max(BlockSize::Span.bytes());
        let budget = Budget::for_changed(bytes);

        let (old_files, mut found) = (worth_searching(basis, matches, pitch), Found::default());
        if !old_files.is_empty() {
            found = Search::new(attempt, &changed, pitch, &budget)?.run(basis, &old_files)?;
        }
        let strays = Strays::find(attempt, basis, pitch, &found.anchors, &found.at_breaks)?;
        namesakes::look_again(attempt, basis, matches, pitch, &mut found.anchors)?;
        Ok(Self {
            strays,
            anchors: found.anchors,
            basis,
            budget,
            pitch,
        })
    }

    /// At most three: going by what lies before the block, by what lies after it, and by its own start.
    pub fn places(&self, block: Block, target: &Target<'a>) -> Vec<Place<'a>> {
        let mut places = match (self.neighbours(block), target.basis) {
            (Some(neighbours), _) => neighbours.into_iter().flatten().collect(),
            (None, Some(name)) => {
                Place::usual(name, self.basis.size(name), target.remote.size).into()
            }
            (None, None) => Vec::new(),
        };
        places.dedup();
        let stray = self.strays.place_of(block, self.pitch);
        places.extend(stray.filter(|it| !places.contains(it)));
        places
    }

    /// Near an anchor that was found, it always is. A file with no anchors may share nothing.
    pub fn is_worth_a_search(&self, slice: Block) -> bool {
        match self.neighbours(slice) {
            Some(places) => places != [None, None],
            None => self.budget.allows(),
        }
    }

    /// Whether the span's start and its end lie at different places.
    pub fn change_within(&self, span: Block) -> bool {
        self.pitch == BlockSize::Span.bytes()
            && matches!(self.neighbours(span), Some([Some(before), Some(after)]) if before != after)
    }

    /// The places of the nearest anchors that were found. `None` if its file has no anchors.
    fn neighbours(&self, block: Block) -> Option<[Option<Place<'a>>; 2]> {
        let anchors = self.anchors.get(&block.file)?;
        let next = (block.offset() / self.pitch) as usize + 1;
        let (before, after) = anchors.split_at(next.min(anchors.len()));
        Some([
            before.iter().rev().take(REACH).find_map(|it| *it),
            after.iter().take(REACH).find_map(|it| *it),
        ])
    }
}

/// The files that have been changed or have gone, the likeliest first. Another that is shorter than
/// the pitch is more likely to lie between two anchors.
fn worth_searching<'a>(
    basis: &'a Basis<'a>,
    matches: &Matches<'a>,
    pitch: u64,
) -> Vec<OldFile<'a>> {
    let (mut kept, mut successors) = (HashSet::new(), HashMap::new());
    for (&position, found) in matches {
        match *found {
            Match::Identical(name) => drop(kept.insert(name)),
            Match::Similar(name) => drop(successors.insert(name, position)),
        }
    }
    let worthy = basis.files().filter_map(|(name, size)| {
        let successor = successors.get(name).copied();
        let is_worthy = successor.is_some() || (size >= pitch && !kept.contains(name));
        is_worthy.then_some(OldFile {
            name,
            size,
            successor,
        })
    });
    let mut files: Vec<_> = worthy.filter(|file| file.size >= SUM_WINDOW).collect();
    files.sort_by_key(|file| (file.successor.is_none(), Reverse(file.size), file.name));
    files
}
