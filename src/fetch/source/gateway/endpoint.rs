//! Requests to one URL, over connections that are kept for the next.

use std::{
    fmt,
    net::SocketAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::{Buf, Bytes};
use http::{Method, Request, header, response::Parts};
use http_body_util::Full;
use hyper::body::Incoming;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::timeout;
use url::{Position, Url};

use super::{client::Client, connection::Connection, problem};
use crate::{
    api,
    fetch::error::{Cause, TransferError},
};

/// Enough for two retransmitted SYNs.
const CONNECT_TIME: Duration = Duration::from_secs(3);
/// Releasing or renewing a reader is worth no longer a wait: its lease ends it anyway.
const BRIEF: Duration = Duration::from_secs(1);
/// A gateway's problems are far shorter.
const MAX_PROBLEM: usize = 64 << 10;
/// The manifest of the most files, with names of 170 bytes.
const MAX_JSON: usize = 64 << 20;

pub struct Endpoint {
    pub client: Arc<Client>,
    pub url: Url,
    /// One of the several addresses behind the URL's name.
    address: Option<SocketAddr>,
    idle: Mutex<Vec<Connection>>,
    /// How often a lease's renewal has heard that the gateway's throttle holds a download back.
    throttled: AtomicU64,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.base())?;
        match self.address {
            Some(address) => write!(f, " (at {})", address.ip()),
            None => Ok(()),
        }
    }
}

impl Endpoint {
    pub fn new(client: &Arc<Client>, url: Url, address: Option<SocketAddr>) -> Arc<Self> {
        Arc::new(Self {
            client: client.clone(),
            url,
            address,
            idle: Mutex::default(),
            throttled: AtomicU64::new(0),
        })
    }

    pub fn base(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    /// Makes a connection for the next request, or fails once `time` is up.
    pub fn connect_within(&self, time: Duration) -> Result<(), TransferError> {
        let connecting = async { timeout(time, self.connection()).await };
        let late = |_| Cause::Unreachable("the connection timed out".into()).at(self);
        self.keep(self.client.context.block_on(connecting)?.map_err(late)??);
        Ok(())
    }

    /// Returns once the head of a successful response has come.
    pub fn send(
        &self,
        method: Method,
        path: &str,
        json: Option<&impl Serialize>,
    ) -> Result<Response<'_>, TransferError> {
        let body = json.map(|it| serde_json::to_vec(it).expect("the wire types serialize"));
        let exchange = self.exchange(method, path, body.unwrap_or_default());
        let response = self.wait(exchange)?;
        if response.head.status.is_success() {
            return Ok(response);
        }
        let head = response.head.clone();
        let body = match response.bytes(MAX_PROBLEM) {
            Err(TransferError::Interrupted) => return Err(TransferError::Interrupted),
            body => body.unwrap_or_default(),
        };
        let names_a_reader = path.starts_with("/readers/") || path.starts_with("/files/");
        Err(self.failed(problem::cause_of(&head, &body, names_a_reader)))
    }

    /// A request with no body either way, which no interruption stops. Returns whether it succeeded.
    pub async fn send_briefly(&self, method: Method, path: &str) -> bool {
        match timeout(BRIEF, self.exchange(method, path, Vec::new())).await {
            Ok(Ok(response)) if response.head.status.is_success() => {
                if response
                    .head
                    .headers
                    .get(api::THROTTLED)
                    .is_some_and(|it| it == "true")
                {
                    self.throttled.fetch_add(1, Relaxed);
                }
                self.keep(response.connection);
                true
            }
            _ => false,
        }
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> Result<Response<'_>, TransferError> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url.path().trim_end_matches('/')))
            .header(
                header::HOST,
                &self.url[Position::BeforeHost..Position::AfterPort],
            )
            .header(
                header::USER_AGENT,
                concat!("snapgate/", env!("CARGO_PKG_VERSION")),
            );
        if let Some(token) = self.client.credentials.token() {
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", token.reveal()));
        }
        let request = request
            .body(Full::from(body))
            .map_err(|error| self.unusable(error))?;

        let mut connection = self.connection().await?;
        let response = connection.send(request).await;
        let (head, body) = response.map_err(|cause| self.failed(cause))?.into_parts();
        Ok(Response {
            endpoint: self,
            connection,
            head,
            body,
            piece: Bytes::new(),
            received: 0,
        })
    }

    async fn connection(&self) -> Result<Connection, TransferError> {
        let next_idle = || self.idle.lock().pop();
        while let Some(mut idle) = next_idle() {
            if idle.is_usable() {
                return Ok(idle);
            }
        }
        let credentials = &self.client.credentials;
        let tls = if self.url.scheme() == "https" {
            let host = self.url.host_str().unwrap_or_default();
            let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
            Some((
                credentials.tls()?,
                name.map_err(|error| self.unusable(error))?,
            ))
        } else if credentials.files.wants_tls() {
            return Err(Cause::Insecure.at(self));
        } else {
            None
        };
        let target = match self.address {
            Some(address) => format!("http://{address}"),
            None => self.url[..Position::AfterPort].to_owned(),
        };
        let target = target.parse().map_err(|error| self.unusable(error))?;
        // It must end before the wait for a response does, or nobody there would look like silence.
        let connect_time = CONNECT_TIME.min(self.silence() * 3 / 4);
        let opened = Connection::open(target, tls, connect_time).await;
        opened.map_err(|cause| self.failed(cause))
    }

