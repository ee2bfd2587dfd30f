//! A rolling checksum, for guessing where a block lies in another file. Only its hash can decide.
//!
//! A block's *sum* covers just its first kibibyte, so a gateway reads one page for it. It is Rabin
//! and Karp's polynomial modulo 2^64, which `openapi.yaml` spells out.

use std::{collections::HashMap, fs::File, ops::Range, os::unix::fs::FileExt};

use super::block::BlockSize;

pub type Sum = u64;

/// Long enough to differ between the records of structured data.
pub const SUM_WINDOW: u64 = WINDOW as u64;
const WINDOW: usize = 1024;
/// Odd, and with bits set throughout: 2^64 over the golden ratio.
const BASE: u64 = 0x9e37_79b9_7f4a_7c15;
/// What the byte that leaves the window has been multiplied by.
const OLDEST: u64 = BASE.wrapping_pow(WINDOW as u32);
/// A search usually ends at once, or within a slice, so it reads no more at a time.
const READ: usize = BlockSize::Slice.bytes() as usize;
/// Bits of the filter for each sum. One position in as many then costs a look at the table.
const FILTER_BITS: usize = 128;
/// The smallest filter still fits the first-level cache.
const MIN_FILTER_BITS: usize = 1 << 16;

pub fn sum(window: &[u8]) -> Sum {
    let add = |sum: Sum, &byte: &u8| sum.wrapping_add(byte.into()).wrapping_mul(BASE);
    window.iter().fold(0, add)
}

/// The sum of a block that would start at `offset`, if that much can be read.
pub fn sum_at(file: &File, offset: u64) -> Option<Sum> {
    let mut window = [0; WINDOW];
    file.read_exact_at(&mut window, offset).ok()?;
    Some(sum(&window))
}

/// The sums to look for, each with what it stands for.
pub struct SumTable<T> {
    /// A bit for each value of a sum's highest bits, which are its best.
    filter: Vec<u64>,
    dropped_bits: u32,
    entries: HashMap<Sum, Option<T>>,
}

impl<T: Copy> SumTable<T> {
    /// Leaves out what could be found anywhere: zeros, and any sum that is given twice.
    pub fn new(wanted: impl Iterator<Item = (Sum, T)>) -> Self {
        let mut entries = HashMap::new();
        for (sum, value) in wanted.filter(|(sum, _)| *sum != 0) {
            let entry = entries.entry(sum);
            entry.and_modify(|it| *it = None).or_insert(Some(value));
        }
        entries.retain(|_, value| value.is_some());
        let bits = (entries.len() * FILTER_BITS).next_power_of_two();
        let bits = bits.max(MIN_FILTER_BITS);
        let (mut filter, dropped_bits) = (vec![0; bits / 64], Sum::BITS - bits.ilog2());
        for sum in entries.keys() {
            let bit = (sum >> dropped_bits) as usize;
            filter[bit / 64] |= 1 << (bit % 64);
        }
        Self {
            filter,
            dropped_bits,
            entries,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn remove(&mut self, sum: Sum) {
        self.entries.remove(&sum);
    }

    /// The first of `offsets` at which `file` has one of the sums. A read that fails ends the search.
    pub fn find(&self, file: &File, offsets: Range<u64>) -> Option<(u64, T)> {
        let mut buffer = [0; READ + WINDOW - 1];
        for start in offsets.clone().step_by(READ) {
            let wanted = (offsets.end - start).min(READ as u64) as usize + WINDOW - 1;
            let read = file.read_at(&mut buffer[..wanted], start).ok()?;
            if read < WINDOW {
                break;
            }
            if let Some((at, value)) = self.find_in(&buffer[..read]) {
                return Some((start + at as u64, value));
            }
        }
        None
    }

    /// Like [`Self::find`], for all of them in order.
    pub fn find_each(
        &self,
        file: &File,
        mut offsets: Range<u64>,
    ) -> impl Iterator<Item = (u64, T)> {
        std::iter::from_fn(move || {
            let found = self.find(file, offsets.clone())?;
            offsets.start = found.0 + 1;
            Some(found)
        })
    }

    fn find_in(&self, bytes: &[u8]) -> Option<(usize, T)> {
        let mut sum = sum(&bytes[..WINDOW]);
        for (at, (&leaving, &entering)) in bytes.iter().zip(&bytes[WINDOW..]).enumerate() {
            if let Some(value) = self.get(sum) {
                return Some((at, value));
            }
            let change = u64::from(entering).wrapping_sub(OLDEST.wrapping_mul(leaving.into()));
            sum = sum.wrapping_add(change).wrapping_mul(BASE);
        }
        Some((bytes.len() - WINDOW, self.get(sum)?))
    }

    #[inline]
    fn get(&self, sum: Sum) -> Option<T> {
        let bit = (sum >> self.dropped_bits) as usize;
        if self.filter[bit / 64] & (1 << (bit % 64)) == 0 {
            return None;
        }
        *self.entries.get(&sum)?
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::cases(32))]

        #[test]
        fn a_window_is_found_where_it_lies_and_only_within_the_range(
            at in prop_oneof![Just(0), Just(READ - 1), Just(READ), Just(3 * READ - WINDOW), 0..2 * READ],
        ) {
            let mut bytes = vec![0; 3 * READ];
            blake3::Hasher::new().finalize_xof().fill(&mut bytes);
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&bytes).unwrap();
            let table = SumTable::new([(sum(&bytes[at..][..WINDOW]), "it")].into_iter());

            let at = at as u64;
            prop_assert_eq!(table.find(&file, 0..u64::MAX), Some((at, "it")));
            prop_assert_eq!(table.find(&file, 0..at + 1), Some((at, "it")));
            prop_assert_eq!(table.find(&file, 0..at), None);
            prop_assert_eq!(table.find(&file, at + 1..u64::MAX), None);
        }
    }

    #[test]
    fn zeros_and_repeated_sums_are_not_looked_for() {
        assert!(
            SumTable::new([(sum(&[0; WINDOW]), 1), (7, 2), (7, 3), (7, 4)].into_iter()).is_empty()
        );
    }
}
