//! JSON that is serialised once for all of its clients, and sent with its hash.
//!
//! A flipped digit in a size would still parse, so the body's hash goes with it.

use std::{ops::Range, sync::Arc};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use serde::Serialize;

use super::pieces;
use crate::{
    api::{self, Description, FileEntry, ReaderTerms},
    digest::IdentityHash,
    disk::sparse::{self, LONG_HOLE, MAX_LONG_HOLES},
    reader::Pin,
};

/// A file table grows in chunks of this size, so that it is never copied to make room.
const CHUNK: usize = 64 << 10;
/// With more files, or a longer meta file, identities could take a manifest past its limit of 64 MiB.
const IDENTIFIED_FILES: usize = 100_000;
const IDENTIFIED_META: usize = 16 << 20;

pub fn to_vec(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the wire types serialize")
}

pub fn respond(hash: blake3::Hash, length: usize, body: Body) -> Response {
    let headers = [
        ("content-type", "application/json".into()),
        ("content-length", length.to_string()),
        (api::BLAKE3, hash.to_string()),
    ];
    (headers, body).into_response()
}

/// The start of every manifest of one snapshot. A reader's own fields come last, so that the start
/// is also hashed only once.
#[derive(Default)]
pub struct ManifestStart {
    chunks: Vec<Bytes>,
    hasher: blake3::Hasher,
}

impl ManifestStart {
    /// The first call for a pin blocks.
    pub fn of(pin: &Pin) -> Arc<Self> {
        pin.derived(|_| Self::make(pin))
    }

    fn make(pin: &Pin) -> Self {
        let (mut start, summary) = (Self::default(), &pin.summary);
        let mut holes_left = MAX_LONG_HOLES;
        let has_room =
            summary.stats.len() <= IDENTIFIED_FILES && summary.meta.framed.len() <= IDENTIFIED_META;
        let mut chunk = to_vec(&Description::without_files(summary));
        // The object's closing brace gives way to more fields.
        chunk.pop();
        chunk.extend(br#","files":["#);
        for position in 0..summary.stats.len() {
            if position > 0 {
                chunk.push(b',');
            }
            let mut holes = long_holes(pin, position);
            holes.truncate(holes_left);
            holes_left -= holes.len();
            let entry = FileEntry {
                identity: IdentityHash::of(&summary.stats[position]).filter(|_| has_room),
                holes: holes.into(),
                ..FileEntry::of(summary, position)
            };
            serde_json::to_writer(&mut chunk, &entry).expect("the wire types serialize");
            if chunk.len() >= CHUNK {
                start.push(&chunk);
                chunk.clear();
            }
        }
        chunk.push(b']');
        start.push(&chunk);
        start
    }

    fn push(&mut self, chunk: &[u8]) {
        self.hasher.update(chunk);
        self.chunks.push(Bytes::copy_from_slice(chunk));
    }

    /// The whole manifest of one reader.
    pub fn respond(self: Arc<Self>, reader: &ReaderTerms) -> Response {
        let mut end = to_vec(reader);
        // In place of the opening brace.
        end[0] = b',';
        let mut hasher = self.hasher.clone();
        hasher.update(&end);
        let start = (0..self.chunks.len()).map(move |number| self.chunks[number].clone());
        let body = pieces::shared(start.chain([end.into()]));
        respond(hasher.finalize(), hasher.count() as usize, body)
    }
}

/// None if the file has changed, which the first request for its blocks will then be told.
fn long_holes(pin: &Pin, position: usize) -> Vec<Range<u64>> {
    let stat = &pin.summary.stats[position];
    if stat.size() - stat.space() < LONG_HOLE {
        return Vec::new();
    }
    let holes = pin.with_file(position, |file| sparse::long_holes(file, stat.size()));
    holes.unwrap_or_default()
}
