//! Turning ranges of pinned files into the frames of a response body.

use std::{ops::Range, sync::Arc};

use axum::{body::Body, response::Response};
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use http::request::Parts;
use tokio::time::Instant;

use super::{error::Error, listener::Peer, socket::Loans};
use crate::{
    api::Code,
    reader::{ReadError, Transfer},
};

/// Up to here a request waits its turn, since plain curl would save a 429 as the file.
const MAX_WAITING: usize = 512;

pub struct Sender {
    pub transfer: Arc<Transfer>,
    /// Present only on our own listener's plain sockets.
    loans: Option<Loans>,
    /// When the file that the body starts with was found unchanged.
    checked: Option<Instant>,
}

impl Sender {
    pub fn new(transfer: Transfer, request: &Parts) -> Result<Self, Error> {
        if transfer.reader.share.waiting() > MAX_WAITING {
            let detail = format!("over {MAX_WAITING} downloads of this reader await the throttle");
            return Err(Error::new(Code::EAgain, detail));
        }
        let peer = request.extensions.get::<Peer>();
        Ok(Self {
            transfer: Arc::new(transfer),
            loans: peer.and_then(|peer| peer.loans.clone()),
            checked: None,
        })
    }

    /// Puts the answer that `respond` makes under the reader's share of the throttle.
    pub fn paced(self, respond: impl FnOnce(Self) -> Response) -> Result<Response, Error> {
        let share = self.transfer.reader.share.clone();
        let mut response = respond(self);
        if response.status().is_success() {
            response.extensions_mut().insert(share);
        }
        Ok(response)
    }

    /// The next frame of a non-empty range, which is moved past it.
    pub async fn next(
        &mut self,
        position: usize,
        range: &mut Range<u64>,
    ) -> Result<Bytes, ReadError> {
        let lent = match &self.loans {
            Some(loans) => loans.lend(&self.transfer, position, range, self.checked.take())?,
            None => None,
        };
        let frame = match lent {
            Some(marker) => marker,
            None => {
                let wanted = range.end - range.start;
                let piece = self.transfer.read(position, range.start, wanted).await?;
                self.transfer.count_sent(piece.bytes.len() as u64);
                piece.bytes
            }
        };
        range.start += frame.len() as u64;
        Ok(frame)
    }

    /// A range of a file that the caller has just found unchanged.
    pub fn file_body(mut self, position: usize, mut range: Range<u64>) -> Body {
        self.checked = Some(Instant::now());
        body(async_stream::try_stream! {
            while !range.is_empty() {
                yield self.next(position, &mut range).await?;
            }
        })
    }
}

/// A body that is cut short if the stream fails.
pub fn body(frames: impl Stream<Item = Result<Bytes, ReadError>> + Send + 'static) -> Body {
    Body::from_stream(frames.inspect_err(log_cut))
}

pub fn log_cut(error: &ReadError) {
    if !matches!(error, ReadError::Ended) {
        tracing::warn!(cause = error.to_string(), "download cut short");
    }
}
