//! Strict extractors, whose refusals are problem details.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::extract::{ConnectInfo, FromRequest, FromRequestParts, Path, Request};
use bytes::Bytes;
use http::{StatusCode, request::Parts};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    access,
    connection::{Peer, Security},
    error::Error,
    gateway::Shared,
};
use crate::reader::Transfer;

pub const MAX_BODY: usize = 64 << 10;
const BODY_TIME: Duration = Duration::from_secs(30);

/// The query. An unknown or repeated parameter is refused: a misspelt `ofset` must not return the
/// wrong bytes.
pub struct Params<T = Nothing>(pub T);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

impl<T: DeserializeOwned> Params<T> {
    pub fn of(parts: &Parts) -> Result<T, Error> {
        let query = url::form_urlencoded::parse(parts.uri.query().unwrap_or("").as_bytes());
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(query))
            .map_err(|error| Error::bad_request(format!("bad query: {error}")))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        Self::of(parts).map(Self)
    }
}

/// A JSON object under any `Content-Type`, so that `curl -d` works. No body counts as `{}`.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Error;

    async fn from_request(mut request: Request, state: &S) -> Result<Self, Error> {
        axum::extract::DefaultBodyLimit::max(MAX_BODY).apply(&mut request);
        let late = "the body took longer than the limit of 30 seconds";
        let body = tokio::time::timeout(BODY_TIME, Bytes::from_request(request, state)).await;
        let body = body.map_err(|_| Error::request(StatusCode::REQUEST_TIMEOUT, late))??;
        let text = match body
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&body)
            .trim_ascii()
        {
            [] => b"{}",
            object @ [b'{', ..] => object,
            _ => return Err(Error::bad_request("bad body: it must be a JSON object")),
        };
        let bad = |error: &dyn std::error::Error| Error::bad_request(format!("bad body: {error}"));
        let mut json = serde_json::Deserializer::from_slice(text);
        let value = serde_path_to_error::deserialize(&mut json).map_err(|error| bad(&error))?;
        json.end().map_err(|error| bad(&error))?;
        Ok(Self(value))
    }
}

/// The reader that the path's `{id}` names, with its lease renewed.
pub struct Leased(pub Transfer);

impl FromRequestParts<Arc<Shared>> for Leased {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Error> {
        Params::<Nothing>::of(parts)?;
        // A router that ours is mounted in puts its own captures first.
        let Path(mut captures) = Path::<Vec<String>>::from_request_parts(parts, shared).await?;
        let id = captures.pop().unwrap_or_default();
        Ok(Self(shared.registry.transfer(&id)?))
    }
}

/// Who is calling, and the base of the URLs to give them.
pub struct Caller {
    pub address: String,
    pub base: String,
}

impl FromRequestParts<Arc<Shared>> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Error> {
        let peer = parts.extensions.get::<Peer>();
        let mounted = || Some(parts.extensions.get::<ConnectInfo<SocketAddr>>()?.0);
        let address = peer.map(|peer| peer.address).or_else(mounted);
        let base = match &shared.settings.advertise {
            Some(url) => url.as_str().trim_end_matches('/').to_owned(),
            None => {
                let forwarded = parts.headers.get("x-forwarded-proto");
                let secure = forwarded.is_some_and(|scheme| scheme == "https")
                    || peer.is_some_and(|peer| peer.security != Security::Plain);
                let scheme = if secure { "https" } else { "http" };
                let no_host = || Error::bad_request("the request needs a valid Host header");
                let host = access::host(&parts.uri, &parts.headers).ok_or_else(no_host)?;
                format!("{scheme}://{host}{}", mount_point(parts))
            }
        };
        Ok(Self {
            address: address.map_or_else(|| "unknown".into(), |address| address.to_string()),
            base,
        })
    }
}

/// Where another application has nested the router.
fn mount_point(parts: &Parts) -> &str {
    let original = original_path(parts);
    // At the mount point itself, our path is a `/` that the original lacks.
    let at_mount_point = (parts.uri.path() == "/").then_some(original);
    let prefix = original.strip_suffix(parts.uri.path());
    prefix.or(at_mount_point).unwrap_or("")
}

/// The path before an application that nests the router took its prefix off.
pub fn original_path(parts: &Parts) -> &str {
    let original = parts.extensions.get::<axum::extract::OriginalUri>();
    original.map_or(parts.uri.path(), |original| original.path())
}
