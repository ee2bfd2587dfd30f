//! Tower middleware that paces response bodies: evenly, fairly, and at a rate that can change.
//!
//! A response is paced when it carries a [`Share`] among its extensions. Shares split the rate
//! equally, however many responses each has, and what one leaves goes to the others.
//!
//! ```
//! use axum::{Extension, Router, routing::get};
//! use snapgate::throttle::{Throttle, ThrottleLayer};
//!
//! let throttle = Throttle::new("50 MiB/s".parse()?);
//! let backups = throttle.share();
//! let app: Router = Router::new()
//!     .route("/backup", get(|| async { (Extension(backups), vec![0u8; 1 << 20]) }))
//!     .route("/health", get(|| async { "never paced" }))
//!     .layer(ThrottleLayer);
//!
//! // Also slows the downloads under way.
//! throttle.set_rate("10 MiB/s".parse()?);
//! # Ok::<(), snapgate::throttle::RateError>(())
//! ```

mod body;
mod grants;
mod layer;
mod pacer;
mod rate;

pub use body::PacedBody;
pub(crate) use grants::Grants;
pub use layer::{Paced, PacedFuture, ThrottleLayer};
pub use pacer::{Share, Throttle};
pub use rate::{Rate, RateError};
