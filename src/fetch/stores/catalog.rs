//! Asking the sources what they have.
//!
//! `--optional` lets a cluster's first start go ahead with no snapshot. That is safe only if the
//! sources really have none, so "nobody is there", "somebody is there and silent" and "nobody has
//! heard of that store" are kept apart here.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use super::error::FetchError;
use crate::{
    api::{Description, Entry},
    failure::Failure,
    fetch::{
        context::Context,
        error::{Cause, TransferError},
        options::Options,
        retry::{Retry, Timeouts},
        source::Source,
    },
    format::StoreName,
};

/// How long a source may take to answer after another has.
const STRAGGLER: Duration = Duration::from_secs(1);
/// How long to go on asking when no source is there at all. A mistyped URL should fail soon.
const FIRST_CONTACT: Duration = Duration::from_secs(5);
/// Every pod of a new cluster waits this long before it starts.
const FIRST_CONTACT_IF_OPTIONAL: Duration = Duration::from_secs(1);

/// What one source has, of all stores or of the one that was asked for.
pub struct Catalog {
    pub source: Arc<dyn Source>,
    /// By store, and then oldest first.
    pub entries: Vec<Entry>,
    pub without_snapshot: Vec<StoreName>,
    /// Whether the store that was asked for exists there, if only as an empty one.
    knows_store: bool,
    /// If it has no snapshot of that store: one that it does have a snapshot of.
    other_store: Option<StoreName>,
}

impl Catalog {
    pub fn of(source: Arc<dyn Source>, store: Option<&StoreName>) -> Result<Self, TransferError> {
        let listing = source.list(store)?;
        let mut catalog = Self {
            knows_store: listing.is_some(),
            entries: Vec::new(),
            without_snapshot: Vec::new(),
            other_store: None,
            source,
        };
        if let Some(listing) = listing {
            catalog.entries = listing.snapshots;
            catalog.without_snapshot = listing.without_snapshot;
        }
        if let Some(store) = store
            && catalog.entries.is_empty()
        {
            catalog.look_among_all(store)?;
        }
        Ok(catalog)
    }

    /// Only the list of all stores tells a store that is yet to come from a misspelt one.
    fn look_among_all(&mut self, wanted: &StoreName) -> Result<(), TransferError> {
        let all = Self::of(self.source.clone(), None)?;
        // A directory above a store exists too, but is none.
        let is_beneath = |store: &StoreName| store != wanted && store.is_within(wanted);
        let is_above_a_store = all.stores().any(is_beneath);
        self.knows_store &= !is_above_a_store;
        self.knows_store |= all.without_snapshot.contains(wanted);
        let other = all.stores().find(|store| is_beneath(store));
        let other = other.or(all.entries.first().map(Entry::store));
        self.other_store = other.filter(|_| !all.entries.is_empty()).cloned();
        // The store may be in a directory that cannot be entered.
        let explains = |entry: &Entry| match entry {
            Entry::Broken {
                store,
                directory: None,
                ..
            } => wanted.is_within(store),
            _ => entry.store() == wanted,
        };
        self.entries = all.entries.into_iter().filter(explains).collect();
        Ok(())
    }

    /// Every name, some of them more than once.
    pub fn stores(&self) -> impl Iterator<Item = &StoreName> {
        let listed = self.entries.iter().map(Entry::store);
        listed.chain(&self.without_snapshot)
    }

    pub fn whole(&self) -> impl Iterator<Item = &Description> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Whole(snapshot) => Some(snapshot),
            Entry::Broken { .. } => None,
        })
    }

    /// Whether this source serves `directory` of this machine, which is or lies in `root`. It is
    /// asked for a directory that nobody else can have.
    pub fn serves(
        &self,
        root: &Path,
        directory: &Path,
        context: &Context,
    ) -> Result<bool, TransferError> {
        let mut probe = tempfile::Builder::new();
        // Where nothing can be made, the copy fails anyway.
        let Ok(probe) = probe.prefix(".snapgate-probe-").tempdir_in(directory) else {
            return Ok(false);
        };
        let name = probe.path().strip_prefix(root).ok();
        let Some(name) = name.and_then(|name| name.to_str()?.parse().ok()) else {
            return Ok(false);
        };
        match Retry::new(context).request(|| self.source.list(Some(&name))) {
            // It may not enter the probe, but has found it.
            Err(error) if error.code() == Failure::BrokenSource => Ok(true),
            listing => Ok(listing?.is_some()),
        }
    }
}

pub struct Gathered {
    /// Of the sources that answered. At least one lists something.
    pub catalogs: Vec<Catalog>,
    pub all_answered: bool,
}

