//! Bringing one store up to date: lock, judge, and then install, check or leave it.

use std::{
    cmp::Reverse,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use super::{
    batch::Batch,
    error::FetchError,
    holdings::Holdings,
    offers::{Offer, Offers},
    outcome::{Outcome, Status},
    refusal::{self, Verdict},
    target::{Shared, Target},
    update::Update,
};
use crate::{
    fetch::{options::Options, progress::Traffic},
    format::StoreName,
    store::{
        Node,
        write::{LockedStore, WriteError, existing_store, stray_entry},
    },
};

/// One store of DEST, and what the sources say of it.
pub struct Job {
    /// The source's name for it.
    pub name: StoreName,
    /// DEST's.
    pub local_name: StoreName,
    pub path: PathBuf,
    pub offers: Vec<Offer>,
    /// Why other sources cannot serve it.
    pub faults: Vec<String>,
    /// The sources whose node has not taken a snapshot of it yet.
    pub without_snapshot: Vec<String>,
    pub batch: Option<Arc<Batch>>,
}

impl Job {
    /// The offer that it will most likely copy, unless DEST has that snapshot.
    pub fn likely_copy(&self) -> Option<&Offer> {
        let best = self.offers.iter().min_by_key(|it| Reverse(it.index()));
        best.filter(|it| !self.path.join(&it.snapshot.directory).exists())
    }

    pub fn run(mut self, shared: &Shared<'_>) -> Outcome {
        let (started, traffic) = (Instant::now(), Traffic::default());
        let outcome = self.update(shared, &traffic);
        let outcome = outcome.unwrap_or_else(|error| Outcome::failed(&self.name, &error));
        outcome.measured(traffic, started.elapsed())
    }

    fn update(&mut self, shared: &Shared<'_>, traffic: &Traffic) -> Result<Outcome, FetchError> {
        let Shared {
            options, context, ..
        } = *shared;
        context.check_not_interrupted()?;
        if options.if_empty && is_ready_for_its_node(&self.path)? {
            return Ok(Outcome::occupied(&self.name));
        }
        options.guard().check(&self.path)?;
        let offers = std::mem::take(&mut self.offers);
        let Some(offers) = Offers::rank(offers, options.other_history)? else {
            return self.without_an_offer(options);
        };
        self.name = offers.first().snapshot.store.clone();
        let target = Target {
            shared,
            name: &self.name,
            local_name: &self.local_name,
        };
        for fault in &self.faults {
            context.notice(format_args!("{fault}; going on without it"));
        }
        if let Some(stray) = stray_entry(&self.path) {
            let stray = stray.display();
            context.notice(format_args!(
                "no node could start on this store, because of {stray}"
            ));
        }

        let offered = &offers.first().snapshot;
        if !self.path.exists() {
            // Locking makes the directory, and a refusal should leave none behind.
            let nothing = Holdings::default();
            refusal::judge(offered, &nothing, &self.path, options, &shared.hosts)?;
        }
        let locked = LockedStore::lock_sharing(&self.path, options.guard(), shared.sync.as_ref())?;
        let holdings = Holdings::of(&locked.store)?;
        let verdict = refusal::judge(offered, &holdings, &self.path, options, &shared.hosts)?;
        let mut update = Update {
            target,
            traffic,
            locked,
            offers,
            batch: self.batch.take(),
        };
        let (status, held) = match verdict {
            Verdict::Copy => {
                if let Some(broken) = &holdings.broken {
                    target.notice(format_args!("{}; the source has a newer one", broken.why));
                }
                update.install_and_catch_up(&holdings, None)?
            }
            Verdict::Mend(broken) => update.mend(&holdings, &broken.directory, &broken.why)?,
            Verdict::UpToDate(held) => update.confirm(&holdings, held)?,
            Verdict::Ahead(held) => update.keep(held)?,
        };
        update.locked.leftovers.remove_staging()?;
        Ok(Outcome::new(&self.name, status).holding(&self.path, &held))
    }

    /// A new member gets a group that has no snapshot from the leader's log. A backup lacks it.
    fn without_an_offer(&self, options: &Options) -> Result<Outcome, FetchError> {
        if !self.faults.is_empty() {
            return Err(FetchError::Unservable(self.faults.join("; ")));
        }
        let sources = self.without_snapshot.join(" or ");
        if let Some(index) = options.index {
            return Err(FetchError::NoSuchIndex(index, sources));
        }
        if options.node.is_some() || (options.optional && options.if_empty) {
            let reason = FetchError::NoSnapshot(format!("at {sources}"));
            return Ok(Outcome::new(&self.name, Status::Skipped).because(reason));
        }
        Err(FetchError::NoSnapshot(format!(
            "at {sources}, so this group's data is not copied. Have its node take one, or pass \
             --exclude"
        )))
    }
}

/// Whether `--if-empty` leaves the store alone. What a node has started on is the node's business,
/// but a seed that no node could load is a failure.
pub fn is_ready_for_its_node(path: &Path) -> Result<bool, FetchError> {
    if Node::beside(path).map_err(WriteError::from)?.is_some() {
        return Ok(true);
    }
    let Some(store) = existing_store(path)? else {
        return Ok(false);
    };
    let holdings = Holdings::of(&store)?;
    if let Some(broken) = &holdings.broken {
        return Err(refusal::Refusal::incomplete(broken).into());
    }
    match stray_entry(path) {
        Some(stray) if holdings.newest.is_some() => Err(WriteError::Stray(stray).into()),
        _ => Ok(holdings.newest.is_some()),
    }
}
