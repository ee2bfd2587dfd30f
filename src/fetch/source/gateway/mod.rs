//! A snapgate gateway as a source.
//!
//! From the top: this file lists and opens snapshots, `reader` gets hashes and blocks, `bundle` small
//! snapshots whole, `endpoint` sends requests to one URL and reads its responses, `connection` is one socket, and `client` is
//! what all of them share.

mod bundle;
mod client;
mod compression;
mod connection;
mod endpoint;
mod problem;
mod reader;

use std::{fmt, net::SocketAddr, sync::Arc, time::Duration};

pub use client::{Client, Credentials};
use endpoint::Endpoint;
use http::Method;
use reader::GatewayReader;
use url::Url;

use super::remote::{RemoteSnapshot, Source};
use crate::{
    api::{Description, Listing, Manifest, OpenRequest},
    fetch::error::{Cause, TransferError},
    format::StoreName,
};

/// More than any Raft group has members. Each gets a thread while they are asked.
const MAX_ADDRESSES: usize = 64;

pub struct GatewaySource(Arc<Endpoint>);

impl GatewaySource {
    pub fn at(client: &Arc<Client>, url: Url) -> Arc<dyn Source> {
        Arc::new(Self(Endpoint::new(client, url, None)))
    }

    /// A source for each address behind the URL's name, as a headless Service has one for each pod.
    pub fn all_behind(client: &Arc<Client>, url: &Url) -> Vec<Arc<dyn Source>> {
        let mut addresses = url.socket_addrs(|| None).unwrap_or_default();
        addresses.sort();
        addresses.dedup();
        // A dual-stack gateway is in both families, and must count once.
        let (v4, v6): (Vec<_>, Vec<_>) = addresses.into_iter().partition(SocketAddr::is_ipv4);
        let family = if v6.len() > v4.len() { v6 } else { v4 };
        if family.len() < 2 {
            return vec![Self::at(client, url.clone())];
        }
        let source =
            |address| Arc::new(Self(Endpoint::new(client, url.clone(), Some(address)))) as _;
        family.into_iter().take(MAX_ADDRESSES).map(source).collect()
    }
}

impl fmt::Display for GatewaySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Source for GatewaySource {
    fn list(&self, store: Option<&StoreName>) -> Result<Option<Listing>, TransferError> {
        let mut path = "/snapshots".to_owned();
        if let Some(store) = store {
            let query = serde_urlencoded::to_string([("store", store)]);
            path += &format!("?{}", query.expect("a name is text"));
        }
        match self.0.send(Method::GET, &path, None::<&()>) {
            Err(TransferError::Source {
                cause: Cause::NotFound(detail),
                ..
            }) => match store {
                Some(_) => Ok(None),
                None => Err(Cause::NotAGateway(detail).at(self)),
            },
            response => response?.json("the list of snapshots").map(Some),
        }
    }

    fn open(&self, store: &StoreName, index: Option<u64>) -> Result<RemoteSnapshot, TransferError> {
        let store = Some(store.clone());
        let response = self.0.send(
            Method::POST,
            "/readers",
            Some(&OpenRequest { store, index }),
        )?;
        hold(&self.0, response.json("the manifest")?)
    }

    fn bundle(
        &self,
        stores: &[StoreName],
        take: &mut dyn FnMut(RemoteSnapshot),
    ) -> Result<(), TransferError> {
        bundle::download(&self.0, stores, take)
    }
}

/// One reader that somebody else has opened, on a server that opens none for its clients.
pub struct PinnedSource {
    endpoint: Arc<Endpoint>,
    id: String,
}

impl PinnedSource {
    /// Fails unless the server is reached, and has proved who it is, within `time`.
    pub fn connect(
        client: &Arc<Client>,
        url: Url,
        id: String,
        time: Duration,
    ) -> Result<Self, TransferError> {
        let endpoint = Endpoint::new(client, url, None);
        endpoint.connect_within(time)?;
        Ok(Self { endpoint, id })
    }

    pub fn open(&self) -> Result<RemoteSnapshot, TransferError> {
        let path = format!("/readers/{}", self.id);
        let response = self.endpoint.send(Method::GET, &path, None::<&()>)?;
        hold(&self.endpoint, response.json("the manifest")?)
    }
}

impl fmt::Display for PinnedSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.endpoint.fmt(f)
    }
}

/// Takes charge of the manifest's reader.
fn hold(endpoint: &Arc<Endpoint>, manifest: Manifest) -> Result<RemoteSnapshot, TransferError> {
    let description = Description {
        files: manifest.files,
        ..manifest.snapshot
    };
    let names = description.files.iter().flatten().map(|it| it.name.clone());
    let reader = GatewayReader::hold(endpoint, manifest.reader, names.collect())?;
    RemoteSnapshot::new(description, Box::new(reader))
}
