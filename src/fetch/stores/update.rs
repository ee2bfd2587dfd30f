//! The work on a store that is locked and judged: installing a snapshot, or proving the one that is
//! there and mending it.

use std::{
    panic::resume_unwind,
    path::Path,
    sync::{Arc, atomic::Ordering::Relaxed},
    thread,
    time::SystemTime,
};

use tokio::sync::SemaphorePermit;

use super::{
    batch::Batch,
    error::FetchError,
    holdings::{Held, Holdings},
    offers::{Offer, Offers},
    outcome::Status,
    refusal::{self, Refusal},
    target::{Shared, Target},
};
use crate::{
    api::Description,
    digest::FileHash,
    failure::Failure,
    fetch::{
        copy::{self, Attempt, Basis, Comparison, Copied, Mirror},
        error::{Cause, Next, TransferError},
        progress::{CopyProgress, Traffic},
        retry::Retry,
        source::RemoteSnapshot,
    },
    format::{DirName, Format, Meta},
    store::{
        Node, Record, Recorded, Snapshot, SnapshotHasher,
        write::{LockedStore, RaftMetaFile, Sealing, Staging, record_mode},
    },
    text::Moment,
};

/// A leader soon drops the log behind an old snapshot, so a copy that ends behind its source goes
/// on to the next. It stops after this many in all, or a busy source would keep it for ever.
const MAX_SNAPSHOTS: usize = 4;

pub struct Update<'a> {
    pub target: Target<'a>,
    pub traffic: &'a Traffic,
    pub locked: LockedStore<'a>,
    pub offers: Offers,
    pub batch: Option<Arc<Batch>>,
}

struct Installed {
    held: Held,
    /// What the source had by the time that the copy ended, if that is newer.
    newer: Option<Description>,
}

/// What became of the store, and its newest snapshot then.
type Updated = Result<(Status, Held), FetchError>;

impl<'a> Update<'a> {
    /// Installs the source's newest snapshot, in the place of a `damaged` one if that is its name.
    pub fn install_and_catch_up(
        &mut self,
        holdings: &Holdings,
        damaged: Option<&DirName>,
    ) -> Updated {
        let mut last = self.install(holdings, damaged)?;
        let status = if damaged == Some(&last.held.description.directory) {
            Status::Repaired
        } else {
            Status::Installed
        };
        self.target.prune(&self.locked)?;
        for _ in 1..MAX_SNAPSHOTS {
            let Some(newer) = last.newer.take() else {
                break;
            };
            self.offers.update_first(newer);
            match self.install(&Holdings::of(&self.locked.store)?, None) {
                Ok(installed) => {
                    last = installed;
                    self.target.prune(&self.locked)?;
                }
                Err(error @ FetchError::Transfer(TransferError::Interrupted)) => return Err(error),
                Err(error) => self
                    .target
                    .notice(format_args!("cannot go on to the newer snapshot: {error}")),
            }
        }
        Ok((status, last.held))
    }

    /// Copies the source's snapshot of the same index, keeping every block that is sound.
    pub fn mend(&mut self, holdings: &Holdings, damaged: &DirName, why: &str) -> Updated {
        self.target
            .notice(format_args!("{why}; mending it from the source"));
        self.install_and_catch_up(holdings, Some(damaged))
            .map_err(|error| match error.code() {
                Failure::Interrupted => error,
                _ => FetchError::NotMended(why.into(), error.into()),
            })
    }

    /// `held` has the source's index and term. It is up to date only if its bytes prove sound.
    pub fn confirm(&mut self, holdings: &Holdings, held: &Held) -> Updated {
        let directory = &held.description.directory;
        let snapshot = self.locked.store.open(directory)?;
        let mut held = held.clone();
        let damage = match &snapshot.record {
            Some(_) => self.check_against_record(&snapshot)?,
            None => self.check_against_source(snapshot, &mut held)?,
        };
        if let Some(why) = damage {
            return self.mend(holdings, directory, &why);
        }
        if self.seeds_braft(&held.description) {
            let Offer { source, snapshot } = self.offers.first();
            let open = || source.open(&snapshot.store, Some(directory.index()));
            self.raise_term(&Retry::new(self.shared().context).request(open)?)?;
        }
        self.target.prune(&self.locked)?;
        Ok((Status::UpToDate, held))
    }

