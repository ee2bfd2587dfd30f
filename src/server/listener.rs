//! Accepting connections and running hyper on them.

use std::{net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use futures_util::TryFutureExt;
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::Service;

use super::{
    Gateway, StartError,
    routes::{self, Stack},
    socket::{Loans, Socket, Uncopied},
};

/// For a request's headers to arrive, which is also how long an idle connection is kept.
const HEADER_TIME: Duration = Duration::from_secs(30);
/// The most that hyper buffers either way, and so the limit on a request's headers.
const MAX_BUFFER: usize = 64 << 10;
/// How long answers that need no reader may take once the readers are done.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

/// What the listener knows about a request's connection.
#[derive(Debug, Clone)]
pub struct Peer {
    pub address: SocketAddr,
    pub loans: Option<Loans>,
}

pub struct Listener {
    gateway: Gateway,
    listener: TcpListener,
    pub url: String,
}

impl Listener {
    pub fn bind(gateway: Gateway) -> Result<Self, StartError> {
        let address = gateway.0.settings.listen;
        let bind = || {
            let socket = match address {
                SocketAddr::V4(_) => TcpSocket::new_v4(),
                SocketAddr::V6(_) => TcpSocket::new_v6(),
            }?;
            socket.set_reuseaddr(true)?;
            // Accepted sockets inherit this.
            socket.set_nodelay(true)?;
            socket.bind(address)?;
            Ok((socket.local_addr()?, socket.listen(4096)?))
        };
        let (bound, listener) = bind().map_err(|cause| StartError::Listen(address, cause))?;
        let url = format!("http://{bound}");
        Ok(Self {
            gateway,
            listener,
            url,
        })
    }

    /// Serves until `stop`, and then drains.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let (tasks, closing) = (TaskTracker::new(), CancellationToken::new());
        let drained = async {
            stop.await;
            self.gateway.drain().await;
        };
        tokio::select! {
            () = self.accept(&tasks, &closing) => {}
            () = drained => {}
        }
        closing.cancel();
        tasks.close();
        let _ = timeout(LAST_ANSWERS, tasks.wait()).await;
    }

    async fn accept(&self, tasks: &TaskTracker, closing: &CancellationToken) {
        let shared = &self.gateway.0;
        let stack = routes::stack(shared);
        let places = Arc::new(Semaphore::new(shared.registry.descriptors.for_connections));
        while let Ok(place) = places.clone().acquire_owned().await {
            match self.listener.accept().await {
                Ok((stream, address)) => {
                    let (stack, closing) = (stack.clone(), closing.child_token());
                    let served = converse(stream, address, stack, shared.settings.lease, closing);
                    tasks.spawn(async move { (served.await, place) });
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(50)).await;
                }
            }
        }
    }
}

async fn converse(
    stream: TcpStream,
    address: SocketAddr,
    stack: Stack,
    stall_limit: Duration,
    closing: CancellationToken,
) {
    let socket = Socket::new(stream, stall_limit);
    let loans = Some(socket.loans());
    let peer = Peer { address, loans };
    let stack = Mutex::new(stack);
    let service = service_fn(move |mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        let answer = stack.lock().call(request);
        answer.map_ok(|answer| answer.map(|body| body.map_frame(|frame| frame.map_data(Uncopied))))
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIME)
            .max_buf_size(MAX_BUFFER)
            .writev(true)
            .serve_connection(TokioIo::new(socket), service)
    );
    // A client that leaves is no event of the gateway's.
    if closing
        .run_until_cancelled(connection.as_mut())
        .await
        .is_none()
    {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
