//! A second look at files that may have been changed in place.
//!
//! Anchors lie at round offsets, just where a format keeps the headers that change with every
//! write. So where none was found, other bytes are compared with the old file's at the same offset.

use super::{
    attempt::Attempt,
    basis::{Basis, Matches},
    place::{Anchors, Place},
};
use crate::{
    digest::{Block, BlockSize, SUM_WINDOW, sum_at},
    fetch::error::TransferError,
};

/// One slice stands for this many anchors in a row.
const GROUP: usize = 8;
/// Which slice after the group's first anchor. It is odd, so no larger block starts with it.
const SLICE: u64 = 7;

/// Gives its namesake's place to each group of `anchors` that has none, and whose slice is there.
pub fn look_again<'a>(
    attempt: Attempt<'_>,
    basis: &Basis<'_>,
    matches: &Matches<'a>,
    pitch: u64,
    anchors: &mut Anchors<'a>,
) -> Result<(), TransferError> {
    let mut slices = Vec::new();
    for (&position, places) in anchors.iter().filter(|it| matches.contains_key(it.0)) {
        let size = attempt.remote.files[position].size;
        for (number, group) in places.chunks(GROUP).enumerate() {
            let offset = (number * GROUP) as u64 * pitch + SLICE * BlockSize::Slice.bytes();
            if group.iter().all(Option::is_none) && offset + SUM_WINDOW <= size {
                slices.push(Block::at(position, size, offset, BlockSize::Slice));
            }
        }
    }
    let sums = attempt.sums_in_parallel(&slices)?;
    for sums in sums.chunk_by(|a, b| a.0.file == b.0.file) {
        let position = sums[0].0.file;
        let name = matches[&position].name();
        let (Some((file, _)), Some(places)) = (basis.open_file(name), anchors.get_mut(&position))
        else {
            continue;
        };
        for (slice, sum) in sums {
            if sum_at(&file, slice.offset()) == Some(*sum) {
                let group = places
                    .iter_mut()
                    .skip((slice.offset() / pitch) as usize)
                    .take(GROUP);
                group.for_each(|place| *place = Some(Place::new(name, 0, 0)));
            }
        }
    }
    Ok(())
}
