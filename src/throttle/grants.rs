//! A throttle that is somebody else's, and that only hands out grants, as JRaft's does.

use std::{fmt, time::Duration};

use futures_util::future::BoxFuture;

/// Each grant costs a round trip to its owner, which at this size limits no link.
const ASKED: u64 = 512 << 10;
/// JRaft's throttle refills in cycles of a tenth of a second or so, and does not say when.
const RETRY: Duration = Duration::from_millis(10);

type Ask = dyn Fn(u64) -> BoxFuture<'static, u64> + Send + Sync;

pub(crate) struct Grants(Box<Ask>);

impl Grants {
    /// `ask` gives up to as many bytes as it is asked for, and perhaps none.
    pub fn new(ask: impl Fn(u64) -> BoxFuture<'static, u64> + Send + Sync + 'static) -> Self {
        Self(Box::new(ask))
    }

    /// Waits for some bytes.
    pub(super) async fn next(&self) -> u64 {
        loop {
            match (self.0)(ASKED).await {
                0 => tokio::time::sleep(RETRY).await,
                granted => return granted.min(ASKED),
            }
        }
    }
}

impl fmt::Debug for Grants {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Grants")
    }
}
