//! What the routes that use readers share: opening one, finding one, and starting a download.
//!
//! Files, blocks and archives all start through [`paced`], so none of them can miss the throttle.

use std::sync::Arc;

use axum::{extract::FromRequestParts, response::Response};
use http::request::Parts;
use url::Url;

use super::extract::{Caller, Captures, Nothing, Params};
use crate::{
    api::{Code, OpenRequest},
    digest::HashCache,
    disk::QueueError,
    reader::{Pin, Registry, Transfer},
    server::{error::Error, service::Download},
    store::{Root, StoreError},
    throttle::Share,
};

/// Up to here a request waits its turn, since plain curl would save a 429 as the file.
const MAX_WAITING: usize = 512;

pub struct ReaderContext {
    /// Without one, no request can open a reader.
    pub root: Option<Arc<Root>>,
    pub registry: Arc<Registry>,
    pub hashes: Arc<HashCache>,
    pub advertise: Option<Url>,
}

impl ReaderContext {
    /// Pins a snapshot and calls `prepare`, which may block, and then makes a reader. That comes
    /// after the wait for the disk, or a client that left meanwhile would hold one for a whole
    /// lease.
    pub(super) async fn open_reader(
        &self,
        which: OpenRequest,
        caller: &Caller,
        prepare: fn(&Pin),
    ) -> Result<Transfer, Error> {
        let root = self.root.clone().ok_or(StoreError::NothingYet)?;
        let registry = self.registry.clone();
        let pin = self.registry.disk.submit(move || {
            let store = root.choose(which.store.as_ref())?;
            let pin = registry.pin(&root, &store, which.index);
            pin.inspect(|pin| prepare(pin))
        });
        Ok(self.registry.lease(pin.await??, caller.address.clone())?)
    }
}

/// The reader that the path's `{id}` names, with its lease renewed.
pub struct Leased(pub Transfer);

impl FromRequestParts<Arc<ReaderContext>> for Leased {
    type Rejection = Error;

    async fn from_request_parts(
        parts: &mut Parts,
        context: &Arc<ReaderContext>,
    ) -> Result<Self, Error> {
        Params::<Nothing>::of(parts)?;
        let captures = Captures::from_request_parts(parts, context).await?;
        Ok(Self(context.registry.transfer(captures.get("id"))?))
    }
}

impl FromRequestParts<Arc<ReaderContext>> for Caller {
    type Rejection = Error;

    async fn from_request_parts(
        parts: &mut Parts,
        context: &Arc<ReaderContext>,
    ) -> Result<Self, Error> {
        Self::of(parts, context.advertise.as_ref())
    }
}

/// Refuses a download while it still can: once its body has begun, it can only wait for the disk.
pub fn check_disk_queue(transfer: &Transfer) -> Result<(), Error> {
    if transfer.disk.is_full() {
        return Err(QueueError::Full.into());
    }
    Ok(())
}

/// Puts the download that `respond` makes under the reader's share of the throttle.
pub fn paced(
    transfer: Transfer,
    respond: impl FnOnce(Transfer) -> Response,
) -> Result<Response, Error> {
    let share = transfer.reader.share.clone();
    if share.waiting() > MAX_WAITING {
        let detail = format!("over {MAX_WAITING} downloads of this reader await the throttle");
        return Err(Error::new(Code::EAgain, detail));
    }
    let mut response = respond(transfer);
    if response.status().is_success() {
        mark_download(&mut response, share);
    }
    Ok(response)
}

/// `ThrottleLayer` and the listener take it from here.
pub fn mark_download(response: &mut Response, share: Share) {
    response.extensions_mut().insert(share);
    response.extensions_mut().insert(Download);
}
