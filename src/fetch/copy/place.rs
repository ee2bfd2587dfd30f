//! Where bytes of the source's file may lie in the basis.

use std::{collections::HashMap, ops::Range};

use crate::{digest::BlockSize, format::FileName};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place<'a> {
    pub name: &'a FileName,
    /// What to add to an offset in the source's file.
    pub shift: i64,
}

impl<'a> Place<'a> {
    /// The file `name` has at `old` what the source's has at `new`.
    pub fn new(name: &'a FileName, old: u64, new: u64) -> Self {
        let shift = old as i64 - new as i64;
        Self { name, shift }
    }

    pub fn of(self, offset: u64) -> Option<u64> {
        offset.checked_add_signed(self.shift)
    }

    pub fn around(self, range: Range<u64>, margin: u64) -> Range<u64> {
        let shifted = |offset: u64| offset.saturating_add_signed(self.shift);
        shifted(range.start).saturating_sub(margin)..shifted(range.end + margin)
    }

    /// Whether too little can have come or gone between the two to hold a slice.
    pub fn is_near(self, other: Self) -> bool {
        self.name == other.name && self.shift.abs_diff(other.shift) < 2 * BlockSize::Slice.bytes()
    }

    /// For a file that has kept its start, and one that has kept its end.
    pub fn usual(name: &'a FileName, old_size: u64, new_size: u64) -> [Self; 2] {
        [Self::new(name, 0, 0), Self::new(name, old_size, new_size)]
    }
}

/// Where each anchor was found, by the position of its file. A small or a sparse one has none.
pub type Anchors<'a> = HashMap<usize, Vec<Option<Place<'a>>>>;
