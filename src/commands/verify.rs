//! Checking the snapshots on this machine, against their records and a gateway's.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use serde::Serialize;

use super::{
    backup::{Backup, BackupError},
    remote::Remote,
};
use crate::{
    failure::Failure,
    fetch::{
        Cause, Progress, TransferError, copy,
        stores::{FetchError, Naming},
    },
    format::{DirName, FileName, StoreName},
    store::{Defect, Snapshot, SnapshotHasher, StoreError},
    text::Moment,
};

/// Names of differing files in one message.
const SHOWN: usize = 10;

pub struct Request<'a> {
    pub backup: &'a Backup,
    pub against: Option<&'a Remote>,
    /// The gateway's name for the store, when the backup is one.
    pub store: Option<&'a StoreName>,
    pub exclude: &'a [StoreName],
    pub progress: &'a Progress,
}

/// What was found of one snapshot, or of a store that has none.
#[derive(Serialize)]
pub struct Finding {
    pub store: StoreName,
    pub directory: Option<DirName>,
    pub ok: bool,
    /// Whether it has a record to be checked against.
    pub checked: bool,
    pub taken_at: Option<Moment>,
    /// Whether `--keep` spares it, and whether the source has dropped its group.
    pub spared: bool,
    pub dropped: bool,
    /// Whether it was compared with the gateway's.
    pub compared: bool,
    /// Whether the gateway read its files afresh for that.
    pub fresh: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    #[error(transparent)]
    Backup(#[from] BackupError),
    #[error("the backup's last whole success was at {0}, more than {1} ago")]
    Stale(Moment, humantime::FormattedDuration),
    #[error(
        "no whole success is on record, so the backup's age is unknown. PATH must be the DEST of a \
         fetch that has succeeded"
    )]
    NeverSucceeded,
    #[error("--store needs PATH to be one store or one snapshot, not a tree")]
    StoreOfATree,
    #[error(transparent)]
    Local(#[from] StoreError),
    #[error(transparent)]
    Source(#[from] TransferError),
    #[error(transparent)]
    Names(#[from] FetchError),
    #[error("{0} has no snapshot to compare with")]
    NothingThere(String),
    #[error("{0} has several stores; name one with --store")]
    SeveralThere(String),
    #[error(
        "{0} has no store {1:?}. Leave it out with --exclude, or give that store as PATH and name \
         the gateway's with --store"
    )]
    MissingThere(String, StoreName),
    #[error(
        "{0}: the gateway has this store, and it is missing here. Fetch it, or leave it out with \
         --exclude"
    )]
    MissingHere(StoreName),
    #[error("it differs from the gateway's in {}", first_few(.0))]
    Differs(Vec<FileName>),
    #[error("{0}: {1}")]
    In(String, Box<Self>),
}

impl VerifyError {
    pub fn code(&self) -> Failure {
        match self {
            Self::Backup(error) => error.code(),
            Self::Stale(..) | Self::NeverSucceeded => Failure::Stale,
            Self::NothingThere(_) => Failure::NoSnapshot,
            Self::StoreOfATree => Failure::WrongLevel,
            Self::Local(error) => error.code(),
            Self::Source(error) => match error.source_cause() {
                Some(Cause::NotFound(_)) => Failure::NoSnapshot,
                _ => error.code(),
            },
            Self::Names(error) => error.code(),
            Self::SeveralThere(_) => Failure::NoSuchStore,
            Self::MissingThere(..) | Self::MissingHere(_) => Failure::MissingStore,
            Self::Differs(_) => Failure::Differs,
            Self::In(_, error) => error.code(),
        }
    }
}

fn first_few(names: &[FileName]) -> String {
    match names.get(..SHOWN).filter(|_| names.len() > SHOWN) {
        Some(first) => format!("{} files, first {first:?}", names.len()),
        None => format!("{names:?}"),
    }
}

/// Checks every snapshot and the list of stores, and compares each store's newest.
pub fn verify(request: Request<'_>) -> Result<Vec<Finding>, VerifyError> {
    let backup = request.backup;
    let sized = |snapshot: Snapshot| {
        let size = match &snapshot.record {
            // Its files are looked at as they are read.
            Some(record) => record.files.iter().map(|it| it.size).sum(),
            None => snapshot.size()?,
        };
        Ok((size, snapshot.directory))
    };
    let mut found = backup.expected.survey(&backup.root, sized)?;
    found.retain(|(store, found)| !(is_gone(found) && backup.expected.is_dropped(store)));
    found.retain(|(store, _)| !store.is_excluded(request.exclude));
    let is_tree = found.iter().any(|(store, _)| !store.is_root());
    if is_tree && request.store.is_some() {
        return Err(VerifyError::StoreOfATree);
    }
    let gateway = Against::of(&request, is_tree)?;
    let sizes = found
        .iter()
        .filter_map(|(_, found)| Some(found.as_ref().ok()?.0));
    request.progress.total.fetch_add(sizes.sum(), Relaxed);

    let (mut findings, mut hasher) = (Vec::new(), SnapshotHasher::default());
    let mut found = found.into_iter().peekable();
    while let Some((store, found_here)) = found.next() {
        let is_newest = found.peek().is_none_or(|(next, _)| *next != store);
        let is_compared = is_newest && !backup.expected.is_dropped(&store);
        let gateway = gateway.as_ref().filter(|_| is_compared);
        let directory = found_here.map(|(_, directory)| directory);
        findings.push(judge(&request, &mut hasher, store, directory, gateway));
        if is_newest {
            hasher = SnapshotHasher::default();
        }
    }
    if findings.is_empty() {
        return Err(BackupError::NoSnapshot(backup.path.clone()).into());
    }
    if let Some(gateway) = gateway.filter(|_| is_tree) {
        let here: BTreeSet<_> = findings.iter().map(|it| it.store.clone()).collect();
        for store in gateway.stores.keys().filter(|it| !here.contains(*it)) {
            let mut finding = Finding::new(backup, store.clone(), None);
            finding.compared = true;
            findings.push(finding.failed(&VerifyError::MissingHere(store.clone())));
        }
    }
    Ok(findings)
}

