//! From URLs and a DEST to one job for each store.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use url::Url;

use super::{
    Error, Event, Options, Outcome, Session, Source, Status,
    error::Trouble,
    refusal::{self, Refusal},
    retry::Patience,
    source::Offer,
    store::Job,
};
use crate::{
    api::Entry,
    snapshot::{Destination, Store, StoreName, WriteError},
};

/// Stores copied at once. Each holds a reader on a gateway.
const STORES_AT_ONCE: usize = 4;
/// How long a source may take to answer after another has.
const STRAGGLER: Duration = Duration::from_secs(1);
/// How long to go on asking when no source is there at all. A mistyped URL should fail soon.
const FIRST_CONTACT: Duration = Duration::from_secs(5);
const FIRST_CONTACT_IF_OPTIONAL: Duration = Duration::from_secs(1);
/// How deep in DEST to look for an interrupted run's leftovers.
const TIDY_DEPTH: usize = 8;

type Listings = Vec<(Arc<Source>, Vec<Entry>)>;

/// Copies the sources' newest snapshots into `dest`. One store's failure does not stop the rest.
pub fn fetch(session: &Arc<Session>, urls: &[Url], dest: &Path, options: &Options) -> Vec<Outcome> {
    let report = |outcome: Outcome| {
        (session.report)(Event::Finished(&outcome));
        outcome
    };
    let name = options.store.clone().unwrap_or_else(StoreName::root);
    let outcomes = match plan(session, urls, dest, options) {
        Ok(None) => vec![report(Outcome::occupied(&name))],
        Ok(Some(jobs)) => run(jobs, |job| report(job.run(session, options))),
        Err(error) => {
            let absent = error.trouble().is_some_and(Trouble::is_absence);
            let excused = options.optional && (absent || matches!(error, Error::Nothing(_)));
            let status = if excused {
                Status::Skipped
            } else {
                Status::Failed
            };
            vec![report(Outcome::new(&name, status).because(error))]
        }
    };
    let succeeded = outcomes
        .iter()
        .all(|outcome| outcome.status != Status::Failed);
    tidy(session, dest, options.store.is_none(), succeeded);
    outcomes
}

fn plan(
    session: &Arc<Session>,
    urls: &[Url],
    dest: &Path,
    options: &Options,
) -> Result<Option<Vec<Job>>, Error> {
    if options.if_empty && Store::is_occupied(dest)? {
        return Ok(None);
    }
    if Store::is_named(dest, "snapshot") {
        // Also when the source turns out to be a tree, whose stores would land inside this one.
        refusal::check_node(dest, options)?;
    }
    let mut jobs = BTreeMap::new();
    let listings = list(session, urls, options)?;
    for (source, entries) in &listings {
        // Within a store the newest is last, and a broken one is never passed over for an older.
        let newest: BTreeMap<_, _> = entries.iter().map(|entry| (entry.store(), entry)).collect();
        for (store, entry) in newest {
            let local = match (&options.store, &options.node, entry) {
                (Some(_), ..) => StoreName::root(),
                (None, Some(node), Entry::Whole(snapshot)) => {
                    node.rename(store, snapshot.members())
                }
                _ => store.clone(),
            };
            let job = jobs.entry(local).or_insert_with_key(|local| Job {
                name: store.clone(),
                path: local.under(dest),
                offers: Vec::new(),
                faults: Vec::new(),
            });
            match entry {
                Entry::Whole(snapshot) => job.offers.push(Offer {
                    source: source.clone(),
                    snapshot: snapshot.clone(),
                }),
                Entry::Broken { error, .. } => job.faults.push(format!("{source}: {error}")),
            }
        }
    }
    if jobs.is_empty() {
        let sources: Vec<_> = listings
            .iter()
            .map(|(source, _)| source.to_string())
            .collect();
        let store = options
            .store
            .as_ref()
            .map_or(String::new(), |it| format!(" in the store {it:?}"));
        return Err(Error::Nothing(format!(
            "there is no snapshot{store} at {}",
            sources.join(" or ")
        )));
    }
    if let Some(store) = Store::would_swallow(dest, jobs.keys())? {
        return Err(Refusal::Nested(store.clone()).into());
    }
    if jobs.keys().all(StoreName::is_root) && Store::is_below(dest) {
        return Err(Refusal::AboveTheStore.into());
    }
    Ok(Some(jobs.into_values().collect()))
}

