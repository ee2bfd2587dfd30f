//! A client's socket: `sendfile` under hyper, and a limit on how long a client may not read.
//!
//! hyper has no hook for `sendfile`. So a body *lends* a file range to the socket and yields a
//! marker: a slice of the same length, from one allocation that nothing reads. hyper passes it
//! down uncopied, and the socket, knowing it by its address, sends the loan in its place.
//!
//! A marker cannot reach the wire as data. Only [`Loans`] makes one; only our listener puts `Loans`
//! in a request, and it hands hyper each frame as an [`Uncopied`], which refuses to be copied.

use std::{
    collections::VecDeque,
    io::{self, IoSlice},
    ops::Range,
    pin::{Pin, pin},
    sync::{Arc, LazyLock},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use rustix::net::{SendAncillaryBuffer, SendFlags, sendmsg};
use tokio::{
    io::{AsyncRead, AsyncWrite, Interest, ReadBuf},
    net::TcpStream,
    time::{Instant, Sleep, sleep},
};

use super::{
    crowd::{Guest, STALLED},
    sender::log_cut,
};
use crate::reader::{ReadError, Transfer};

const MAX_LOAN: usize = 4 << 20;
/// A fast client yields after this many bytes, so that a probe waits for little.
const TURN: usize = 1 << 20;
/// A check this recent still counts as made right before the send.
const JUST_CHECKED: Duration = Duration::from_micros(50);
/// A full socket is tried this many times before its client counts as stalled. The kernel calls it
/// writable only once a third of its buffer is free, which a slow client can take longer to read.
const STALL_TRIES: u32 = 4;

static MARKERS: LazyLock<&[u8]> = LazyLock::new(|| vec![0; MAX_LOAN].leak());

fn is_marker(bytes: &[u8]) -> bool {
    !bytes.is_empty() && MARKERS.as_ptr_range().contains(&bytes.as_ptr())
}

/// The file ranges that one connection's markers stand for, in order.
#[derive(Debug, Clone, Default)]
pub struct Loans(Arc<Mutex<VecDeque<Loan>>>);

#[derive(Debug)]
struct Loan {
    transfer: Arc<Transfer>,
    position: usize,
    range: Range<u64>,
    /// When the file was last found unchanged, if no byte has left since.
    checked: Option<Instant>,
}

impl Loans {
    /// Lends the start of a range and returns its marker, unless it must be copied.
    pub fn lend(
        &self,
        transfer: &Arc<Transfer>,
        position: usize,
        range: &Range<u64>,
        checked: Option<Instant>,
    ) -> Result<Option<Bytes>, ReadError> {
        let length = (range.end - range.start).min(MAX_LOAN as u64);
        if !transfer.pin()?.file(position).can_lend(range.start, length) {
            return Ok(None);
        }
        self.0.lock().push_back(Loan {
            transfer: transfer.clone(),
            position,
            range: range.start..range.start + length,
            checked,
        });
        Ok(Some(Bytes::from_static(&MARKERS[..length as usize])))
    }

    fn send(&self, socket: &TcpStream, length: usize) -> io::Result<usize> {
        let mut loans = self.0.lock();
        let loan = loans.front_mut().ok_or(io::ErrorKind::InvalidData)?;
        let pin = match loan.checked.take() {
            Some(at) if at.elapsed() < JUST_CHECKED => loan.transfer.pin(),
            _ => loan.transfer.checked(loan.position),
        };
        let pin = pin.inspect_err(log_cut).map_err(io::Error::other)?;
        let length = length
            .min((loan.range.end - loan.range.start) as usize)
            .min(TURN);
        let file = &pin.file(loan.position).file;
        let sent = rustix::fs::sendfile(socket, file, Some(&mut loan.range.start), length)?;
        loan.transfer.reader.count_sent(sent as u64);
        if loan.range.is_empty() {
            loans.pop_front();
        }
        Ok(sent)
    }
}

/// A frame that hyper may write with `writev`, but may not copy if it is a marker.
pub struct Uncopied(pub Bytes);

impl Buf for Uncopied {
    fn remaining(&self) -> usize {
        self.0.len()
    }

    fn chunk(&self) -> &[u8] {
        assert!(
            !is_marker(&self.0),
            "a sendfile marker was about to be copied"
        );
        &self.0
    }

    fn chunks_vectored<'a>(&'a self, into: &mut [IoSlice<'a>]) -> usize {
        self.0.chunks_vectored(into)
    }

    fn advance(&mut self, count: usize) {
        self.0.advance(count);
    }
}

pub struct Socket {
    stream: TcpStream,
    loans: Loans,
    stall_limit: Duration,
    guest: Arc<Guest>,
    /// Bytes sent since the last yield.
    streak: usize,
    /// While the socket is full: the next try, and since when it has been full.
    stalled: Option<(Pin<Box<Sleep>>, Instant)>,
}

impl Socket {
    pub fn new(stream: TcpStream, stall_limit: Duration, guest: Arc<Guest>) -> Self {
        Self {
            stream,
            guest,
            loans: Loans::default(),
            stall_limit,
            stalled: None,
            streak: 0,
        }
    }

    pub fn loans(&self) -> Loans {
        self.loans.clone()
    }

    fn send(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let (data, more) = match slices.iter().position(|slice| is_marker(slice)) {
            Some(at) if slices[..at].iter().all(|slice| slice.is_empty()) => {
                return self.loans.send(&self.stream, slices[at].len());
            }
            // Headers leave in the same packet as the bytes that follow them.
            Some(at) => (&slices[..at], SendFlags::MORE),
            None => (slices, SendFlags::empty()),
        };
        let flags = more | SendFlags::NOSIGNAL;
        Ok(sendmsg(
            &self.stream,
            data,
            &mut SendAncillaryBuffer::default(),
            flags,
        )?)
    }

    fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let is_full = |sent: &io::Result<usize>| {
            (sent.as_ref()).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        };
        while self.stream.poll_write_ready(cx)?.is_ready() {
            let sent = self.stream.try_io(Interest::WRITABLE, || self.send(slices));
            if !is_full(&sent) {
                return Poll::Ready(sent);
            }
        }
        if self.stalled.is_none() {
            self.guest.stalled();
        }
        let pause = self.stall_limit.min(STALLED) / STALL_TRIES;
        loop {
            let (next_try, since) = self
                .stalled
                .get_or_insert_with(|| (Box::pin(sleep(pause)), Instant::now()));
            ready!(next_try.as_mut().poll(cx));
            next_try.as_mut().reset(Instant::now() + pause);
            let last = since.elapsed() >= self.stall_limit;
            match self.send(slices) {
                sent if !is_full(&sent) => return Poll::Ready(sent),
                _ if last => return Poll::Ready(Err(io::ErrorKind::TimedOut.into())),
                _ => {}
            }
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, into)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.streak >= TURN {
            self.streak = 0;
            // Unlike waking ourselves, this lets the runtime look for new connections first.
            let _ = pin!(tokio::task::yield_now()).poll(cx);
            return Poll::Pending;
        }
        let sent = ready!(self.poll_send(cx, slices));
        self.streak += sent.as_ref().copied().unwrap_or(0);
        if self.stalled.take().is_some() {
            self.guest.resumed();
        }
        Poll::Ready(sent)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "about to be copied")]
    fn a_marker_cannot_be_copied() {
        Uncopied(Bytes::from_static(&MARKERS[5..9])).copy_to_bytes(4);
    }
}