pub fn gather(
    sources: &dyn Fn() -> Vec<Arc<dyn Source>>,
    options: &Options,
    context: &Context,
) -> Result<Gathered, FetchError> {
    let mut timeouts = Timeouts::all(context.timeout);
    timeouts.unreachable = FIRST_CONTACT;
    if options.optional {
        timeouts.unreachable = FIRST_CONTACT_IF_OPTIONAL;
        timeouts.no_gateway = FIRST_CONTACT_IF_OPTIONAL;
    }
    // They outlive a failure: if the others stay unreachable, what these lack is the answer.
    let mut catalogs = Vec::new();
    let asked = Retry::with_timeouts(context, timeouts).request(|| {
        let errors;
        (catalogs, errors) = ask_all(sources(), options.store.as_ref(), context);
        let all_answered = errors.is_empty();
        go_on_without(errors, &catalogs, context).map(|()| all_answered)
    });
    match asked {
        Ok(all_answered) if lists_something(&catalogs) => Ok(Gathered {
            catalogs,
            all_answered,
        }),
        Err(error) if catalogs.is_empty() || error.code() != Failure::Unreachable => {
            Err(error.into())
        }
        _ => Err(why_nothing(&catalogs, options.store.as_ref())),
    }
}

fn lists_something(catalogs: &[Catalog]) -> bool {
    catalogs.iter().any(|it| !it.entries.is_empty())
}

/// Reports the sources that failed, if those that answered are enough. Otherwise fails with the
/// error that `--optional` is least willing to excuse.
fn go_on_without(
    mut errors: Vec<TransferError>,
    catalogs: &[Catalog],
    context: &Context,
) -> Result<(), TransferError> {
    let is_down = |it: &TransferError| matches!(it.source_cause(), Some(Cause::Unreachable(_)));
    if lists_something(catalogs) || (!catalogs.is_empty() && errors.iter().all(is_down)) {
        for error in errors {
            context.notice(format_args!("{error}; going on without it"));
        }
        return Ok(());
    }
    let most_excusable_last = [Failure::Unavailable, Failure::Unreachable];
    errors.sort_by_key(|error| {
        most_excusable_last
            .iter()
            .position(|it| *it == error.code())
    });
    Err(errors.remove(0))
}

fn why_nothing(catalogs: &[Catalog], store: Option<&StoreName>) -> FetchError {
    let sources: Vec<_> = catalogs.iter().map(|it| it.source.to_string()).collect();
    let sources = sources.join(" or ");
    let Some(store) = store else {
        return FetchError::NoSnapshot(format!("at {sources}"));
    };
    match catalogs.iter().find_map(|it| it.other_store.clone()) {
        Some(other) if !catalogs.iter().any(|it| it.knows_store) => FetchError::NoSuchStore {
            wanted: store.clone(),
            other,
        },
        _ => FetchError::NoSnapshot(format!("in the store {store:?} at {sources}")),
    }
}

/// Asks the sources at once, and keeps their order.
fn ask_all(
    sources: Vec<Arc<dyn Source>>,
    store: Option<&StoreName>,
    context: &Context,
) -> (Vec<Catalog>, Vec<TransferError>) {
    let (tell, told) = mpsc::channel();
    let mut awaited: BTreeMap<_, _> = sources.into_iter().enumerate().collect();
    for (&place, source) in &awaited {
        let (tell, source, store) = (tell.clone(), source.clone(), store.cloned());
        // With no time, only a refusal is tried again. The rest wait for the next time round.
        let retry = Retry::with_timeouts(context, Timeouts::all(Duration::ZERO));
        let ask = move || retry.request(|| Catalog::of(source.clone(), store.as_ref()));
        // Not scoped: a source that hangs is left behind.
        thread::spawn(move || tell.send((place, ask())));
    }
    drop(tell);
    let (mut catalogs, mut errors) = (BTreeMap::new(), Vec::new());
    let (started, mut deadline) = (Instant::now(), None);
    let next = |deadline: Option<Instant>| match deadline {
        Some(deadline) => told
            .recv_timeout(deadline.duration_since(Instant::now()))
            .ok(),
        None => told.recv().ok(),
    };
    while let Some((place, listed)) = next(deadline) {
        awaited.remove(&place);
        match listed {
            Ok(catalog) => {
                if catalog.whole().next().is_some() {
                    deadline.get_or_insert(Instant::now() + started.elapsed() + STRAGGLER);
                }
                catalogs.insert(place, catalog);
            }
            Err(error) => errors.push(error),
        }
    }
    let silent = |source: Arc<dyn Source>| Cause::Stalled(STRAGGLER).at(&source);
    errors.extend(awaited.into_values().map(silent));
    (catalogs.into_values().collect(), errors)
}
