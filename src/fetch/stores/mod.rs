//! The policy: which stores to copy, from whom, what is refused, and what is kept.
//!
//! `round` asks the sources what they have (`catalog`), fits their names into DEST (`names`), and
//! runs a `job` for each store. A job takes its decisions from three modules that touch neither
//! disk nor network, and so are tested as tables: `offers`, `refusal` and `retention`. It carries them
//! out in `update` and `target`. In a backup, `books` keeps the inventory, and `sparing` tells it
//! what `--keep` must leave.

mod batch;
mod books;
mod catalog;
mod error;
mod holdings;
mod inventory_file;
mod job;
mod metrics;
mod names;
mod offers;
mod outcome;
mod refusal;
mod retention;
mod round;
mod sparing;
mod target;
mod update;

pub use catalog::Catalog;
pub use error::FetchError;
pub use metrics::write_metrics;
pub use names::Naming;
pub use outcome::{Outcome, Status};
pub use round::Fetch;
