//! Turning ranges of pinned files into response bodies.
//!
//! Bytes are copied, then checked, then sent. `sendfile` would spare the copy, but a socket that
//! holds the page cache's pages sends whatever they contain later, after our last check.
//!
//! Each body is a stream that reads top to bottom: [`blocks::frames`], [`hashes::of_blocks`],
//! [`hashes::checksums`], [`sums::of_blocks`], [`tar::Layout::body`] and [`pieces::file`]. They send
//! files' bytes through [`pieces::PieceReader`], and all but the last gather what is small in a [`batch::Batch`].
//! A body that fails is cut short, since its status has been sent.

mod batch;
pub mod blocks;
pub mod bundle;
pub mod hashes;
pub mod json;
pub mod pieces;
mod record_check;
pub mod sums;
pub mod tar;
