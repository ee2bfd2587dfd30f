//! The routes that see every reader and change the throttle.

use std::sync::Arc;

use axum::{
    Json,
    extract::{FromRequestParts, State},
};
use http::request::Parts;

use super::{
    error::Error,
    extract::{JsonBody, Nothing, Params},
    gateway::Shared,
};
use crate::{
    api::{ReaderStatus, Readers, ThrottleSetting},
    throttle::Rate,
};

/// Proof that the caller may use the admin routes.
pub struct Admin;

impl FromRequestParts<Arc<Shared>> for Admin {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self, Error> {
        shared.access.admit_admin(parts)?;
        Params::<Nothing>::of(parts).map(|_| Self)
    }
}

pub async fn readers(_: Admin, State(shared): State<Arc<Shared>>) -> Json<Readers> {
    let readers = shared
        .registry
        .all()
        .into_iter()
        .map(|reader| ReaderStatus {
            id: reader.id.to_string(),
            client: reader.client.clone(),
            store: reader.summary.store.clone(),
            directory: reader.summary.directory.clone(),
            size: reader.summary.size(),
            bytes_sent: reader.bytes_sent(),
            downloads: reader.transfers(),
            released: reader.is_released(),
            age_seconds: reader.age().as_secs_f64(),
            idle_seconds: reader.idle().as_secs_f64(),
        });
    Json(Readers {
        readers: readers.collect(),
    })
}

pub async fn throttle(_: Admin, State(shared): State<Arc<Shared>>) -> Json<ThrottleSetting> {
    let bytes_per_second = shared.throttle.rate().bytes_per_second();
    Json(ThrottleSetting { bytes_per_second })
}

pub async fn set_throttle(
    admin: Admin,
    shared: State<Arc<Shared>>,
    JsonBody(setting): JsonBody<ThrottleSetting>,
) -> Json<ThrottleSetting> {
    let rate = setting.bytes_per_second.map_or(Rate::OFF, Rate::new);
    shared.throttle.set_rate(rate);
    tracing::info!(%rate, "throttle changed");
    throttle(admin, shared).await
}