    /// `held` is newer than the source's, which therefore cannot mend it.
    pub fn keep(&self, held: &Held) -> Updated {
        let snapshot = self.locked.store.open(&held.description.directory)?;
        if snapshot.record.is_some()
            && let Some(why) = self.check_against_record(&snapshot)?
        {
            return Err(Refusal::Incomplete(why).into());
        }
        Ok((Status::Ahead, held.clone()))
    }

    /// Returns what is damaged, if anything is.
    fn check_against_record(&self, snapshot: &Snapshot) -> Result<Option<String>, FetchError> {
        if !self.is_check_due(&snapshot.directory) {
            return Ok(None);
        }
        let progress = CopyProgress::new(self.shared().progress, snapshot.size()?);
        let watch = |bytes| {
            progress.advance(bytes);
            self.shared().context.check_not_interrupted()
        };
        match SnapshotHasher::default().check(snapshot, &watch) {
            Err(error) if error.code() == Failure::Damaged => return Ok(Some(error.to_string())),
            checked => checked?,
        }
        self.note_checked(&snapshot.directory);
        Ok(None)
    }

    /// Like [`Self::check_against_record`]. In a backup, a sound snapshot gets a record.
    fn check_against_source(
        &self,
        snapshot: Snapshot,
        held: &mut Held,
    ) -> Result<Option<String>, FetchError> {
        let (shared, directory) = (self.shared(), snapshot.directory.clone());
        if !shared.books.is_backup && !self.is_check_due(&directory) {
            return Ok(None);
        }
        let Offer {
            source,
            snapshot: offered,
        } = self.offers.first();
        let retry = Retry::new(shared.context);
        let Comparison {
            remote, outcome, ..
        } = copy::compare(&**source, &offered.store, &snapshot, shared.workers, &retry)?;
        let hashes = match outcome {
            Ok(hashes) => hashes,
            Err(names) => {
                let why = format!("{directory} differs from the source's in {:?}", names[0]);
                return Ok(Some(why));
            }
        };
        snapshot.check_application_checksums()?;
        if shared.books.is_backup {
            let taken_at = remote.description.taken_at.unwrap_or(snapshot.taken_at());
            let record = record_of(&remote, &snapshot.meta, hashes, taken_at);
            self.locked.record(&snapshot.summarize()?, &record)?;
            held.description.taken_at = Some(taken_at);
        }
        self.note_checked(&directory);
        Ok(None)
    }

    /// Makes attempts for as long as the retry policy has a next step. Each starts from what the
    /// last one left in staging.
    fn install(
        &mut self,
        holdings: &Holdings,
        damaged: Option<&DirName>,
    ) -> Result<Installed, FetchError> {
        let least = match (damaged, holdings.highest()) {
            (Some(damaged), _) => damaged.index(),
            (None, Some(held)) => held.index() + 1,
            (None, None) => 0,
        };
        self.offers.need_at_least(least);
        let retry = Retry::new(self.shared().context).announcing(self.target.name);
        let mut last_step = None;
        loop {
            retry.begin_attempt(last_step, self.offers.count() - 1);
            let (shared, batch) = (self.target.shared, self.batch.take());
            let bundled = batch.and_then(|it| it.take(self.offers.first(), shared.workers));
            let _turn = bundled
                .is_none()
                .then(|| self.turn_at_a_reader())
                .transpose()?;
            let opened = self.open(bundled, least, holdings, &retry);
            let (error, next) = match opened.and_then(|it| self.attempt(it, holdings, &retry)) {
                Err(FetchError::Transfer(error @ TransferError::Source { next, .. })) => {
                    // With no step, it was found in what the source sent, and would be again.
                    (error, next.unwrap_or(Next::Abandon))
                }
                outcome => return outcome,
            };
            if !self.offers.advance(next) {
                if error.code() == Failure::Unreachable {
                    let sources = self.offers.candidates().map(|it| it.source.to_string());
                    shared.gone.lock().extend(sources);
                }
                return Err(error.into());
            }
            if last_step.replace(next) != Some(next) || next == Next::Abandon {
                self.target.notice(format_args!("{error}; trying again"));
            }
        }
    }

