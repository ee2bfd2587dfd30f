//! The private parsers that the targets in `fuzz/` exercise.

pub use crate::{
    api::{BlocksRequest, Encoding, FrameHeader, Listing, Manifest, OpenRequest},
    digest::{Block, BlockSize},
    format::{
        DirName, FileName, LogId, META_FILE, Meta, Peer, Ports, StoreName, address, ticket::Ticket,
    },
    reader::ReaderId,
    server::Resource,
    text::{Moment, parse_base_url, parse_period, parse_time},
};
