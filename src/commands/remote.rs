//! The one gateway that `inspect` or `verify` is pointed at.

use std::{sync::Arc, time::Duration};

use url::Url;

use crate::{
    fetch::{
        Context, CredentialFiles, Retry, Timeouts, TransferError, Transport,
        copy::Workers,
        source::{
            Source,
            gateway::{Client, Credentials, GatewaySource},
        },
        stores::Catalog,
    },
    format::StoreName,
    throttle::Throttle,
};

pub struct Remote {
    pub source: Arc<dyn Source>,
    pub workers: Workers,
}

impl Remote {
    pub fn connect(url: Url, credentials: CredentialFiles) -> anyhow::Result<Self> {
        let transport = Transport::from(credentials);
        let credentials = Credentials::load(transport.credentials)?;
        let context = Context::new(transport.timeout, |_| ())?;
        Ok(Self {
            source: GatewaySource::at(
                &Client::new(
                    &context,
                    credentials,
                    Throttle::new(transport.throttle).share(),
                ),
                url,
            ),
            workers: Workers::new(&context, transport.connections),
        })
    }

    pub(super) fn catalog(&self, store: Option<&StoreName>) -> Result<Catalog, TransferError> {
        self.retry()
            .request(|| Catalog::of(self.source.clone(), store))
    }

    /// Somebody is waiting for the answer, so a gateway that is not there is not waited for.
    pub(super) fn retry(&self) -> Retry {
        let context = &self.workers.context;
        let timeouts = Timeouts {
            any: context.timeout,
            unreachable: Duration::ZERO,
            no_gateway: Duration::ZERO,
        };
        Retry::with_timeouts(context, timeouts)
    }
}