/// What each source that answers has.
fn list(session: &Arc<Session>, urls: &[Url], options: &Options) -> Result<Listings, Error> {
    let first_contact = if options.optional {
        FIRST_CONTACT_IF_OPTIONAL
    } else {
        FIRST_CONTACT
    };
    let (mut patience, started) = (Patience::new(session), Instant::now());
    loop {
        let sources = urls.iter().flat_map(|url| Source::behind(session, url));
        let (listings, mut errors) = ask_all(sources.collect(), options.store.as_ref());
        // Refusals come first, since --optional excuses none, and then sources that are there.
        let is_there =
            |trouble: &Trouble| !matches!(trouble, Trouble::Unreachable(_) | Trouble::Stalled(_));
        errors.sort_by_key(|error| error.trouble().map(|it| (it.is_absence(), !is_there(it))));
        let worth_waiting = errors
            .first()
            .is_some_and(|error| error.trouble().is_none_or(is_there));
        if listings.iter().any(|(_, entries)| !entries.is_empty())
            || (!worth_waiting && !listings.is_empty())
        {
            errors
                .iter()
                .for_each(|error| session.notice(format_args!("{error}; going on without it")));
            return Ok(listings);
        }
        let error = errors.into_iter().next().ok_or(Error::Interrupted)?;
        let is_gateway = matches!(
            error.trouble(),
            Some(Trouble::Busy { .. } | Trouble::Damaged(_))
        );
        if started.elapsed() > first_contact && (options.optional || !is_gateway) {
            return Err(error);
        }
        patience.wait(error)?;
    }
}

/// Asks the sources at once, and keeps their order.
fn ask_all(sources: Vec<Arc<Source>>, store: Option<&StoreName>) -> (Listings, Vec<Error>) {
    let (tell, told) = mpsc::channel();
    for (place, source) in sources.into_iter().enumerate() {
        let (tell, store) = (tell.clone(), store.cloned());
        // Not scoped: a source that hangs is left behind.
        thread::spawn(move || tell.send((place, source.list(store.as_ref()), source)));
    }
    drop(tell);
    let (mut listings, mut errors) = (BTreeMap::new(), Vec::new());
    let (started, mut deadline) = (Instant::now(), None);
    let next = |deadline: Option<Instant>| match deadline {
        Some(deadline) => told
            .recv_timeout(deadline.duration_since(Instant::now()))
            .ok(),
        None => told.recv().ok(),
    };
    while let Some((place, listed, source)) = next(deadline) {
        match listed {
            Ok(entries) => {
                if !entries.is_empty() {
                    deadline.get_or_insert(Instant::now() + started.elapsed() + STRAGGLER);
                }
                listings.insert(place, (source, entries));
            }
            Err(error) => errors.push(error),
        }
    }
    (listings.into_values().collect(), errors)
}

/// Runs a few jobs at a time, and keeps their order.
fn run(jobs: Vec<Job>, run_one: impl Fn(Job) -> Outcome + Sync) -> Vec<Outcome> {
    let threads = jobs.len().min(STORES_AT_ONCE);
    let jobs = Mutex::new(jobs.into_iter().enumerate());
    let outcomes = Mutex::new(BTreeMap::new());
    let work = || {
        for (place, job) in std::iter::from_fn(|| jobs.lock().next()) {
            let outcome = run_one(job);
            outcomes.lock().insert(place, outcome);
        }
    };
    thread::scope(|scope| {
        (1..threads).for_each(|_| drop(scope.spawn(work)));
        work();
    });
    outcomes.into_inner().into_values().collect()
}

/// A node may start after any run, so nothing of an earlier one's may be left for it to trip on,
/// even in stores that this run had no reason to visit.
fn tidy(session: &Session, dest: &Path, is_tree: bool, succeeded: bool) {
    let mut stores = Destination::untidy(dest, if is_tree { TIDY_DEPTH } else { 0 });
    stores.extend(Destination::is_parked(dest).then(|| dest.into()));
    let clear = if succeeded {
        Destination::tidy
    } else {
        Destination::put_aside
    };
    for store in stores {
        match Destination::lock(&store).and_then(|locked| clear(&locked)) {
            Ok(()) | Err(WriteError::Locked(_)) => {}
            Err(error) => session.notice(error),
        }
    }
}
