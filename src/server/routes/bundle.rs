//! Downloading many small snapshots at once, with no reader.

use std::sync::Arc;

use axum::{
    extract::State,
    response::{IntoResponse, Response},
};
use http::header;

use super::{
    conditional::OCTETS,
    context::{ReaderContext, mark_download},
    extract::{Caller, JsonBody, Params},
};
use crate::{
    api::{BundleRequest, MAX_BUNDLED_STORES},
    server::{body, error::Error},
    store::StoreError,
};

pub async fn download(
    State(context): State<Arc<ReaderContext>>,
    _: Params,
    caller: Caller,
    JsonBody(BundleRequest { stores }): JsonBody<BundleRequest>,
) -> Result<Response, Error> {
    if stores.len() > MAX_BUNDLED_STORES {
        let detail = format!("a bundle has at most {MAX_BUNDLED_STORES} stores");
        return Err(Error::bad_request(detail));
    }
    let root = context.root.clone().ok_or(StoreError::NothingYet)?;
    let registry = context.registry.clone();
    // It is refused where a new reader would be: while the queue is full, or the gateway drains.
    registry.disk.submit(|| ()).await?;
    if !stores.is_empty() {
        tracing::info!(client = caller.address, stores = stores.len(), "bundle");
    }
    let share = registry.throttle.share();
    let body = body::bundle::frames(root, registry, stores);
    let mut response = ([(header::CONTENT_TYPE, OCTETS)], body).into_response();
    mark_download(&mut response, share);
    Ok(response)
}
