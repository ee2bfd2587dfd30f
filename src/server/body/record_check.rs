//! Checking a backup's files against its record as they are sent.

use std::sync::Arc;

use crate::{
    digest::{FileHash, HashKind},
    store::Record,
};

/// Follows one body's pieces. Only a file that is sent from its first byte to its last is checked.
pub struct RecordCheck {
    record: Arc<Record>,
    /// The position of the file that is being hashed. A hasher takes 2 KiB, which a node's
    /// downloads should not carry.
    current: Option<(usize, Box<blake3::Hasher>)>,
}

impl RecordCheck {
    pub fn new(record: Arc<Record>) -> Self {
        let current = None;
        Self { record, current }
    }

    /// False if `piece` completes a file that is not the recorded one.
    pub fn accepts(&mut self, position: usize, offset: u64, piece: &[u8]) -> bool {
        let recorded = self.record.files[position];
        if offset == 0 && recorded.blake3.kind == HashKind::Plain {
            self.current = Some((position, Box::default()));
        }
        match &mut self.current {
            Some((hashed, hasher)) if (*hashed, hasher.count()) == (position, offset) => {
                hasher.update(piece).count() < recorded.size
                    || FileHash::plain(hasher.finalize()) == recorded.blake3
            }
            _ => true,
        }
    }
}