    /// Fails if an earlier store has waited in vain for each of our sources.
    fn turn_at_a_reader(&self) -> Result<SemaphorePermit<'a>, TransferError> {
        let shared = self.target.shared;
        let turn = shared.context.block_on(shared.readers.acquire())?;
        if self
            .offers
            .candidates()
            .all(|it| shared.is_gone(&*it.source))
        {
            let why = "it has not answered for an earlier store either";
            return Err(Cause::Unreachable(why.into()).at(&self.offers.first().source));
        }
        Ok(turn.expect("it is never closed"))
    }

    /// Opens the first offer's newest snapshot, unless that has come `bundled`. Its index must be
    /// `least` or more.
    fn open(
        &self,
        mut bundled: Option<RemoteSnapshot>,
        least: u64,
        holdings: &Holdings,
        retry: &Retry,
    ) -> Result<RemoteSnapshot, FetchError> {
        let Shared { options, hosts, .. } = self.shared();
        let (locked, Offer { source, snapshot }) = (&self.locked, self.offers.first());
        let mut remote = retry.request(|| {
            let remote = match bundled.take() {
                Some(bundled) => bundled,
                None => source.open(&snapshot.store, options.index)?,
            };
            let newest = &remote.description.directory;
            // As when a balancer has sent us to a member that lags.
            if newest.index() < least {
                let detail = format!(
                    "its newest is {newest}, though it had {}",
                    snapshot.directory
                );
                return Err(Cause::NotFound(detail).at(source));
            }
            Ok(remote)
        })?;
        // It need not be the snapshot that was offered, so it may yet be refused.
        let opened = &remote.description;
        if opened.log_id() != snapshot.log_id() {
            self.target.spare_if_history_changed(&locked.path, opened)?;
        }
        refusal::judge(opened, holdings, &locked.path, options, hosts)?;
        retry.opened(source, &remote);
        // `remote.files` has all that is needed of that table, in a fraction of the memory.
        remote.description.files = None;
        remote.narrow_modes_for(locked.group());
        // A source that has rotted must not replace what the record still describes.
        if let Some(record) = locked.store.record(&remote.description.directory)
            && remote.is_the_original_of(&record)
        {
            remote.expect(record.files.iter().map(|it| it.blake3));
        }
        Ok(remote)
    }

    /// Copies an open snapshot, and publishes it.
    fn attempt(
        &self,
        remote: RemoteSnapshot,
        holdings: &Holdings,
        retry: &Retry,
    ) -> Result<Installed, FetchError> {
        let (shared, locked) = (self.shared(), &self.locked);
        let staging = locked.staging(remote.directory_mode)?;
        let replaced = holdings
            .highest()
            .filter(|it| **it == remote.description.directory);
        let basis = replaced.or(holdings.latest().map(|it| &it.directory));
        let basis = basis.map(|it| Basis::open(&locked.store, &locked.path, it, &remote));
        let others = self.offers.others();
        let mirrors: Vec<_> = others
            .map(|it| Mirror::new(&*it.source, &it.snapshot.store))
            .collect();
        let attempt = Attempt {
            remote: &remote,
            workers: shared.workers,
            retry,
            traffic: self.traffic,
        };
        let copied = copy::copy(attempt, &staging, basis.as_ref(), &mirrors, shared.progress)?;

        let (offer, directory) = (self.offers.first(), &remote.description.directory);
        let taken_at = remote.description.taken_at.unwrap_or_else(Moment::now);
        let wants_newer = shared.options.index.is_none();
        let publish = || self.publish(staging, &remote, copied, taken_at, holdings);
        let newer = if let Some(on_wire) = remote.bundled {
            // All of it has come, whatever the basis had, and only a moment ago.
            self.traffic.on_wire.fetch_add(on_wire, Relaxed);
            self.traffic.downloaded.fetch_max(remote.size(), Relaxed);
            publish().map(|()| None)
        } else {
            thread::scope(|scope| {
                // The sync takes long enough to hide these two round trips.
                scope.spawn(|| remote.reader.release());
                let newer = scope.spawn(|| wants_newer.then(|| offer.newer_than(directory))?);
                publish()?;
                Ok(newer.join().unwrap_or_else(|panic| resume_unwind(panic)))
            })
        }?;
        self.note_checked(directory);
        let held = Held {
            files: remote.files.len(),
            bytes: remote.size(),
            description: Description {
                taken_at: Some(taken_at),
                ..remote.description
            },
        };
        Ok(Installed { held, newer })
    }

    fn publish(
        &self,
        staging: Staging,
        remote: &RemoteSnapshot,
        Copied {
            meta,
            hashes,
            contains_basis,
        }: Copied,
        taken_at: Moment,
        holdings: &Holdings,
    ) -> Result<(), FetchError> {
        let books = self.shared().books;
        let record = books
            .is_backup
            .then(|| record_of(remote, &meta, hashes, taken_at));
        let mode = record_mode(remote.meta_mode, remote.files.iter().map(|it| it.mode));
        let sealed = staging.seal(Sealing {
            meta: &meta,
            meta_mode: remote.meta_mode,
            taken_at: Some(taken_at),
            record: record.as_ref().map(|record| (record, mode)),
        })?;
        books.announce()?;
        if self.seeds_braft(&remote.description) {
            self.raise_term(remote)?;
        }
        let directory = &remote.description.directory;
        if holdings.highest() != Some(directory) {
            return Ok(self.locked.publish(sealed, directory)?);
        }
        let is_in_doubt =
            record.is_some_and(|new| !self.loses_nothing(directory, &new, contains_basis));
        let aside = is_in_doubt.then(|| self.locked.leftovers.aside(directory));
        self.locked.replace(sealed, directory, aside.as_deref())?;
        if let Some(aside) = aside {
            self.target.notice(format_args!(
                "nothing proves that the source's {directory} is the better one, so the backup's \
                 is kept as {}. Delete that when it is not needed",
                aside.display()
            ));
        }
        Ok(())
    }

    /// Whether the snapshot that has the `new` record is what the old one of its name was, or has all
    /// that is left of that.
    fn loses_nothing(&self, directory: &DirName, new: &Record, contains_its_files: bool) -> bool {
        let store = &self.locked.store;
        if let Some(old) = store.record(directory) {
            return old.hashes().eq(new.hashes());
        }
        let old_meta = store
            .open_unrecorded(directory)
            .map(|it| Recorded::of_meta(&it.meta));
        contains_its_files && old_meta.ok().is_none_or(|old| old == new.meta)
    }

    fn seeds_braft(&self, seed: &Description) -> bool {
        self.shared().options.node.is_some() && seed.format == Format::Braft
    }

    /// A braft node whose stored term is below its snapshot's takes that term plus one, and so
    /// deposes the leader that adds it.
    fn raise_term(&self, seed: &RemoteSnapshot) -> Result<(), FetchError> {
        let store = &self.locked.path;
        let known = Node::raft_meta_beside(store).or(seed.raft_meta.clone());
        let given = self.shared().options.raft_meta.as_deref();
        let Some(directory) = given.or(known.as_ref().map(AsRef::<Path>::as_ref)) else {
            self.target.notice(format_args!(
                "the source does not say where its raft_meta lies, so adding this node may cause \
                 an election. --raft-meta prevents that"
            ));
            return Ok(());
        };
        self.locked.check_guard()?;
        let term = seed.description.last_included_term;
        Ok(RaftMetaFile::beside(store, directory)?.raise(Format::Braft, term)?)
    }

    fn is_check_due(&self, directory: &DirName) -> bool {
        let checks = self.shared().checks;
        checks.is_due(self.target.local_name, directory, SystemTime::now())
    }

    fn note_checked(&self, directory: &DirName) {
        let checks = self.shared().checks;
        checks.note(self.target.local_name, directory, SystemTime::now());
    }

    fn shared(&self) -> &Shared<'_> {
        self.target.shared
    }
}

fn record_of(
    remote: &RemoteSnapshot,
    meta: &Meta,
    hashes: Vec<FileHash>,
    taken_at: Moment,
) -> Record {
    let files = remote
        .files
        .iter()
        .zip(hashes)
        .map(|(file, blake3)| Recorded {
            size: file.size,
            blake3,
            identity: file.identity,
        });
    Record {
        taken_at,
        raft_meta: remote.raft_meta.clone(),
        meta: Recorded::of_meta(meta),
        files: files.collect(),
    }
}
