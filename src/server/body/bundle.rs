//! The body of `/bundle`: a frame for each store, with all of its newest snapshot.
//!
//! Each is read whole and at once, so it needs no pin. Whatever is in the way leaves the store out,
//! and the client then opens a reader, which says why.

use std::{io::Read, sync::Arc};

use async_stream::try_stream;
use axum::body::Body;

use super::{json, pieces::from_stream};
use crate::{
    api::{BundleHeader, Description, MAX_BUNDLED_BYTES, MAX_BUNDLED_FILES},
    disk::{PieceHolder, Stat},
    format::{FileName, StoreName},
    reader::Registry,
    store::Root,
};

pub fn frames(root: Arc<Root>, registry: Arc<Registry>, stores: Vec<StoreName>) -> Body {
    let mut stores = stores.into_iter();
    from_stream(try_stream! {
        let _holder = PieceHolder::new();
        while stores.len() > 0 {
            let (root, totals) = (root.clone(), registry.totals.clone());
            let read = move || {
                let (mut piece, room) = (Vec::new(), PieceHolder::piece_size());
                for store in stores.by_ref() {
                    let most = MAX_BUNDLED_BYTES.min(room as u64);
                    let snapshot = read_newest(&root, &store, most);
                    let size = snapshot.as_ref().and_then(|it| it.0.size);
                    totals.count_sent(size.unwrap_or(0));
                    push_frame(&mut piece, snapshot);
                    if piece.len() >= room / 2 {
                        break;
                    }
                }
                (piece, stores)
            };
            let piece;
            (piece, stores) = registry.disk.wait_turn(read).await;
            yield piece.into();
        }
    })
}

fn push_frame(piece: &mut Vec<u8>, snapshot: Option<(Description, Vec<u8>)>) {
    let (description, contents) = snapshot
        .map_or_else(Default::default, |(description, contents)| {
            (json::to_vec(&description), contents)
        });
    let header = BundleHeader {
        description: description.len(),
        contents: contents.len(),
    };
    piece.extend(header.encode());
    let start = piece.len();
    piece.extend(description);
    piece.extend(contents);
    piece.extend(*blake3::hash(&piece[start..]).as_bytes());
}

/// With its files and then its meta file, if those have at `most` so many bytes. Blocks.
fn read_newest(root: &Root, store: &StoreName, most: u64) -> Option<(Description, Vec<u8>)> {
    let store = root.store(store).ok()?;
    let newest = store.directories().ok()?.pop()?;
    // A large meta file is not even parsed.
    most.checked_sub(store.stat_file(&newest, &FileName::meta()).ok()?.size())?;
    let snapshot = store.open(&newest).ok()?;
    let mut room = most.checked_sub(snapshot.meta.framed.len() as u64)?;
    if snapshot.meta.files.len() > MAX_BUNDLED_FILES {
        return None;
    }
    let (mut contents, mut stats) = (Vec::new(), Vec::new());
    for (position, name) in snapshot.meta.names().enumerate() {
        let (mut file, stat) = snapshot.open_file(name).ok()?;
        room = room.checked_sub(stat.size())?;
        let start = contents.len();
        contents.resize(start + stat.size() as usize, 0);
        file.read_exact(&mut contents[start..]).ok()?;
        if Stat::of(&file).ok()?.version() != stat.version() {
            return None;
        }
        stats.push(snapshot.check_size(position, stat).ok()?);
    }
    contents.extend(&snapshot.meta.framed);
    Some((Description::full(&snapshot.into_summary(stats)), contents))
}
