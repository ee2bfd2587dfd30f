//! Opening, describing and releasing readers.
//!
//! None of these is paced: they are small, and a client must be able to start and stop at any rate.

use std::{iter, sync::Arc};

use axum::{
    extract::State,
    response::{IntoResponse, Response},
};
use http::{HeaderName, StatusCode, header};

use super::{
    context::{Leased, ReaderContext},
    extract::{Caller, JsonBody, Params},
};
use crate::{
    api::{self, OpenRequest, ReaderTerms},
    reader::{Pin, Transfer},
    server::{
        body::{json::ManifestStart, pieces},
        error::Error,
    },
};

pub async fn open(
    State(context): State<Arc<ReaderContext>>,
    _: Params,
    caller: Caller,
    JsonBody(which): JsonBody<OpenRequest>,
) -> Result<Response, Error> {
    let transfer = context
        .open_reader(which, &caller, prepare_manifest)
        .await?;
    let location = [(header::LOCATION, reader_uri(&transfer, &caller))];
    let manifest = manifest(&context, &transfer, &caller)?;
    Ok((StatusCode::CREATED, location, manifest).into_response())
}

/// Serialises the file table. Blocks.
pub fn prepare_manifest(pin: &Pin) {
    ManifestStart::of(pin);
}

pub async fn describe(
    State(context): State<Arc<ReaderContext>>,
    caller: Caller,
    Leased(transfer): Leased,
) -> Result<Response, Error> {
    manifest(&context, &transfer, &caller)
}

pub async fn meta(Leased(transfer): Leased) -> impl IntoResponse {
    let message = transfer.reader.summary.meta.message.clone();
    let is_throttled = transfer.reader.share.waiting() > 0;
    let headers = [
        (header::CONTENT_TYPE, "application/x-protobuf".into()),
        (header::CONTENT_LENGTH, message.len().to_string()),
        (
            HeaderName::from_static(api::THROTTLED),
            is_throttled.to_string(),
        ),
    ];
    (headers, pieces::shared(iter::once(message)))
}

pub async fn release(Leased(transfer): Leased) -> StatusCode {
    transfer.reader.release();
    StatusCode::NO_CONTENT
}

fn reader_uri(transfer: &Transfer, caller: &Caller) -> String {
    format!("{}/readers/{}", caller.base, transfer.reader.id)
}

/// Does not block, since [`prepare_manifest`] has run.
fn manifest(
    context: &ReaderContext,
    transfer: &Transfer,
    caller: &Caller,
) -> Result<Response, Error> {
    let (id, pin) = (transfer.reader.id, transfer.pin()?);
    let terms = ReaderTerms {
        id: id.to_string(),
        uri: format!("{}/files/{id}", caller.base),
        reader_uri: reader_uri(transfer, caller),
        lease_seconds: context.registry.limits.lease.as_secs(),
        advertised: context.advertise.is_some(),
        features: vec![api::FRESH_HASHES.into(), api::SUMS.into()],
        unpinned: pin.unpinned(),
    };
    Ok(ManifestStart::of(&pin).respond(&terms))
}
