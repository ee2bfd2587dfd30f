//! One client's connection: the TLS handshake if there is one, and then hyper.
//!
//! A client that leaves or misbehaves is no event of the gateway's, so nothing here returns or logs
//! an error.

use std::{net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::{Router, response::IntoResponse};
use futures_util::{
    TryFutureExt,
    future::{Either, ok},
};
use http::{Method, Request};
use http_body::Body;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::sync::CancellationToken;
use tower::Service;

use super::{
    backlog::{Backlog, BackloggedBody},
    handover::Handover,
    socket::Socket,
    table::Slot,
};
use crate::{
    api::Code,
    server::{
        access::{CLOSE, ClientCertificate, ConnectionInfo, Encryption, is_probe},
        error::Error,
        service::Download,
    },
};

/// For a handshake, and for a request's headers. It is also how long an idle connection is kept.
/// It is hyper's default; idle connections are evicted sooner when their slots are needed.
const HEADER_TIME: Duration = Duration::from_secs(30);
/// The most that hyper buffers either way, and so the limit on a request's headers. Its default of
/// some 400 KiB would let sixty connections take all the memory that the table has.
const MAX_BUFFER: usize = 64 << 10;
/// The first byte of every TLS connection.
const TLS_HANDSHAKE: u8 = 0x16;

pub struct AcceptedConnection {
    pub address: SocketAddr,
    pub router: Router,
    pub slot: Arc<Slot>,
    pub backlog: Arc<Backlog>,
    pub handover: Arc<Handover>,
    pub tls: Option<Arc<ServerConfig>>,
    /// How long the client may read nothing.
    pub stall_limit: Duration,
    /// Cancelled when the gateway is about to exit.
    pub closing: CancellationToken,
}

/// What a client of a TLS port turned out to speak.
enum Handshake {
    Tls(Box<TlsStream<Socket>>),
    Plain(Socket),
}

impl AcceptedConnection {
    pub async fn serve(mut self, stream: TcpStream) {
        let entry = self.slot.entry.clone();
        let served = async {
            let Some(tls) = self.tls.take() else {
                let socket = self.socket(stream);
                return self.serve_http(socket, Encryption::Plain, None).await;
            };
            // Boxed, so that plain connections do not carry the size of TLS's state.
            Box::pin(self.serve_tls(stream, tls)).await;
        };
        entry.evicted.run_until_cancelled(served).await;
    }

    fn socket(&self, stream: TcpStream) -> Socket {
        Socket::new(
            stream,
            self.stall_limit,
            self.slot.clone(),
            self.backlog.clone(),
            self.handover.clone(),
        )
    }

    async fn serve_tls(self, stream: TcpStream, tls: Arc<ServerConfig>) {
        let handshake = timeout(HEADER_TIME, self.handshake(stream, tls));
        let Some(Ok(Ok(handshake))) = self.closing.run_until_cancelled(handshake).await else {
            return;
        };
        match handshake {
            Handshake::Tls(stream) => {
                let chain = stream.get_ref().1.peer_certificates();
                let certificate = chain.and_then(ClientCertificate::new).map(Arc::new);
                self.serve_http(stream, Encryption::Tls, certificate).await;
            }
            Handshake::Plain(socket) => {
                self.serve_http(socket, Encryption::PlainOnTlsPort, None)
                    .await
            }
        }
    }

    async fn handshake(
        &self,
        stream: TcpStream,
        tls: Arc<ServerConfig>,
    ) -> std::io::Result<Handshake> {
        let mut first = [0];
        stream.peek(&mut first).await?;
        let socket = self.socket(stream);
        if first != [TLS_HANDSHAKE] {
            return Ok(Handshake::Plain(socket));
        }
        self.slot.charge_tls();
        let stream = TlsAcceptor::from(tls).accept(socket).await?;
        Ok(Handshake::Tls(Box::new(stream)))
    }

    async fn serve_http(
        self,
        io: impl AsyncRead + AsyncWrite + Unpin,
        encryption: Encryption,
        certificate: Option<Arc<ClientCertificate>>,
    ) {
        let info = ConnectionInfo {
            address: self.address,
            encryption,
            certificate,
        };
        let service = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(info.clone());
            let response = match admit(&request, encryption, &self.slot) {
                Ok(()) => Either::Left(self.router.clone().call(request)),
                Err(refusal) => Either::Right(ok(([CLOSE], refusal).into_response())),
            };
            let (slot, backlog) = (self.slot.clone(), self.backlog.clone());
            let handover = &self.handover;
            response.map_ok(move |response| {
                if response.extensions().get::<Download>().is_some() {
                    handover.note_download();
                }
                // A body that knows its size was made in memory for this client alone.
                if let Some(size) = response.body().size_hint().exact() {
                    slot.charge_buffers(size as usize);
                }
                let active = slot.begin_response(response.status().is_success());
                response.map(|body| BackloggedBody::new(body, backlog, active))
            })
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEADER_TIME)
                .max_buf_size(MAX_BUFFER)
                .writev(true)
                // The buffer's limit is looked at only between reads, which can be longer.
                .max_header_size(MAX_BUFFER)
                .serve_connection(TokioIo::new(io), service)
        );
        let finished = self.closing.run_until_cancelled(connection.as_mut()).await;
        if finished.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}

/// The refusals that are about the connection. Those about the request are the guard's.
fn admit(request: &Request<Incoming>, encryption: Encryption, slot: &Slot) -> Result<(), Error> {
    if encryption == Encryption::PlainOnTlsPort {
        return Err(Error::tls_required());
    }
    // Releasing a reader is how a client makes room.
    if is_probe(request.uri()) || request.method() == Method::DELETE || slot.has_room() {
        return Ok(());
    }
    let full = "the gateway is at its limit of connections; try again shortly";
    Err(Error::new(Code::EBusy, full))
}