    fn keep(&self, mut connection: Connection) {
        connection.note_idle();
        self.idle.lock().push(connection);
    }

    /// A third of the timeout, which leaves time for two more tries.
    pub fn silence(&self) -> Duration {
        self.client.context.timeout / 3
    }

    /// Waits for the network, but not through an interruption, or silence that the gateway does not
    /// put down to its throttle.
    fn wait<T>(
        &self,
        work: impl Future<Output = Result<T, TransferError>>,
    ) -> Result<T, TransferError> {
        self.client.context.block_on(async {
            let mut work = pin!(work);
            loop {
                let throttled = self.throttled.load(Relaxed);
                if let Ok(done) = timeout(self.silence(), &mut work).await {
                    return done;
                }
                if self.throttled.load(Relaxed) == throttled {
                    return Err(self.failed(Cause::Stalled(self.silence())));
                }
            }
        })?
    }

    fn unusable(&self, error: impl fmt::Display) -> TransferError {
        Cause::NotAGateway(format!("no request can be made of its URL: {error}")).at(self)
    }

    /// Makes sure that the next request does not fail for the same stale reason.
    fn failed(&self, cause: Cause) -> TransferError {
        if cause.is_refusal() {
            self.client.credentials.reload(&self.client.context);
        }
        // Whatever broke one connection has probably broken the idle ones too.
        if cause.is_refusal() || matches!(cause, Cause::Cut(_) | Cause::Stalled(_)) {
            self.idle.lock().clear();
        }
        cause.at(self)
    }
}

/// A response whose body is read as it arrives.
pub struct Response<'a> {
    endpoint: &'a Endpoint,
    /// Goes back to the endpoint only if the whole body was read.
    connection: Connection,
    head: Parts,
    body: Incoming,
    piece: Bytes,
    /// Bytes of the body so far.
    pub received: u64,
}

impl Response<'_> {
    /// Returns false at the body's end.
    fn next_piece(&mut self) -> Result<bool, TransferError> {
        // Letting go of the last piece first lets hyper use its buffer again.
        self.piece = Bytes::new();
        let endpoint = self.endpoint;
        let received = self.connection.receive(&mut self.body);
        let received = async { received.await.map_err(|cause| endpoint.failed(cause)) };
        let Some(piece) = endpoint.wait(received)? else {
            return Ok(false);
        };
        self.received += piece.len() as u64;
        self.piece = piece;
        Ok(true)
    }

    pub fn read_exact(&mut self, mut into: &mut [u8]) -> Result<(), TransferError> {
        while !into.is_empty() {
            if self.piece.is_empty() && !self.next_piece()? {
                return Err(self
                    .endpoint
                    .failed(Cause::Cut("the response ended early".into())));
            }
            let (now, rest) = into.split_at_mut(into.len().min(self.piece.len()));
            self.piece.copy_to_slice(now);
            into = rest;
        }
        Ok(())
    }

    pub fn read_array<const N: usize>(&mut self) -> Result<[u8; N], TransferError> {
        let mut array = [0; N];
        self.read_exact(&mut array).map(|()| array)
    }

    /// The rest of the body, which may have `limit` bytes.
    pub fn bytes(mut self, limit: usize) -> Result<Vec<u8>, TransferError> {
        let mut body = Vec::new();
        loop {
            if body.len() + self.piece.len() > limit {
                let limit = bytesize::ByteSize(limit as u64);
                let detail = format!("its answer is longer than the limit of {limit}");
                return Err(Cause::Broken(detail).at(self.endpoint));
            }
            body.extend_from_slice(&self.piece);
            if !self.next_piece()? {
                self.endpoint.keep(self.connection);
                return Ok(body);
            }
        }
    }

    /// Keeps the connection if the body ends here.
    pub fn finish(self) {
        let _ = self.bytes(0);
    }

    /// `what` names the body in an error.
    pub fn json<T: DeserializeOwned>(self, what: &str) -> Result<T, TransferError> {
        let endpoint = self.endpoint;
        let hash = self.head.headers.get(api::BLAKE3).cloned();
        let body = self.bytes(MAX_JSON)?;
        if hash.is_some_and(|hash| hash != blake3::hash(&body).to_hex().as_str()) {
            return Err(Cause::Corrupted(what.into()).at(endpoint));
        }
        let parsed = serde_json::from_slice(&body);
        parsed.map_err(|why| Cause::NotAGateway(format!("{what} is not valid: {why}")).at(endpoint))
    }
}
