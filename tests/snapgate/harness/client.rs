//! An HTTP client for which every status is an answer. Each call has its own connection.

use std::io::Read;

use http::{HeaderMap, Request, request};
use serde_json::Value;
use ureq::{Agent, BodyReader};

use super::wait::PATIENCE;

pub(super) fn agent() -> Agent {
    Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .timeout_global(Some(PATIENCE))
        .build()
        .new_agent()
}

/// A request being put together.
pub struct Call {
    request: request::Builder,
    body: Option<String>,
}

impl Call {
    pub fn new(method: &str, url: &str) -> Self {
        Self {
            request: Request::builder().method(method).uri(url),
            body: None,
        }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.request = self.request.header(name, value);
        self
    }

    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub fn body(mut self, body: impl ToString) -> Self {
        self.body = Some(body.to_string());
        self
    }

    #[track_caller]
    pub fn send(self) -> Answer {
        let (answer, whole) = self.start().drain();
        assert!(whole, "the body was cut after {} bytes", answer.body.len());
        answer
    }

    /// Returns once the headers are in, leaving the body unread.
    #[track_caller]
    pub fn start(self) -> Download {
        let agent = agent();
        let response = match self.body {
            Some(body) => agent.run(self.request.body(body).unwrap()),
            None => agent.run(self.request.body(()).unwrap()),
        };
        let (head, body) = response.unwrap().into_parts();
        Download {
            answer: Answer {
                status: head.status.as_u16(),
                headers: head.headers,
                body: Vec::new(),
            },
            rest: body.into_reader(),
        }
    }
}

/// A body under way. Dropping it is a client that vanishes.
pub struct Download {
    answer: Answer,
    rest: BodyReader<'static>,
}

impl Download {
    /// Reads `count` more bytes, which proves that the body is flowing.
    #[track_caller]
    pub fn advance(&mut self, count: usize) {
        assert!(
            matches!(self.answer.status, 200 | 206),
            "status {}",
            self.answer.status
        );
        let mut piece = vec![0; count];
        self.rest.read_exact(&mut piece).unwrap();
        self.answer.body.extend(piece);
    }

    #[track_caller]
    pub fn finish(self) -> Vec<u8> {
        let (answer, whole) = self.drain();
        assert!(whole, "the body was cut after {} bytes", answer.body.len());
        answer.body
    }

    /// Asserts that the gateway ends the body early, and returns what came.
    #[track_caller]
    pub fn cut(self) -> Vec<u8> {
        let (answer, whole) = self.drain();
        assert!(!whole, "the body came whole: {} bytes", answer.body.len());
        answer.body
    }

    /// Reads what comes, and says whether that was the whole body.
    #[track_caller]
    pub fn drain(mut self) -> (Answer, bool) {
        let outcome = self
            .rest
            .read_to_end(&mut self.answer.body)
            .map_err(ureq::Error::from);
        assert!(
            !matches!(outcome, Err(ureq::Error::Timeout(_))),
            "the body hung"
        );
        (self.answer, outcome.is_ok())
    }
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{:.400}", self.text());
        self
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        match self.headers.get(name) {
            Some(value) => value.to_str().unwrap(),
            None => panic!("no {name} in {:?}", self.headers),
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Asserts all that every error promises, and returns its `detail`.
    #[track_caller]
    pub fn problem(self, status: u16, code: &str) -> String {
        let answer = self.expect(status);
        assert_eq!(answer.header("content-type"), "application/problem+json");
        let problem = answer.json();
        assert_eq!(problem["status"], status, "{problem}");
        assert_eq!(problem["code"], code, "{problem}");
        assert_eq!(problem["errno"], errno(code), "{problem}");
        if matches!(status, 429 | 503) {
            answer.header("retry-after").parse::<u32>().unwrap();
        }
        let detail = problem["detail"].as_str().unwrap();
        assert!(
            !detail.is_empty() && !detail.contains("/snapgate-test-"),
            "{problem}"
        );
        detail.to_owned()
    }
}

/// The numbers of JRaft's `RaftError`.
fn errno(code: &str) -> u32 {
    match code {
        "EREQUEST" => 1000,
        "ESTOP" => 1001,
        "EAGAIN" => 1002,
        "EPERM" => 1008,
        "EBUSY" => 1009,
        "ESTALE" => 1011,
        "ENOENT" => 1012,
        "EIO" => 1014,
        "EACCES" => 1016,
        _ => panic!("{code} is not one of the gateway's codes"),
    }
}
