//! One round of a fetch: from the sources and DEST to a job for each store, and their outcomes.

use std::{collections::BTreeMap, path::Path, sync::Arc, thread};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{
    batch::Batch,
    books::{Books, Coverage, Spares},
    catalog::{self, Catalog, Gathered},
    error::FetchError,
    inventory_file::InventoryFile,
    job::{Job, is_ready_for_its_node},
    names::{Names, Naming},
    offers::Offer,
    outcome::{Outcome, Report, Status},
    refusal::Refusal,
    sparing::Sparing,
    target::{Checks, Shared},
};
use crate::{
    api::Entry,
    disk::open_files,
    fetch::{
        context::Context, copy::Workers, options::Options, progress::Progress, source::Source,
    },
    format::StoreName,
    store::{
        Node, Root,
        write::{Dest, Hosts, Leftovers, SharedSync, WriteError},
    },
};

/// Enough to hide one store's syncs behind another's copy. Each holds a reader on a gateway.
const STORES_AT_ONCE: usize = 4;
/// These come in bundles, and mostly wait for a shared sync. The more wait, the fewer syncs it takes.
const SMALL_STORES_AT_ONCE: usize = 64;
/// Twice what one of them has open, which leaves room for the rest of the fetch.
const DESCRIPTORS_PER_STORE: u64 = 16;

/// A fetch into one DEST. `--follow` runs one round after another.
pub struct Fetch {
    pub progress: Progress,
    dest: Dest,
    options: Options,
    workers: Workers,
    checks: Checks,
    spared: Mutex<Spares>,
}

/// What a round will do.
struct Plan<'a> {
    jobs: Vec<Job>,
    books: Books<'a>,
    coverage: Coverage<'a>,
}

/// Gives the sources as they are now: the addresses behind a name come and go.
pub type Sources<'a> = dyn Fn() -> Vec<Arc<dyn Source>> + 'a;

impl Fetch {
    pub fn new(dest: Dest, options: Options, workers: Workers) -> Self {
        Self {
            progress: Progress::default(),
            dest,
            options,
            workers,
            checks: Checks::default(),
            spared: Mutex::default(),
        }
    }

    /// Copies the sources' newest snapshots. One store's failure does not stop the rest, and
    /// `finished` hears of each as it ends.
    pub fn round(&self, sources: &Sources<'_>, finished: impl Fn(&Outcome) + Sync) -> Report {
        let name = self.options.store.clone().unwrap_or_else(StoreName::root);
        let outcome = match self.plan(sources) {
            Ok(Some(plan)) => return self.carry_out(plan, finished),
            Ok(None) => Outcome::occupied(&name),
            Err(error) if self.excuses(&error) => {
                Outcome::new(&name, Status::Skipped).because(error)
            }
            Err(error) => Outcome::failed(&name, &error),
        };
        // A node may start after this run too. With no list of stores, what lies in a tree may be
        // another fetch's, so it is moved out of the node's way and never deleted.
        if self.options.store.is_some() {
            self.tidy(self.dest.path(), outcome.status != Status::Failed);
        } else {
            for store in Leftovers::find(self.dest.path()) {
                self.tidy(&store, false);
            }
        }
        finished(&outcome);
        Report::of_no_store(outcome)
    }

    /// `--index` means that snapshot or a failure.
    fn excuses(&self, error: &FetchError) -> bool {
        self.options.optional && self.options.index.is_none() && error.is_first_start()
    }

