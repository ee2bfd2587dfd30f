//! Comparing local files with a source's, by their spans' hashes.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    ops::Range,
};

use parking_lot::Mutex;

use super::{attempt::Attempt, digests::Digests, schedule::Schedule, workers::Workers};
use crate::{
    digest::{Block, FileHash, LocalReader},
    disk::sparse,
    fetch::{
        error::TransferError,
        progress::Traffic,
        retry::Retry,
        source::{RemoteSnapshot, Source},
    },
    format::{FileName, StoreName},
    store::Snapshot,
};

/// Which local file to compare with each of the source's, by that file's position.
pub type Pairs<'a> = HashMap<usize, &'a FileName>;

/// Which of the source's files differ, within `part` of their size, from the local file that each
/// is paired with. One that cannot be opened differs. With `stop_early`, a file's further hashes
/// are not asked for once it is known to differ. `digests` gets the spans that are equal.
pub fn unequal_pairs(
    attempt: Attempt<'_>,
    open: impl Fn(&FileName) -> Option<File> + Sync,
    pairs: &Pairs<'_>,
    part: impl Fn(u64) -> Range<u64>,
    stop_early: bool,
    digests: &Digests,
) -> Result<BTreeSet<usize>, TransferError> {
    let files = attempt.remote.files.iter().enumerate();
    let files = files.filter(|(position, _)| pairs.contains_key(position));
    let schedule = Schedule::new(files.flat_map(|(position, file)| {
        let ours = (!file.holes.is_empty()).then(|| open(pairs[&position]));
        let ours = ours.flatten().map(|it| sparse::long_holes(&it, file.size));
        let holes = sparse::common(&ours.unwrap_or_default(), &file.holes);
        let rest = digests.of(position).skip_holes(part(file.size), &holes);
        rest.into_iter().map(move |it| (position, file.size, it))
    }));
    let differing = Mutex::new(BTreeSet::new());
    let is_undecided = |block: &Block| !differing.lock().contains(&block.file);

    let compare = |reader: &mut LocalReader, mut spans: Vec<Block>| {
        spans.retain(|span| !stop_early || is_undecided(span));
        let expected = attempt.hashes(&spans)?;
        let checks: Vec<_> = spans.into_iter().zip(expected).collect();
        for checks in checks.chunk_by(|a, b| a.0.file == b.0.file) {
            let position = checks[0].0.file;
            let is_equal = open(pairs[&position]).is_some_and(|file| {
                let mut checks = checks.iter();
                checks.all(|&(span, hash)| {
                    let matching = is_undecided(&span)
                        .then(|| reader.matching(&file, span.offset(), span, hash));
                    let add = |bytes| digests.of(position).add(span, Some(bytes), hash);
                    matching.flatten().map(add).is_some()
                })
            });
            if !is_equal {
                differing.lock().insert(position);
            }
            attempt
                .retry
                .verified(checks.iter().map(|(span, _)| span.length()).sum());
        }
        Ok(())
    };
    schedule.run(attempt.workers, |_| {
        let mut reader = LocalReader::default();
        move |spans| compare(&mut reader, spans)
    })?;
    Ok(differing.into_inner())
}

/// How a local snapshot compares with a source's.
pub struct Comparison {
    pub remote: RemoteSnapshot,
    /// If they are equal, each file's hash. Otherwise the files that differ, the meta file among them.
    pub outcome: Result<Vec<FileHash>, Vec<FileName>>,
    /// Whether the source read its files afresh. Otherwise it may have given remembered hashes.
    pub fresh: bool,
}

/// Compares `local` with the snapshot of the same index in the source's `store`.
pub fn compare(
    source: &dyn Source,
    store: &StoreName,
    local: &Snapshot,
    workers: &Workers,
    retry: &Retry,
) -> Result<Comparison, TransferError> {
    let traffic = &Traffic::default();
    let mut remote = retry.request(|| source.open(store, Some(local.directory.index())))?;
    let fresh = remote.reader.use_fresh_hashes();
    let attempt = Attempt {
        remote: &remote,
        workers,
        retry,
        traffic,
    };

    let sizes = local.stats()?.into_iter().map(|stat| stat.size());
    let sizes: HashMap<_, _> = local.meta.names().zip(sizes).collect();
    let files = || remote.files.iter().enumerate();
    let same_size = files().filter(|(_, file)| sizes.get(&file.name) == Some(&file.size));
    let pairs: Pairs<'_> = same_size
        .map(|(position, file)| (position, &file.name))
        .collect();

    // Fresh hashes also correct the source's cache, so none of those is skipped.
    let digests = Digests::for_files(&remote.files);
    let open = |name: &_| Some(local.open_file(name).ok()?.0);
    let compare = |pairs| unequal_pairs(attempt, open, pairs, |size| 0..size, !fresh, &digests);
    // A hash can be damaged on its way, so a difference counts once it has been seen twice.
    let mut suspects = Pairs::new();
    for position in compare(&pairs)? {
        digests.of(position).restart();
        suspects.insert(position, pairs[&position]);
    }
    let differing = compare(&suspects)?;

    let mut names = Vec::new();
    if local.meta.framed != attempt.meta()?.framed {
        names.push(FileName::meta());
    }
    for (position, file) in files() {
        if !pairs.contains_key(&position) || differing.contains(&position) {
            names.push(file.name.clone());
        }
    }
    let outcome = if names.is_empty() {
        Ok(digests.finish(&remote)?)
    } else {
        Err(names)
    };
    Ok(Comparison {
        remote,
        outcome,
        fresh,
    })
}