/// Fails unless `last_success` is at most `max_age` ago.
pub fn check_age(last_success: Option<Moment>, max_age: Duration) -> Result<(), VerifyError> {
    match last_success.ok_or(VerifyError::NeverSucceeded)? {
        time if time.age() > max_age => Err(VerifyError::Stale(
            time,
            humantime::format_duration(max_age),
        )),
        _ => Ok(()),
    }
}

/// A dropped group's snapshots may be deleted.
fn is_gone<T>(found: &Result<T, StoreError>) -> bool {
    matches!(
        found,
        Err(StoreError::Missing(_)
            | StoreError::Broken {
                problem: Defect::Lost,
                ..
            })
    )
}

fn judge(
    request: &Request<'_>,
    hasher: &mut SnapshotHasher,
    store: StoreName,
    found: Result<DirName, StoreError>,
    gateway: Option<&Against<'_>>,
) -> Finding {
    let directory = match &found {
        Ok(directory) | Err(StoreError::Broken { directory, .. }) => Some(directory.clone()),
        Err(_) => None,
    };
    let backup = request.backup;
    let mut finding = Finding::new(backup, store.clone(), directory);
    if let (Err(_), Some(directory), Ok(store)) =
        (&found, &finding.directory, backup.root.store(&store))
    {
        finding.checked = store.record(directory).is_some();
        finding.taken_at = store.taken_at(directory);
    }
    let watch = |bytes| {
        request.progress.done.fetch_add(bytes, Relaxed);
        Ok::<_, StoreError>(())
    };
    let check = || {
        let directory = found?;
        let snapshot = backup.root.store(&store)?.open(&directory)?;
        finding.checked = snapshot.record.is_some();
        finding.taken_at = Some(snapshot.taken_at());
        hasher.check(&snapshot, &watch)?;
        let Some(gateway) = gateway else {
            return Ok(());
        };
        finding.compared = true;
        let compared = gateway.compare(&snapshot, &mut finding.fresh);
        compared.map_err(|error| VerifyError::In(store.join(&snapshot.directory), error.into()))
    };
    match check() {
        Ok(()) => finding,
        Err(error) => finding.failed(&error),
    }
}

impl Finding {
    fn new(backup: &Backup, store: StoreName, directory: Option<DirName>) -> Self {
        let entry = backup.expected.stores.get(&store);
        Self {
            spared: (entry.zip(directory.as_ref()))
                .is_some_and(|(entry, it)| entry.spared.contains(it)),
            dropped: backup.expected.is_dropped(&store),
            store,
            directory,
            ok: true,
            checked: false,
            taken_at: None,
            compared: false,
            fresh: false,
            code: None,
            error: None,
        }
    }

    fn failed(self, error: &VerifyError) -> Self {
        Self {
            ok: false,
            code: Some(error.code()),
            error: Some(error.to_string()),
            ..self
        }
    }
}

struct Against<'a> {
    remote: &'a Remote,
    /// Its name for each store, by the name that `fetch` would give that store here.
    stores: BTreeMap<StoreName, StoreName>,
    is_tree: bool,
}

impl<'a> Against<'a> {
    fn of(request: &Request<'a>, is_tree: bool) -> Result<Option<Self>, VerifyError> {
        let Some(remote) = request.against else {
            return Ok(None);
        };
        let catalog = remote.catalog(request.store)?;
        let naming = Naming {
            node: None,
            exclude: request.exclude,
            other_history: true,
        };
        let names = naming.in_dest(&[catalog], &request.backup.path)?;
        let stores = names.into_iter().flatten();
        Ok(Some(Self {
            remote,
            stores: stores.map(|(theirs, ours)| (ours, theirs)).collect(),
            is_tree,
        }))
    }

    /// Sets `fresh` whether or not the two differ.
    fn compare(&self, snapshot: &Snapshot, fresh: &mut bool) -> Result<(), VerifyError> {
        let (Remote { source, workers }, store) = (self.remote, self.name_for(&snapshot.store)?);
        let comparison = copy::compare(&**source, store, snapshot, workers, &self.remote.retry())?;
        *fresh = comparison.fresh;
        comparison.outcome.map(drop).map_err(VerifyError::Differs)
    }

    /// A PATH that is one store has no name, and takes the gateway's only one.
    fn name_for(&self, store: &StoreName) -> Result<&StoreName, VerifyError> {
        let source = self.remote.source.to_string();
        if self.is_tree {
            let name = self.stores.get(store);
            return name.ok_or_else(|| VerifyError::MissingThere(source, store.clone()));
        }
        match Vec::from_iter(self.stores.values())[..] {
            [] => Err(VerifyError::NothingThere(source)),
            [only] => Ok(only),
            _ => Err(VerifyError::SeveralThere(source)),
        }
    }
}
