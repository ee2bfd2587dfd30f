//! A client's socket, with a limit on how long the client may read nothing.
//!
//! Only here, under hyper and TLS, can a client that has stopped reading be told from a body that
//! waits for the throttle or the disk. So this also tells the table who is stalled.

use std::{
    io::{self, IoSlice},
    os::fd::AsFd,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use rustix::net::{SendAncillaryBuffer, SendFlags, sendmsg};
use tokio::{
    io::{AsyncRead, AsyncWrite, Interest, ReadBuf},
    net::TcpStream,
    time::{Instant, Sleep, sleep},
};

use super::{
    backlog::Backlog,
    handover::Handover,
    table::{STALLED, Slot},
};
use crate::disk::PieceHolder;

/// A fast client yields after this many bytes, so that a probe waits for little.
const YIELD_AFTER: usize = 1 << 20;
/// A full socket is tried this many times before its client counts as stalled. The kernel calls it
/// writable only once a third of its buffer is free, which a slow client can take longer to read.
const STALL_TRIES: u32 = 4;

/// A request up to this size fits the buffer that hyper starts with.
const SMALL_REQUEST: usize = 4 << 10;
/// A larger one is held about this many times: hyper's buffer doubles to fit it and never shrinks,
/// and its parsed form lasts as long as the response.
const REQUEST_COPIES: usize = 3;

pub struct Socket {
    stream: TcpStream,
    stall_limit: Duration,
    slot: Arc<Slot>,
    backlog: Arc<Backlog>,
    handover: Arc<Handover>,
    /// Bytes received since the last were sent.
    received: usize,
    /// Bytes sent since the last yield.
    streak: usize,
    stalled: Option<Stall>,
}

/// A time during which the socket is full.
struct Stall {
    since: Instant,
    next_try: Pin<Box<Sleep>>,
    /// A body's last piece waits here after the body and its own holder are gone.
    _holder: PieceHolder,
}

impl Socket {
    pub fn new(
        stream: TcpStream,
        stall_limit: Duration,
        slot: Arc<Slot>,
        backlog: Arc<Backlog>,
        handover: Arc<Handover>,
    ) -> Self {
        Self {
            stream,
            slot,
            backlog,
            handover,
            received: 0,
            stall_limit,
            stalled: None,
            streak: 0,
        }
    }

    /// With no descriptor to spare, it stays with the first runtime, which is only slower.
    fn follow_handover(&mut self) {
        if self.handover.take_socket_move()
            && let Ok(twin) = self.stream.as_fd().try_clone_to_owned()
            && let Ok(stream) = TcpStream::from_std(twin.into())
        {
            self.stream = stream;
        }
    }

    fn send(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut control = SendAncillaryBuffer::default();
        Ok(sendmsg(
            &self.stream,
            slices,
            &mut control,
            SendFlags::NOSIGNAL,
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
            self.slot.entry.stalled();
        }
        let pause = self.stall_limit.min(STALLED) / STALL_TRIES;
        loop {
            let Stall {
                since, next_try, ..
            } = self.stalled.get_or_insert_with(|| Stall {
                since: Instant::now(),
                next_try: Box::pin(sleep(pause)),
                _holder: PieceHolder::new(),
            });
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
        self.follow_handover();
        let before = into.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, into))?;
        self.received += into.filled().len() - before;
        if self.received > SMALL_REQUEST {
            self.slot.charge_buffers(self.received * REQUEST_COPIES);
        }
        Poll::Ready(Ok(()))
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
        self.follow_handover();
        if self.streak >= YIELD_AFTER {
            self.streak = 0;
            // Unlike waking ourselves, this lets the runtime look for new connections first.
            let _ = pin!(tokio::task::yield_now()).poll(cx);
            return Poll::Pending;
        }
        let sent = ready!(self.poll_send(cx, slices));
        self.received = 0;
        self.streak += sent.as_ref().copied().unwrap_or(0);
        if self.stalled.take().is_some() {
            self.slot.entry.resumed();
        }
        Poll::Ready(sent)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.backlog.clear();
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
