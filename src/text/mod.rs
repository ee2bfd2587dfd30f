//! Text that crosses between people and the program: what they type, and what they are shown.

mod moment;
mod shown;
mod typed;

pub use moment::Moment;
pub use shown::{REDACTED, inert, inert_lines, is_unprintable, redact};
pub use typed::{parse_base_url, parse_period, parse_time};
