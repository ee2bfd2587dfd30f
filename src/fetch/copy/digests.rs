//! The hash of each whole file of a copy, made from the hashes that verified its blocks.

use crate::{
    digest::{FileHash, FileHasher, HashKind},
    fetch::{
        error::{Cause, TransferError},
        source::{RemoteFile, RemoteSnapshot},
    },
};

/// Up to this many bytes of a snapshot's holes are hashed as zeros, which takes a quarter of a
/// second, so that its record has the hashes that `b3sum` prints.
const HOLES_WORTH_HASHING: u64 = 1 << 30;

/// One hasher for each of a snapshot's files, by position.
pub struct Digests(Vec<FileHasher>);

impl Digests {
    pub fn for_files(files: &[RemoteFile]) -> Self {
        let holes = |it: &RemoteFile| it.size.saturating_sub(it.allocated.unwrap_or(it.size));
        let has_many_holes = files.iter().map(holes).sum::<u64>() > HOLES_WORTH_HASHING;
        let hasher = |file: &RemoteFile| {
            let kind = match &file.recorded {
                Some(recorded) => recorded.kind,
                None if has_many_holes && holes(file) > file.size / 2 => HashKind::Sparse,
                None => HashKind::Plain,
            };
            FileHasher::new(kind, file.size)
        };
        Self(files.iter().map(hasher).collect())
    }

    pub fn of(&self, position: usize) -> &FileHasher {
        &self.0[position]
    }

    /// The hashes, once every block is verified. A block's hash shows that it is what the source
    /// has now. If the source is a backup, only these show that it is what was backed up.
    pub fn finish(self, remote: &RemoteSnapshot) -> Result<Vec<FileHash>, TransferError> {
        let finish = |(hasher, file): (&FileHasher, &RemoteFile)| {
            let hash = hasher.finish().expect("every block has been verified");
            if file.recorded.as_deref().is_some_and(|it| *it != hash) {
                let (directory, name) = (&remote.description.directory, &file.name);
                let why = format!(
                    "{directory} lists {name:?}, which is damaged: it has changed there since its \
                     hash was recorded"
                );
                return Err(Cause::Broken(why).at(&remote.reader));
            }
            Ok(hash)
        };
        self.0.iter().zip(&remote.files).map(finish).collect()
    }
}
