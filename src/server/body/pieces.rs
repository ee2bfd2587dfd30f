//! Reading pinned files a piece at a time.
//!
//! A body holds one piece while its client is slow to read, and pieces shrink as bodies multiply.
//! That is what bounds the gateway's memory.

use std::{ops::Range, sync::Arc};

use async_stream::try_stream;
use axum::body::Body;
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};

use super::record_check::RecordCheck;
use crate::{
    disk::PieceHolder,
    reader::{Piece, ReadError, Transfer},
};

/// How many files ahead the disk is started, about the depth of its queue.
const PREFETCH: usize = 32;

/// The body of one range of one file.
pub fn file(transfer: Transfer, position: usize, mut range: Range<u64>) -> Body {
    let mut pieces = PieceReader::new(Arc::new(transfer)).checking_record();
    from_stream(try_stream! {
        while !range.is_empty() {
            yield pieces.read(position, &mut range).await?;
        }
    })
}

/// Reads the bytes that one body sends.
pub struct PieceReader {
    transfer: Arc<Transfer>,
    _holder: PieceHolder,
    /// The position of the last file that came from the disk.
    last_cold: Option<usize>,
    /// The position up to which the disk has been started on files.
    prefetched: usize,
    record_check: Option<RecordCheck>,
}

impl PieceReader {
    pub fn new(transfer: Arc<Transfer>) -> Self {
        Self {
            transfer,
            _holder: PieceHolder::new(),
            last_cold: None,
            prefetched: 0,
            record_check: None,
        }
    }

    /// For a client that gets no hashes: a backup's damaged file then never arrives whole.
    pub fn checking_record(mut self) -> Self {
        self.record_check = self
            .transfer
            .reader
            .summary
            .record
            .clone()
            .map(RecordCheck::new);
        self
    }

    /// Takes the first piece off a non-empty range, and counts it as sent.
    pub async fn read(
        &mut self,
        position: usize,
        range: &mut Range<u64>,
    ) -> Result<Bytes, ReadError> {
        let Piece { bytes, cold } = self.transfer.read(position, first_piece(range)).await?;
        if cold {
            self.look_ahead(position)?;
        }
        if let Some(check) = &mut self.record_check
            && !check.accepts(position, range.start, &bytes)
        {
            let name = &self.transfer.reader.summary.meta.files[position].name;
            return Err(ReadError::Damaged(name.clone()));
        }
        self.transfer.reader.count_sent(bytes.len() as u64);
        range.start += bytes.len() as u64;
        Ok(bytes)
    }

    /// A body that reads cold files one after another has the disk start on the next ones.
    fn look_ahead(&mut self, position: usize) -> Result<(), ReadError> {
        let follows = self
            .last_cold
            .replace(position)
            .is_some_and(|last| last + 1 == position);
        if follows && self.prefetched < position + PREFETCH / 2 {
            let ahead = self.prefetched.max(position + 1)..position + PREFETCH;
            self.prefetched = ahead.end;
            self.transfer.pin()?.prefetch(ahead);
        }
        Ok(())
    }
}

/// As much of the start of a range as one response may hold.
pub fn first_piece(range: &Range<u64>) -> Range<u64> {
    range.start
        ..range
            .end
            .min(range.start + PieceHolder::piece_size() as u64)
}

/// A body of bytes that many clients share. It leaves in pieces, since TLS copies what it is given,
/// and it needs a `Content-Length` from the caller.
pub fn shared(parts: impl Iterator<Item = Bytes> + Send + 'static) -> Body {
    from_stream(try_stream! {
        let _holder = PieceHolder::new();
        for mut part in parts {
            while !part.is_empty() {
                yield part.split_to(part.len().min(PieceHolder::piece_size()));
            }
        }
    })
}

/// A body that is cut short if the stream fails.
pub fn from_stream(frames: impl Stream<Item = Result<Bytes, ReadError>> + Send + 'static) -> Body {
    Body::from_stream(frames.inspect_err(log_cut))
}

fn log_cut(error: &ReadError) {
    if !matches!(error, ReadError::Ended(_)) {
        tracing::warn!(cause = error.to_string(), "download cut short");
    }
}
