//! Finding short pieces that have moved far, and may hold no anchor.
//!
//! Such a piece leaves a *break* on both sides: two neighbouring anchors, or windows, whose places
//! are far apart. So the source's breaks get finer anchors, and the basis's are searched for those.

use std::{collections::HashMap, ops::Range};

use parking_lot::Mutex;

use super::{
    attempt::Attempt,
    basis::Basis,
    place::{Anchors, Place},
};
use crate::{
    digest::{Block, BlockSize, SUM_WINDOW, SumTable},
    fetch::error::TransferError,
    format::FileName,
};

/// Fine anchors to a pitch. At the usual pitch, each slice has one.
const FINER: u64 = 16;
/// They take about as much memory as the most anchors do.
const MAX_BREAKS: usize = 4096;

/// Where fine anchors were found, by the position of the source's file and their offset.
#[derive(Default)]
pub struct Strays<'a>(HashMap<(usize, u64), Place<'a>>);

impl<'a> Strays<'a> {
    /// `anchors` are where each file's were found, and `windows` those at the basis's breaks.
    pub fn find(
        attempt: Attempt<'_>,
        basis: &Basis<'_>,
        pitch: u64,
        anchors: &Anchors<'a>,
        windows: &[(&'a FileName, Range<u64>)],
    ) -> Result<Self, TransferError> {
        if windows.is_empty() {
            return Ok(Self::default());
        }
        let breaks = anchors.iter().flat_map(|(&position, places)| {
            breaks(places, Place::is_near).map(move |number| (position, number as u64 * pitch))
        });
        let mut slices = Vec::new();
        for (position, start) in breaks.take(MAX_BREAKS) {
            let size = attempt.remote.files[position].size;
            let offsets = (start..start + pitch).step_by((pitch / FINER) as usize);
            slices.extend(offsets.map(|at| Block::at(position, size, at, BlockSize::Slice)));
        }
        slices.retain(|slice| slice.length() >= SUM_WINDOW);
        let sums = attempt.sums_in_parallel(&slices)?;
        let table = SumTable::new(sums.into_iter().map(|(slice, sum)| (sum, slice)));

        let found = Mutex::new(HashMap::new());
        let windows = windows
            .iter()
            .take(2 * MAX_BREAKS)
            .filter(|_| !table.is_empty());
        attempt.workers.each(windows, |(name, window)| {
            let Some((file, _)) = basis.open_file(name) else {
                return Ok(());
            };
            // Data that repeats itself could have one at every byte.
            for (offset, slice) in table
                .find_each(&file, window.clone())
                .take(2 * FINER as usize)
            {
                let place = Place::new(name, offset, slice.offset());
                found.lock().insert((slice.file, slice.offset()), place);
            }
            Ok(())
        })?;
        Ok(Self(found.into_inner()))
    }

    pub fn place_of(&self, block: Block, pitch: u64) -> Option<Place<'a>> {
        let offset = block.offset() - block.offset() % (pitch / FINER);
        self.0.get(&(block.file, offset)).copied()
    }
}

/// The first of each two neighbours that are not `near`, or of which only one was found.
pub fn breaks<T: Copy>(found: &[Option<T>], near: fn(T, T) -> bool) -> impl Iterator<Item = usize> {
    let is_break = move |&at: &usize| match (found[at], found[at + 1]) {
        (Some(one), Some(next)) => !near(one, next),
        (one, next) => one.is_some() || next.is_some(),
    };
    (0..found.len().saturating_sub(1)).filter(is_break)
}
