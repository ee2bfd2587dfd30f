//! Telling from a backup's record which of the source's files it has, so the source need not read them.

use std::collections::HashMap;

use super::{attempt::Attempt, schedule::Schedule};
use crate::{
    digest::{Block, FileHash, FileHasher, HashKind, LocalReader},
    disk::sparse,
    fetch::{error::TransferError, source::RemoteFile},
    format::FileName,
    store::Recorded,
};

/// By the position of the source's file: the old file that is the same, and its hash.
pub type Unchanged<'a> = HashMap<usize, (&'a FileName, FileHash)>;

/// The files that the `record` says it has. A backup's files are known by their own record's hashes,
/// and a node's by their identities.
pub fn claimed<'a>(record: &'a [(FileName, Recorded)], files: &[RemoteFile]) -> Unchanged<'a> {
    let by_name: HashMap<_, _> = record.iter().map(|it| (&it.0, it)).collect();
    let is_same = |file: &RemoteFile, old: &Recorded| match &file.recorded {
        Some(hash) => old.blake3 == **hash,
        None => old.identity.is_some() && old.identity == file.identity,
    };
    let identified = record.iter().filter_map(|it| Some((it.1.identity?, it)));
    let by_identity: HashMap<_, _> = identified.collect();
    let find = |file: &RemoteFile| {
        let renamed = file.identity.and_then(|it| by_identity.get(&it));
        let mut candidates = by_name.get(&file.name).into_iter().chain(renamed).copied();
        candidates.find(|it| is_same(file, &it.1))
    };
    let claim = |(position, file): (usize, &RemoteFile)| {
        let (name, old) = find(file).filter(|it| file.size > 0 && it.1.size == file.size)?;
        Some((position, (name, old.blake3)))
    };
    files.iter().enumerate().filter_map(claim).collect()
}

/// Keeps the claims whose old files still have their recorded hashes. `open` gives such a file if it
/// has that size.
pub fn keep_intact(
    attempt: Attempt<'_>,
    claims: &mut Unchanged<'_>,
    open: impl Fn(&FileName, u64) -> Option<std::fs::File> + Sync,
) -> Result<(), TransferError> {
    let (mut hashers, mut parts) = (HashMap::new(), Vec::new());
    for (position, file) in attempt.remote.files.iter().enumerate() {
        let Some(&(name, hash)) = claims.get(&position) else {
            continue;
        };
        let sparse = (hash.kind == HashKind::Sparse).then(|| open(name, file.size));
        let holes = sparse
            .flatten()
            .map(|old| sparse::long_holes(&old, file.size));
        let hasher = FileHasher::new(hash.kind, file.size);
        let rest = hasher.skip_holes(0..file.size, &holes.unwrap_or_default());
        parts.extend(rest.into_iter().map(|part| (position, file.size, part)));
        hashers.insert(position, hasher);
    }
    // A file that cannot be read gets no hash.
    let hash = |reader: &mut LocalReader, spans: &[Block]| {
        let position = spans[0].file;
        let file = open(claims[&position].0, attempt.remote.files[position].size)?;
        for &span in spans {
            let bytes = reader.read(&file, span).ok()?;
            hashers[&position].add(span, bytes, span.hash_or_hole(bytes));
            attempt.retry.verified(span.length());
        }
        Some(())
    };
    Schedule::new(parts.into_iter()).run(attempt.workers, |_| {
        let mut reader = LocalReader::default();
        move |task: Vec<Block>| {
            for spans in task.chunk_by(|a, b| a.file == b.file) {
                hash(&mut reader, spans);
            }
            Ok(())
        }
    })?;
    claims.retain(|position, (_, hash)| hashers[position].finish() == Some(*hash));
    Ok(())
}
