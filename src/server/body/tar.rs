//! A snapshot as a tar.
//!
//! It unpacks to `incoming/snapshot_<index>/`, where no node looks, with the meta file last: `tar`
//! can exit 0 on a stream that was cut.

use std::{
    cmp::Ordering,
    hash::{DefaultHasher, Hash, Hasher},
    io,
    ops::Range,
    sync::Arc,
};

use async_stream::try_stream;
use axum::body::Body;
use tar::EntryType;

use super::{
    batch::Batch,
    pieces::{PieceReader, from_stream},
};
use crate::{format::META_FILE, reader::Transfer, store::Summary};

/// Everything in a tar is padded to this.
const RECORD: u64 = 512;
/// 2000-01-01. A fixed time makes the same snapshot the same bytes on every gateway.
const MTIME: u64 = 946_684_800;

/// The tar as a sequence of parts, each of which is some bytes made here and then a file's. The
/// listed files come first, then the meta file, and the last part has no file.
pub struct Layout {
    summary: Arc<Summary>,
    /// Where each part ends.
    ends: Vec<u64>,
    /// A hash of the listed files' versions and modes.
    files: u64,
}

impl Layout {
    pub fn of(summary: &Arc<Summary>) -> Self {
        let mut files = DefaultHasher::new();
        for stat in &summary.stats {
            (stat.version(), stat.mode).hash(&mut files);
        }
        let mut end = 0;
        let ends = (0..summary.stats.len() + 2).map(|part| {
            end += preamble(summary, part).len() as u64 + file_size(summary, part);
            end
        });
        Self {
            ends: ends.collect(),
            summary: summary.clone(),
            files: files.finish(),
        }
    }

    /// What is equal only for tars with the same bytes.
    pub fn version(&self) -> impl Hash {
        let summary = &self.summary;
        let modes = (summary.directory_mode, summary.meta_stat.mode);
        (&summary.directory, summary.meta.blake3, modes, self.files)
    }

    pub fn size(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn body(self: Arc<Self>, transfer: Transfer, wanted: Range<u64>) -> Body {
        let mut batch = Batch::new(transfer.reader.share.clone());
        let mut pieces = PieceReader::new(Arc::new(transfer)).checking_record();
        // The wanted bytes of a stretch of the tar, counted from its start.
        let within = move |stretch: Range<u64>| {
            let clamp = |at: u64| at.clamp(stretch.start, stretch.end) - stretch.start;
            clamp(wanted.start)..clamp(wanted.end)
        };
        from_stream(try_stream! {
            let mut start = 0;
            for (part, &end) in self.ends.iter().enumerate() {
                if !within(start..end).is_empty() {
                    let preamble = preamble(&self.summary, part);
                    let content = start + preamble.len() as u64;
                    let shown = within(start..content);
                    batch.push(&preamble[shown.start as usize..shown.end as usize]);
                    let mut rest = within(content..end);
                    if part == self.summary.stats.len() {
                        let meta = &self.summary.meta.framed[rest.start as usize..rest.end as usize];
                        for record in meta.chunks(RECORD as usize) {
                            batch.push(record);
                            while let Some(frame) = batch.due().await {
                                yield frame;
                            }
                        }
                        rest.start = rest.end;
                    }
                    while let Some(frame) = batch.push_range(&mut pieces, part, &mut rest, None).await? {
                        yield frame;
                    }
                    while let Some(frame) = batch.due().await {
                        yield frame;
                    }
                }
                start = end;
            }
            yield batch.flush();
        })
    }
}

fn file_size(summary: &Summary, part: usize) -> u64 {
    match part.cmp(&summary.stats.len()) {
        Ordering::Less => summary.stats[part].size(),
        Ordering::Equal => summary.meta.framed.len() as u64,
        Ordering::Greater => 0,
    }
}

/// What comes between the file before `part` and its own: padding and headers, or the tar's end.
fn preamble(summary: &Summary, part: usize) -> Vec<u8> {
    let padding = |size: u64| vec![0; (size.next_multiple_of(RECORD) - size) as usize];
    let entry = |kind, name: &str, mode: u32, size: u64| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_mtime(MTIME);
        header.set_uid(0);
        header.set_gid(0);
        let mut tar = tar::Builder::new(Vec::new());
        let path = format!("incoming/{}/{name}", summary.directory);
        tar.append_data(&mut header, path, io::empty())
            .expect("names are clean and relative");
        std::mem::take(tar.get_mut())
    };
    let before = match part.checked_sub(1) {
        Some(previous) => padding(file_size(summary, previous)),
        None => entry(EntryType::Directory, "", summary.directory_mode | 0o700, 0),
    };
    let file = |name, mode: u32| {
        entry(
            EntryType::Regular,
            name,
            mode | 0o600,
            file_size(summary, part),
        )
    };
    let own = match part.cmp(&summary.stats.len()) {
        Ordering::Less => file(
            summary.meta.files[part].name.as_str(),
            summary.stats[part].mode,
        ),
        Ordering::Equal => file(META_FILE, summary.meta_stat.mode),
        Ordering::Greater => vec![0; 2 * RECORD as usize],
    };
    [before, own].concat()
}
