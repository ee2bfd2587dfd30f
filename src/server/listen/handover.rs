//! Moving a connection to a runtime of lower priority, once it has asked for a download.
//!
//! It does not come back, since moving for each request would cost more than a small file does. A
//! probe has a connection of its own, and so is never behind a thread that the node keeps waiting.

use std::{
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Poll,
};

use futures_util::{FutureExt, future::BoxFuture};

use crate::{priority::Level, server::runtime};

type Connection = BoxFuture<'static, ()>;

#[derive(Default)]
pub struct Handover {
    has_download: AtomicBool,
    socket_must_follow: AtomicBool,
}

impl Handover {
    pub fn note_download(&self) {
        self.has_download.store(true, Relaxed);
    }

    /// True once after each move. The last runtime would otherwise pass on each of the socket's events.
    pub fn take_socket_move(&self) -> bool {
        self.socket_must_follow.load(Relaxed) && self.socket_must_follow.swap(false, Relaxed)
    }

    /// Runs `connection` to its end. It comes back here between two runtimes, since a lowered thread
    /// could start no other runtime's.
    pub async fn run(self: Arc<Self>, connection: Connection) {
        let mut moving = self.clone().run_while_in_place(connection).await;
        while let Some(connection) = moving {
            let Some(runtime) = runtime::lowered_to(Level::wanted()) else {
                return connection.await;
            };
            self.socket_must_follow.store(true, Relaxed);
            let moved = runtime.spawn(self.clone().run_while_in_place(connection));
            moving = moved.await.ok().flatten();
        }
    }

    /// Gives the connection back if it must move before it has ended.
    async fn run_while_in_place(self: Arc<Self>, mut connection: Connection) -> Option<Connection> {
        let must_move = poll_fn(|cx| {
            if connection.poll_unpin(cx).is_ready() {
                return Poll::Ready(false);
            }
            if self.has_download.load(Relaxed) && Level::wanted() != Level::of_this_thread() {
                return Poll::Ready(true);
            }
            Poll::Pending
        });
        must_move.await.then_some(connection)
    }
}
