//! Accepting connections, until the gateway has drained.
//!
//! It goes on accepting while it drains: open readers need new connections, and probes must see
//! the 503.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    net::{TcpListener, TcpSocket},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{connection::AcceptedConnection, table::ConnectionTable};
use crate::server::{StartError, service::Service};

/// How long responses that need no reader may take once the readers are done. They are small, and
/// Kubernetes kills the process 5 s after the default `--grace`.
const LAST_RESPONSES: Duration = Duration::from_secs(1);
/// Linux's default ceiling. A connection that overflows the queue waits a second to try again.
const ACCEPT_QUEUE: u32 = 4096;
/// `accept` fails at once for as long as descriptors are short, so without a pause it would spin.
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

pub struct Listener {
    service: Service,
    listener: TcpListener,
    /// With the port that it has got.
    pub address: SocketAddr,
}

impl Listener {
    pub fn bind(address: SocketAddr, service: Service) -> Result<Self, StartError> {
        let bind = || {
            let socket = match address {
                SocketAddr::V4(_) => TcpSocket::new_v4(),
                SocketAddr::V6(_) => TcpSocket::new_v6(),
            }?;
            socket.set_reuseaddr(true)?;
            // Accepted sockets inherit this.
            socket.set_nodelay(true)?;
            socket.bind(address)?;
            Ok((socket.local_addr()?, socket.listen(ACCEPT_QUEUE)?))
        };
        let (bound, listener) = bind().map_err(|cause| StartError::Listen(address, cause))?;
        Ok(Self {
            service,
            listener,
            address: bound,
        })
    }

    pub fn url(&self) -> String {
        match (self.service.tls)() {
            Some(_) => format!("https://{}", self.address),
            None => format!("http://{}", self.address),
        }
    }

    /// Serves until the gateway has `drained`.
    pub async fn run(self, drained: impl Future<Output = ()>) {
        let (tasks, closing) = (TaskTracker::new(), CancellationToken::new());
        tokio::select! {
            () = self.accept(&tasks, &closing) => {}
            () = drained => {}
        }
        closing.cancel();
        tasks.close();
        let _ = timeout(LAST_RESPONSES, tasks.wait()).await;
    }

    async fn accept(&self, tasks: &TaskTracker, closing: &CancellationToken) {
        let service = &self.service;
        let table = ConnectionTable::new(service.registry.descriptors.for_connections);
        loop {
            match self.listener.accept().await {
                Ok((stream, address)) => {
                    let connection = AcceptedConnection {
                        address,
                        router: service.router.clone(),
                        slot: table.admit().await,
                        backlog: Arc::default(),
                        handover: Arc::default(),
                        tls: (service.tls)(),
                        stall_limit: service.registry.limits.lease,
                        closing: closing.child_token(),
                    };
                    let handover = connection.handover.clone();
                    tasks.spawn(handover.run(Box::pin(connection.serve(stream))));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }
}
