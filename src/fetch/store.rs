//! Bringing one store up to date: choosing a source, trying again, and catching up.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use super::{
    Error, Options, Outcome, Session, Source, Status,
    error::Trouble,
    install::{Installer, Round},
    refusal::{self, Holdings},
    session::Tally,
};
use crate::{
    api::Description,
    snapshot::{Destination, Store, StoreName},
};

/// A leader soon drops the log behind an old snapshot, so a copy that ends behind its source goes
/// on. It stops after this many, or a busy source would keep it for ever.
const ROUNDS: usize = 4;
/// Attempts that each got some bytes. It bounds a chase after snapshots that never last.
const MAX_ATTEMPTS: usize = 200;
/// Attempts in a row that got nothing but damaged bytes.
const MAX_DAMAGED: usize = 3;
/// Attempts on the same source before another is tried.
const SECOND_CHANCES: usize = 2;

/// A source's newest snapshot of a store.
#[derive(Clone)]
pub struct Offer {
    pub source: Arc<Source>,
    pub snapshot: Description,
}

/// One store of DEST, and who can fill it.
pub struct Job {
    pub name: StoreName,
    pub path: PathBuf,
    pub offers: Vec<Offer>,
    /// Why other sources cannot.
    pub faults: Vec<String>,
}

impl Job {
    pub fn run(mut self, session: &Session, options: &Options) -> Outcome {
        let (started, tally) = (Instant::now(), Tally::default());
        let outcome = self.update(session, options, &tally);
        let mut outcome =
            outcome.unwrap_or_else(|error| Outcome::new(&self.name, Status::Failed).because(error));
        outcome.bytes_downloaded = tally.downloaded.into_inner();
        outcome.bytes_on_wire = tally.on_wire.into_inner();
        if let (Status::Installed, Some(held)) = (outcome.status, &outcome.snapshot) {
            outcome.bytes_reused = held.bytes.saturating_sub(outcome.bytes_downloaded);
        }
        outcome.seconds = started.elapsed().as_secs_f64();
        outcome
    }

    fn update(
        &mut self,
        session: &Session,
        options: &Options,
        tally: &Tally,
    ) -> Result<Outcome, Error> {
        session.check()?;
        if options.if_empty && Store::is_occupied(&self.path)? {
            return Ok(Outcome::occupied(&self.name));
        }
        refusal::check_node(&self.path, options)?;
        self.rank();
        let best = self
            .offers
            .first()
            .ok_or_else(|| Error::Nothing(self.faults.join("; ")))?;
        // Judging before locking leaves no new directory behind a refusal.
        let holdings = Holdings::of(Store::at(&self.path)?.as_ref())?;
        let mut settled =
            refusal::judge(&self.name, &self.path, holdings, &best.snapshot, options)?.err();
        if let Some(skipped) = settled.take_if(|it| it.status == Status::Skipped) {
            return Ok(skipped);
        }

        let offered_size = best.snapshot.size;
        let destination = Destination::lock(&self.path)?;
        let run = Installer {
            name: &self.name.clone(),
            session,
            options,
            tally,
            destination: &destination,
        };
        let outcome = settled.map_or_else(|| self.catch_up(&run), Ok);
        let outcome = outcome.inspect_err(|_| drop(destination.put_aside()))?;
        destination.tidy()?;
        let (Some(keep), Some(held)) = (options.keep, &outcome.snapshot) else {
            return Ok(outcome);
        };
        // A copy that this run has not verified must at least have its source's size.
        let trusted = outcome.status == Status::Installed || Some(held.bytes) == offered_size;
        if outcome.status == Status::Ahead {
            session
                .spared
                .lock()
                .entry(self.path.clone())
                .or_insert(held.path.clone());
        } else if trusted {
            let spared = session.spared.lock().get(&self.path).cloned();
            destination.prune(keep as usize, spared.as_deref())?;
        }
        Ok(outcome)
    }

    /// Puts the newest offer first, and drops those from another cluster than that one's.
    fn rank(&mut self) {
        self.offers
            .sort_by_key(|offer| std::cmp::Reverse(offer.snapshot.directory.index()));
        if let Some(best) = self.offers.first().map(|offer| offer.snapshot.clone()) {
            self.offers
                .retain(|offer| refusal::are_related(&offer.snapshot, &best));
        }
    }

    fn catch_up(&mut self, run: &Installer<'_>) -> Result<Outcome, Error> {
        let mut last = self.persevere(run)?;
        for _ in 1..ROUNDS {
            if !last.is_behind {
                break;
            }
            match self.persevere(run) {
                Ok(round) if round.outcome.status == Status::Installed => last = round,
                Ok(_) => break,
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(error) => {
                    run.session.notice(format_args!(
                        "{}: cannot go on to the newer snapshot: {error}",
                        self.name
                    ));
                    break;
                }
            }
        }
        Ok(last.outcome)
    }

    /// Tries the sources in turn. Each attempt starts from what the last one left in staging.
    fn persevere(&mut self, run: &Installer<'_>) -> Result<Round, Error> {
        let mut patience = run.session.patience(run.session.transport.timeout);
        let mut offers = VecDeque::from(std::mem::take(&mut self.offers));
        let (mut attempts, mut failures, mut damaged) = (0, 0, 0);
        loop {
            let before = run.tally.downloaded.load(Relaxed);
            let error = match run.attempt(offers.make_contiguous()) {
                Err(error @ Error::Source { .. }) => error,
                outcome => {
                    self.offers = offers.into();
                    return outcome;
                }
            };
            if run.tally.downloaded.load(Relaxed) > before && attempts < MAX_ATTEMPTS {
                patience.progressed();
                (attempts, failures, damaged) = (attempts + 1, 0, 0);
            }
            failures += 1;
            damaged += usize::from(matches!(error.trouble(), Some(Trouble::Damaged(_))));
            let hopeless =
                !error.trouble().is_some_and(Trouble::may_pass) || damaged >= MAX_DAMAGED;
            if hopeless && offers.len() == 1 {
                return Err(error);
            }
            if failures == 1 || hopeless {
                run.session
                    .notice(format_args!("{}: {error}; trying again", self.name));
            }
            if hopeless {
                offers.pop_front();
                damaged = 0;
            } else if failures <= SECOND_CHANCES
                && matches!(
                    error.trouble(),
                    Some(Trouble::Gone(_) | Trouble::Cut(_) | Trouble::Damaged(_))
                )
            {
                // The source is probably still there, and still has the newest snapshot.
            } else {
                offers.rotate_left(1);
                if failures >= offers.len() {
                    patience.wait(error)?;
                }
            }
        }
    }
}
