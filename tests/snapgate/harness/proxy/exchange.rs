//! Just enough HTTP/1.1 for the proxy to read a request, forward it and frame the answer.

use std::io::{self, BufRead, Cursor, Read};
use std::time::Instant;

use crate::harness::{META, client};

type Headers = Vec<(String, String)>;

/// The steps of a fetch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    List,
    Open,
    Meta,
    Hashes,
    Sums,
    Bundle,
    Blocks,
    KeepAlive,
    Release,
    Other,
}

impl Route {
    fn of(method: &str, target: &str) -> Self {
        let last_segment = target.split('?').next().and_then(|p| p.rsplit('/').next());
        match (method, last_segment.unwrap_or_default()) {
            ("GET", "snapshots") => Self::List,
            ("POST", "readers") => Self::Open,
            ("GET", META) => Self::Meta,
            ("POST", "hashes") => Self::Hashes,
            ("POST", "sums") => Self::Sums,
            ("POST", "bundle") => Self::Bundle,
            ("POST", "blocks") => Self::Blocks,
            ("HEAD", "meta") => Self::KeepAlive,
            ("DELETE", _) => Self::Release,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub route: Route,
    pub arrived: Instant,
    pub(super) wire_size: usize,
    method: String,
    target: String,
    headers: Headers,
    pub body: Vec<u8>,
}

impl Request {
    /// The bytes of the ranges that it names.
    pub fn bytes_asked(&self) -> usize {
        let body: serde_json::Value = serde_json::from_slice(&self.body).unwrap();
        let ranges = body["ranges"].as_array().unwrap().iter();
        ranges
            .map(|it| it["count"].as_u64().unwrap() as usize)
            .sum()
    }

    pub(super) fn read(client: &mut impl BufRead) -> io::Result<Self> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if client.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut words = head.split(' ');
        let (method, target) = (words.next().unwrap(), words.next().unwrap());
        let fields = head.lines().skip(1).filter_map(|line| line.split_once(':'));
        let headers: Headers = fields
            .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
            .collect();
        let mut body = vec![0; content_length(&headers).unwrap_or(0)];
        client.read_exact(&mut body)?;
        Ok(Self {
            route: Route::of(method, target),
            arrived: Instant::now(),
            wire_size: head.len() + body.len(),
            method: method.to_owned(),
            target: target.to_owned(),
            headers,
            body,
        })
    }

    pub(super) fn forward(&self, upstream: &str) -> io::Result<Reply> {
        let mut request = http::Request::builder()
            .method(self.method.as_str())
            .uri(format!("{upstream}{}", self.target));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let agent = client::agent();
        let answer = match self.body.is_empty() && self.method != "POST" {
            true => agent.run(request.body(()).unwrap()),
            false => agent.run(request.body(&self.body[..]).unwrap()),
        };
        let (head, body) = answer.map_err(ureq::Error::into_io)?.into_parts();
        let headers = (head.headers.iter())
            .filter(|(name, _)| !matches!(name.as_str(), "connection" | "transfer-encoding"))
            .map(|(name, value)| (name.to_string(), value.to_str().unwrap().to_owned()))
            .collect();
        let status = head.status.as_u16();
        Ok(Reply::new(self, status, headers, body.into_reader()))
    }
}

pub(super) struct Reply {
    pub status: u16,
    pub body: Box<dyn Read>,
    headers: Headers,
    bodiless: bool,
}

impl Reply {
    pub fn new(to: &Request, status: u16, headers: Headers, body: impl Read + 'static) -> Self {
        Self {
            status,
            body: Box::new(body),
            headers,
            bodiless: to.method == "HEAD" || matches!(status, 204 | 304),
        }
    }

    pub fn set_header(&mut self, name: &str, value: &str) {
        self.headers.retain(|(other, _)| other != name);
        self.headers.push((name.to_owned(), value.to_owned()));
    }

    pub fn take_body(&mut self) -> io::Result<Vec<u8>> {
        let mut body = Vec::new();
        self.body.read_to_end(&mut body)?;
        Ok(body)
    }

    pub fn set_body(&mut self, body: Vec<u8>) {
        if !self.bodiless {
            self.set_header("content-length", &body.len().to_string());
            self.body = Box::new(Cursor::new(body));
        }
    }

    pub fn head(&self) -> Vec<u8> {
        let mut head = format!("HTTP/1.1 {} \r\n", self.status);
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        if self.chunked() {
            head += "transfer-encoding: chunked\r\n";
        }
        (head + "\r\n").into_bytes()
    }

    /// A piece of the body as it goes on the wire. An empty piece ends the body.
    pub fn frame(&self, piece: &[u8]) -> Vec<u8> {
        match self.chunked() {
            true => [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat(),
            false => piece.to_vec(),
        }
    }

    fn chunked(&self) -> bool {
        !self.bodiless && content_length(&self.headers).is_none()
    }
}

fn content_length(headers: &Headers) -> Option<usize> {
    let (_, value) = headers.iter().find(|(name, _)| name == "content-length")?;
    value.parse().ok()
}
