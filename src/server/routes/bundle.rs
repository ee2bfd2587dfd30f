//! Downloading many small snapshots at once, with no reader.

use std::sync::Arc;

use axum::{
    Extension,
    extract::State,
    response::{IntoResponse, Response},
};
use http::header;

use super::{
    conditional::OCTETS,
    context::ReaderContext,
    extract::{Caller, JsonBody, Params},
};
use crate::{
    api::BundleRequest,
    server::{body, error::Error},
    store::StoreError,
};

pub async fn download(
    State(context): State<Arc<ReaderContext>>,
    _: Params,
    caller: Caller,
    JsonBody(BundleRequest { stores }): JsonBody<BundleRequest>,
) -> Result<Response, Error> {
    let root = context.root.clone().ok_or(StoreError::NothingYet)?;
    let registry = context.registry.clone();
    // It is refused where a new reader would be: while the queue is full, or the gateway drains.
    registry.disk.submit(|| ()).await?;
    if !stores.is_empty() {
        tracing::info!(client = caller.address, stores = stores.len(), "bundle");
    }
    // `ThrottleLayer` takes it from here.
    let share = Extension(registry.throttle.share());
    let body = body::bundle::frames(root, registry, stores);
    Ok(([(header::CONTENT_TYPE, OCTETS)], share, body).into_response())
}