    /// `None` if `--if-empty` finds nothing to do.
    fn plan(&self, sources: &Sources<'_>) -> Result<Option<Plan<'_>>, FetchError> {
        let (options, dest) = (&self.options, self.dest.path());
        let is_tree = options.store.is_none();
        if options.if_empty && (is_ready_for_its_node(dest)? || (is_tree && holds_a_node(dest)?)) {
            return Ok(None);
        }
        if self.dest.is_named("snapshot") {
            // Also when the source turns out to be a tree, whose stores would land inside this one.
            options.guard().check(dest)?;
        }

        let Gathered {
            catalogs,
            all_answered,
        } = match catalog::gather(sources, options, self.context()) {
            Err(nothing @ FetchError::NoSnapshot(_)) => {
                return Err(self.spare_all().err().unwrap_or(nothing));
            }
            gathered => gathered?,
        };
        let names = if is_tree {
            self.check_outside(&catalogs)?;
            self.note_unused_exclusions(&catalogs);
            let naming = Naming {
                node: options.node.as_ref(),
                exclude: &options.exclude,
                other_history: options.other_history,
            };
            naming.in_dest(&catalogs, dest)?
        } else {
            catalogs.iter().map(all_into_dest).collect()
        };

        let jobs = jobs(&catalogs, &names, dest, options.index);
        if jobs.is_empty() {
            return Err(FetchError::AllExcluded);
        }
        self.dest.check_level(&Vec::from_iter(jobs.keys()))?;
        let books = self.open_books(&Vec::from_iter(jobs.keys().cloned()))?;
        let mut sparing = Sparing::new(&books, self.context(), options.other_history);
        // `--index` asks for an old snapshot on purpose, and a store that is broken may have any.
        for job in jobs
            .values()
            .filter(|it| !it.offers.is_empty() || (it.faults.is_empty() && options.index.is_none()))
        {
            let offered: Vec<_> = job.offers.iter().map(|it| &it.snapshot).collect();
            sparing.consider(&job.local_name, &job.path, &offered)?;
        }
        sparing.finish()?;

        let mut offered = catalogs.iter().flat_map(Catalog::whole);
        let coverage = Coverage {
            exclude: &options.exclude,
            is_total: all_answered && is_tree,
            wants_newest: (options.index)
                .is_none_or(|index| offered.all(|it| it.directory.index() <= index)),
        };
        let jobs = jobs.into_values().collect();
        Ok(Some(Plan {
            jobs,
            books,
            coverage,
        }))
    }

    fn open_books(&self, stores: &[StoreName]) -> Result<Books<'_>, WriteError> {
        let (dest, file) = (self.dest.path(), InventoryFile::covering(self.dest.path()));
        // In what is known to be a backup, a node counts only beside the stores that we write.
        let has_node = |store: &StoreName| Node::is_seen_beside(&store.under(dest));
        let is_backup = !self.options.is_seeding()
            && (file.exists() || !holds_a_node(dest)?)
            && !stores.iter().any(has_node);
        let books = Books::new(file, is_backup, &self.spared, stores.iter());
        books.open(self.context())?;
        Ok(books)
    }

    /// Sources that had snapshots and have none have been wiped, and their first may be a higher one.
    fn spare_all(&self) -> Result<(), FetchError> {
        let (dest, options) = (self.dest.path(), &self.options);
        let Some(root) = Root::new(dest).ok().filter(|_| !options.is_seeding()) else {
            return Ok(());
        };
        let stores = Vec::from_iter(root.contents()?.stores);
        let books = self.open_books(&stores)?;
        let mut sparing = Sparing::new(&books, self.context(), options.other_history);
        for store in &stores {
            sparing.consider(store, &store.under(dest), &[])?;
        }
        Ok(sparing.finish()?)
    }

    fn carry_out(&self, plan: Plan<'_>, finished: impl Fn(&Outcome) + Sync) -> Report {
        let mut stores = self.run(plan.jobs, &plan.books, &finished);
        let others = plan.books.close(&stores, plan.coverage);
        let (others, failure) = match others {
            Ok(others) => (others, None),
            Err(error) => (Vec::new(), Some(FetchError::from(error))),
        };
        others.iter().for_each(finished);
        stores.extend(others);
        let mut report = Report::of_stores(stores);
        if let Some(error) = failure {
            self.context().notice(&error);
            report.fail(&error);
        }
        report
    }

