//! One answer's use of a reader.

use std::{io, ops::Range, sync::Arc};

use bytes::Bytes;

use super::{Pin, Reader};
use crate::{
    disk::{Buffer, Queue},
    snapshot::FileName,
};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("there is no such reader: it was released, or it expired. Open one with POST /readers")]
    Ended,
    #[error("{0:?} changed after this reader was opened. Open a new one with POST /readers")]
    Changed(FileName),
    #[error("{0:?} cannot be read: {1}")]
    Io(FileName, io::Error),
}

/// While one exists, a released reader stays alive.
#[derive(Debug)]
pub struct Transfer {
    pub reader: Arc<Reader>,
    pub disk: Arc<Queue>,
}

/// Bytes read from a pinned file.
pub struct Piece {
    pub bytes: Bytes,
    /// Whether they came from the disk, not from the page cache.
    pub cold: bool,
}

impl Transfer {
    pub(super) fn new(reader: Arc<Reader>, disk: Arc<Queue>) -> Self {
        reader.begin_transfer();
        Self { reader, disk }
    }

    /// The result must not be kept while waiting for a client.
    pub fn pin(&self) -> Result<Arc<Pin>, ReadError> {
        self.reader.pin().ok_or(ReadError::Ended)
    }

    /// Like [`Self::pin`], if the file at `position` is still as it was when pinned.
    pub fn checked(&self, position: usize) -> Result<Arc<Pin>, ReadError> {
        let pin = self.pin()?;
        match pin.file(position).is_unchanged() {
            true => Ok(pin),
            false => Err(ReadError::Changed(self.name(position))),
        }
    }

    /// Fails if any of the files has changed. Blocks for as long as there are files.
    pub fn check_all(&self) -> Result<(), ReadError> {
        (0..self.reader.summary.stats.len())
            .try_for_each(|position| self.checked(position).map(drop))
    }

    /// Copies out the first piece of a non-empty range.
    pub async fn read(&self, position: usize, range: Range<u64>) -> Result<Piece, ReadError> {
        let pin = self.pin()?;
        let mut buffer = Buffer::up_to(range.end - range.start);
        let (done, cold) = pin.read_cached(position, buffer.as_mut(), range.start);
        let mut outcome = Ok(());
        if done < buffer.as_ref().len() {
            let offset = range.start + done as u64;
            let rest = move || {
                let read = pin.read_cold(position, &mut buffer.as_mut()[done..], offset);
                (read, buffer)
            };
            (outcome, buffer) = self.disk.wait_turn(rest).await;
        }
        // A write moves the mtime before it changes a byte, so checking afterwards misses none.
        self.checked(position)?;
        outcome.map_err(|cause| ReadError::Io(self.name(position), cause))?;
        Ok(Piece {
            bytes: buffer.freeze(),
            cold,
        })
    }

    fn name(&self, position: usize) -> FileName {
        self.reader.summary.meta.files[position].name.clone()
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.reader.end_transfer();
    }
}
