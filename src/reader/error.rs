//! Why a reader cannot be opened or read.
//!
//! The messages go to the client as they are, so each says what to do next.

use std::io;

use super::Ending;
use crate::{format::FileName, store::StoreError};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("there is no such reader: it was released, or it expired. Open one with POST /readers")]
    NoReader,
    #[error("this reader {}. Open a new one with POST /readers", .0.explanation())]
    Ended(Ending),
    #[error("{0:?} changed after this reader was opened. Open a new one with POST /readers")]
    Changed(FileName),
    #[error(
        "{0:?} was not pinned, and has been deleted since this reader was opened. Open a new one \
         with POST /readers"
    )]
    Deleted(FileName),
    #[error("{0:?} is damaged: its bytes are not those that were backed up")]
    Damaged(FileName),
    #[error(transparent)]
    Unopened(StoreError),
    #[error("{0:?} cannot be read: {1}")]
    Io(FileName, io::Error),
}

#[derive(Debug, thiserror::Error)]
#[error("all {0} readers are in use (--max-readers); try again shortly")]
pub struct TooManyReaders(pub(super) usize);
