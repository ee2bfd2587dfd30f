//! Describing snapshots, from a meta file, a directory or a gateway, all in one form.

use std::{fs::File, path::Path, sync::Arc};

use super::remote::Remote;
use crate::{
    api::{Description, Entry, FileEntry},
    fetch::TransferError,
    format::{DirName, Meta, StoreName},
    store::{Defect, Root, StoreError, read_meta_file},
};

#[derive(Default)]
pub struct Inspected {
    pub entries: Vec<Entry>,
    /// One for each entry that is whole.
    pub metas: Vec<Arc<Meta>>,
    pub without_snapshot: Vec<StoreName>,
}

impl Inspected {
    fn add(&mut self, snapshot: Description, meta: Arc<Meta>) {
        self.entries.push(Entry::Whole(snapshot));
        self.metas.push(meta);
    }
}

pub fn meta_file(path: &Path) -> anyhow::Result<Inspected> {
    let meta = match read_meta_file(File::open(path)?) {
        Err(Defect::Meta(why)) => anyhow::bail!("it {why}"),
        Err(Defect::MetaFile(why)) => anyhow::bail!("it {why}"),
        meta => meta?,
    };
    let directory = DirName::new(meta.log_id.index, meta.format);
    let description = Description {
        files: Some(meta.files.iter().map(FileEntry::listed).collect()),
        ..Description::of_meta(StoreName::root(), directory, &meta)
    };
    let mut inspected = Inspected::default();
    inspected.add(description, meta.into());
    Ok(inspected)
}

pub fn directory(path: &Path) -> anyhow::Result<Inspected> {
    let mut inspected = Inspected::default();
    for (store, snapshot) in Root::new(path)?.survey(None)? {
        match snapshot {
            Ok(summary) => inspected.add(Description::full(&summary), summary.meta),
            Err(StoreError::Empty(_)) => inspected.without_snapshot.push(store),
            Err(error) => inspected.entries.push(Entry::new(store, Err(error))),
        }
    }
    Ok(inspected)
}

/// A listing has no files, so each snapshot is opened.
pub fn gateway(remote: &Remote) -> Result<Inspected, TransferError> {
    let catalog = remote.catalog(None)?;
    let mut inspected = Inspected {
        without_snapshot: catalog.without_snapshot,
        ..Inspected::default()
    };
    for entry in catalog.entries {
        let Entry::Whole(brief) = entry else {
            inspected.entries.push(entry);
            continue;
        };
        let opened = remote.retry().request(|| {
            let snapshot = remote
                .source
                .open(&brief.store, Some(brief.directory.index()))?;
            Ok((snapshot.meta()?, snapshot.description))
        });
        match opened {
            Ok((meta, mut description)) => {
                // They are for copying, and a directory shows neither.
                for file in description.files.iter_mut().flatten() {
                    (file.identity, file.holes) = Default::default();
                }
                inspected.add(description, meta.into());
            }
            Err(error) => inspected.entries.push(Entry::Broken {
                store: brief.store,
                directory: Some(brief.directory),
                error: error.to_string(),
            }),
        }
    }
    Ok(inspected)
}
