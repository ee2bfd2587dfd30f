//! The one place where errors become HTTP.
//!
//! The layers below know no status codes. Each of their errors is given one of JRaft's codes here,
//! the code decides the status, and the client gets both as problem details.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header};

use crate::{
    api::{Code, ProblemDetails, Reason},
    disk::QueueError,
    reader::{Ending, ReadError, TooManyReaders},
    store::StoreError,
};

#[derive(Debug)]
pub struct Error {
    status: StatusCode,
    code: Code,
    detail: String,
    reason: Option<Reason>,
}

impl Error {
    pub fn new(code: Code, detail: impl ToString) -> Self {
        let status = match code {
            Code::ERequest => StatusCode::BAD_REQUEST,
            Code::EAcces => StatusCode::UNAUTHORIZED,
            Code::EPerm => StatusCode::FORBIDDEN,
            Code::ENoEnt => StatusCode::NOT_FOUND,
            Code::EStale => StatusCode::CONFLICT,
            Code::EAgain => StatusCode::TOO_MANY_REQUESTS,
            Code::EIo => StatusCode::INTERNAL_SERVER_ERROR,
            Code::EBusy | Code::EStop => StatusCode::SERVICE_UNAVAILABLE,
        };
        let detail = detail.to_string();
        Self {
            status,
            code,
            detail,
            reason: None,
        }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(Code::ERequest, detail)
    }

    pub fn tls_required() -> Self {
        Self {
            reason: Some(Reason::TlsRequired),
            ..Self::bad_request("this port speaks TLS; use https://")
        }
    }

    /// An `EREQUEST` for which HTTP has a status more exact than 400.
    pub fn request(status: StatusCode, detail: impl ToString) -> Self {
        Self {
            status,
            ..Self::bad_request(detail)
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let Self {
            status,
            code,
            detail,
            reason,
        } = self;
        if code == Code::EIo {
            tracing::warn!(detail, "request failed");
        }
        let problem = ProblemDetails {
            r#type: "about:blank".into(),
            title: status.canonical_reason().unwrap_or_default().into(),
            status: status.as_u16(),
            errno: code as u16,
            detail,
            code,
            reason,
        };
        let mut response = (status, Json(problem)).into_response();
        let mut set = |name, value| {
            response
                .headers_mut()
                .insert(name, HeaderValue::from_static(value));
        };
        set(header::CONTENT_TYPE, "application/problem+json");
        match code {
            Code::EAgain | Code::EBusy | Code::EStop => set(header::RETRY_AFTER, "1"),
            Code::EAcces => set(header::WWW_AUTHENTICATE, "Bearer realm=\"snapgate\""),
            _ => {}
        }
        response
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        use StoreError::*;
        let code = match error {
            _ if error.is_out_of_descriptors() => Code::EBusy,
            NoStore(_) | NothingYet | Empty(_) | NoSuchIndex(..) => Code::ENoEnt,
            SeveralStores(_) => Code::ERequest,
            Root(_) | Store(..) | Missing(_) | Inventory(..) | Broken { .. } => Code::EIo,
        };
        Self::new(code, error)
    }
}

impl From<TooManyReaders> for Error {
    fn from(error: TooManyReaders) -> Self {
        Self::new(Code::EBusy, error)
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::NoReader => Self::new(Code::ENoEnt, error),
            ReadError::Ended(why) => Self {
                reason: Some(reason_for(why)),
                ..Self::new(Code::ENoEnt, error)
            },
            ReadError::Changed(_) | ReadError::Deleted(_) => Self::new(Code::EStale, error),
            ReadError::Unopened(error) => error.into(),
            ReadError::Io(..) | ReadError::Damaged(_) => Self::new(Code::EIo, error),
        }
    }
}

fn reason_for(ending: Ending) -> Reason {
    match ending {
        Ending::Released => Reason::Released,
        Ending::Expired => Reason::Expired,
        Ending::TooOld => Reason::TooOld,
        Ending::Evicted => Reason::Evicted,
        Ending::DiskFull => Reason::DiskFull,
        Ending::Shutdown => Reason::Shutdown,
    }
}

impl From<QueueError> for Error {
    fn from(refused: QueueError) -> Self {
        match refused {
            QueueError::Full => Self::new(Code::EBusy, refused),
            QueueError::Stopped => Self::new(Code::EStop, refused),
        }
    }
}