    /// Runs the jobs, the small ones first. The outcomes have the jobs' order.
    fn run(
        &self,
        mut jobs: Vec<Job>,
        books: &Books<'_>,
        finished: impl Fn(&Outcome) + Sync,
    ) -> Vec<Outcome> {
        let batches = Batch::for_each(&Vec::from_iter(jobs.iter().map(Job::likely_copy)));
        for (job, batch) in jobs.iter_mut().zip(batches) {
            job.batch = batch;
        }
        let (small, others): (Vec<_>, Vec<_>) = jobs
            .into_iter()
            .enumerate()
            .partition(|(_, job)| job.batch.is_some());
        let mut shared = Shared {
            options: &self.options,
            context: self.context(),
            workers: &self.workers,
            progress: &self.progress,
            hosts: Hosts::default(),
            books,
            checks: &self.checks,
            readers: Semaphore::new(STORES_AT_ONCE),
            gone: Mutex::default(),
            sync: None,
        };
        let outcomes = Mutex::new(BTreeMap::new());
        let run = |(place, job): (usize, Job), shared: &Shared<'_>| {
            let path = job.path.clone();
            let outcome = job.run(shared);
            self.tidy(&path, outcome.status != Status::Failed);
            finished(&outcome);
            outcomes.lock().insert(place, outcome);
        };
        if !small.is_empty() {
            let top = self.dest.nearest_existing().ok();
            shared.sync = top.and_then(|top| SharedSync::of(&top)).map(Arc::new);
            let fitting = (open_files::raise_limit() / DESCRIPTORS_PER_STORE) as usize;
            let threads = SMALL_STORES_AT_ONCE.min(fitting).max(STORES_AT_ONCE);
            on_threads(threads, small, |job| run(job, &shared));
            shared.sync = None;
        }
        on_threads(STORES_AT_ONCE, others, |job| run(job, &shared));
        outcomes.into_inner().into_values().collect()
    }

    /// Leaves nothing in `store` for a node to trip on. Unless the store is `done`, what had
    /// arrived is kept for the next run. Trash that cannot be deleted only takes space.
    fn tidy(&self, store: &Path, done: bool) {
        let tidied = Leftovers::with_lock(store, |leftovers| {
            if done {
                leftovers.remove_staging()?;
            } else {
                leftovers.keep_staging()?;
            }
            leftovers.empty_trash()
        });
        if let Err(error) = tidied {
            self.context().notice(error);
        }
    }

    /// A directory above DEST that has a source's snapshots is that source's root, or a copy of it.
    fn check_outside(&self, catalogs: &[Catalog]) -> Result<(), FetchError> {
        let nearest = self.dest.nearest_existing()?;
        for above in nearest
            .ancestors()
            .skip(usize::from(self.dest.path().exists()))
        {
            for catalog in catalogs {
                let mut snapshots = catalog.whole();
                if snapshots.any(|it| it.store.under(above).join(&it.directory).exists())
                    && catalog.serves(above, &nearest, self.context())?
                {
                    let source = catalog.source.to_string();
                    return Err(Refusal::InsideSource(above.into(), source).into());
                }
            }
        }
        Ok(())
    }

    /// The group may have been dropped since, which should not fail a nightly backup.
    fn note_unused_exclusions(&self, catalogs: &[Catalog]) {
        for excluded in self.options.exclude.chunks(1) {
            let mut stores = catalogs.iter().flat_map(Catalog::stores);
            if !stores.any(|store| store.is_excluded(excluded)) {
                let name = &excluded[0];
                self.context()
                    .notice(format_args!("no source has a store {name:?} to exclude"));
            }
        }
    }

    fn context(&self) -> &Context {
        &self.workers.context
    }
}

fn on_threads<T: Send>(most: usize, items: Vec<T>, work: impl Fn(T) + Sync) {
    let threads = items.len().min(most);
    let items = Mutex::new(items.into_iter());
    let work = || std::iter::from_fn(|| items.lock().next()).for_each(&work);
    thread::scope(|scope| {
        for _ in 1..threads {
            scope.spawn(work);
        }
        work();
    });
}

/// A node that restarts must not depend on a peer, even if one of its groups has no snapshot.
fn holds_a_node(tree: &Path) -> Result<bool, WriteError> {
    let Ok(root) = Root::new(tree) else {
        return Ok(false);
    };
    let found = root.contents()?;
    for store in &found.stores {
        if Node::beside(&store.under(tree))?.is_some() {
            return Ok(true);
        }
    }
    Ok(found.has_node_without_snapshot)
}

fn all_into_dest(catalog: &Catalog) -> Names {
    let into_dest = |store: &StoreName| (store.clone(), StoreName::root());
    catalog.stores().map(into_dest).collect()
}

/// By DEST's name for each store.
fn jobs(
    catalogs: &[Catalog],
    names: &[Names],
    dest: &Path,
    index: Option<u64>,
) -> BTreeMap<StoreName, Job> {
    let mut jobs = BTreeMap::new();
    for (catalog, names) in catalogs.iter().zip(names) {
        let source = &catalog.source;
        // Within a store the newest is last, and a broken one is never passed over for an older.
        let is_wanted = |entry: &&Entry| index.is_none_or(|index| entry.may_have(index));
        let entries = catalog.entries.iter().filter(is_wanted);
        let newest: BTreeMap<_, _> = entries.map(|entry| (entry.store(), entry)).collect();
        for (store, local) in names {
            let job = jobs.entry(local.clone()).or_insert_with(|| Job {
                name: store.clone(),
                local_name: local.clone(),
                path: local.under(dest),
                offers: Vec::new(),
                faults: Vec::new(),
                without_snapshot: Vec::new(),
                batch: None,
            });
            match newest.get(store) {
                Some(Entry::Whole(snapshot)) => job.offers.push(Offer {
                    source: source.clone(),
                    snapshot: snapshot.clone(),
                }),
                Some(Entry::Broken { error, .. }) => job.faults.push(format!("{source}: {error}")),
                None => job.without_snapshot.push(source.to_string()),
            }
        }
    }
    jobs
}
