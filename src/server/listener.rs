//! Accepting connections, until the gateway has drained.

use std::{net::SocketAddr, time::Duration};

use tokio::{
    net::{TcpListener, TcpSocket},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Gateway, StartError, connection::Connection, crowd::Crowd, routes};

/// How long answers that need no reader may take once the readers are done.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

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
        let scheme = if gateway.0.access.tls().is_some() {
            "https"
        } else {
            "http"
        };
        let url = format!("{scheme}://{bound}");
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
        let crowd = Crowd::new(shared.registry.descriptors.for_connections);
        loop {
            match self.listener.accept().await {
                Ok((stream, address)) => {
                    let connection = Connection {
                        address,
                        stack: stack.clone(),
                        place: crowd.admit().await,
                        tls: shared.access.tls(),
                        stall_limit: shared.settings.lease,
                        closing: closing.child_token(),
                    };
                    tasks.spawn(connection.serve(stream));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(50)).await;
                }
            }
        }
    }
}
