//! The engine: make this directory equal that snapshot.
//!
//! Each block is taken from the cheapest place that has it, and its hash decides whether a place
//! does. So resuming, an incremental copy and moving to another source are all one thing with
//! different leftovers, and nothing on disk is used unread.
//!
//! It knows no node, no history and no `--keep`, and it publishes nothing.

mod attempt;
mod basis;
mod compare;
mod digests;
mod fill;
mod guesses;
mod mirror;
mod namesakes;
mod partial_record;
mod place;
mod plan;
mod recorded;
mod reuse;
mod schedule;
mod search;
mod strays;
mod workers;
mod writer;

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    panic::resume_unwind,
    thread,
};

pub use attempt::Attempt;
pub use basis::Basis;
use basis::{Match, Matches};
pub use compare::{Comparison, compare};
use digests::Digests;
use fill::Filler;
use guesses::Guesses;
pub use mirror::Mirror;
use partial_record::PartialRecord;
use plan::Plan;
use schedule::Schedule;
pub use workers::Workers;
use writer::Target;

use super::{
    error::{Cause, TransferError},
    progress::{CopyProgress, Progress},
};
use crate::{
    digest::FileHash,
    format::{FileName, Meta},
    store::{check_checksum, write::Staging},
};

/// A smaller copy is over before a second source could help.
const WORTH_SHARING: u64 = 2 << 20;
/// A source hashes a smaller snapshot again in no time.
const WORTH_A_PARTIAL_RECORD: u64 = 4 << 20;

/// A snapshot whose listed files are in staging.
pub struct Copied {
    pub meta: Meta,
    /// One for each file.
    pub hashes: Vec<FileHash>,
    /// Whether it has every file of the basis, under the same name and with the same bytes.
    pub contains_basis: bool,
}

/// Fills `staging` with the files of the attempt's snapshot.
pub fn copy(
    attempt: Attempt<'_>,
    staging: &Staging,
    basis: Option<&Basis<'_>>,
    mirrors: &[Mirror<'_>],
    progress: &Progress,
) -> Result<Copied, TransferError> {
    let digests = Digests::for_files(&attempt.remote.files);
    let progress = CopyProgress::new(progress, attempt.remote.size());
    // On a long link each request that waits for another costs a round trip.
    let (meta, contains_basis) = thread::scope(|scope| {
        let is_far = attempt.remote.bundled.is_none();
        let meta = is_far.then(|| scope.spawn(|| attempt.meta()));
        let mut plan = Plan {
            attempt,
            staging,
            targets: HashMap::new(),
            guesses: None,
            partial_record: None,
            progress: &progress,
            digests: &digests,
        };
        let mut matches = HashMap::new();
        if let Some(basis) = basis {
            matches = basis.compare(attempt, &digests)?;
            plan.guesses = Some(Guesses::make(attempt, basis, &matches)?);
        }
        copy_files(plan, &matches, mirrors)?;
        let meta = match meta {
            Some(coming) => coming.join().unwrap_or_else(|panic| resume_unwind(panic))?,
            None => attempt.meta()?,
        };
        let contains_basis = basis.is_none_or(|it| it.is_contained_in(attempt.remote, &matches));
        Ok::<_, TransferError>((meta, contains_basis))
    })?;

    // If one of these checks fails, the next attempt must not rely on what this one was told.
    staging.remove(&FileName::partial_record())?;
    let hashes = digests.finish(attempt.remote)?;
    for listed in &meta.files {
        if let Err(problem) = check_checksum(listed, || File::open(staging.path.join(&listed.name)))
        {
            let directory = &attempt.remote.description.directory;
            return Err(Cause::Broken(format!("{directory}{problem}")).at(&attempt.remote.reader));
        }
    }
    Ok(Copied {
        meta,
        hashes,
        contains_basis,
    })
}

fn copy_files<'a>(
    mut plan: Plan<'a>,
    matches: &Matches<'a>,
    mirrors: &[Mirror<'_>],
) -> Result<(), TransferError> {
    let needed = link_or_add_targets(&mut plan, matches)?;
    plan.staging.require_space(needed)?;
    for target in plan.targets.values() {
        target.prepare(plan.staging)?;
    }

    let remote = plan.attempt.remote;
    if remote.size() >= WORTH_A_PARTIAL_RECORD {
        plan.partial_record = Some(PartialRecord::open(plan.staging, &remote.files)?);
    }

    let plan = &plan;
    let files = remote.files.iter().enumerate();
    let files = files.filter(|(position, _)| plan.targets.contains_key(position));
    let schedule = Schedule::new(files.flat_map(|(position, file)| {
        let rest = plan
            .digests
            .of(position)
            .skip_holes(0..file.size, &file.holes);
        let visited: u64 = rest.iter().map(|it| it.end - it.start).sum();
        plan.progress.advance(file.size - visited);
        rest.into_iter().map(move |it| (position, file.size, it))
    }));
    let mirrors = if needed < WORTH_SHARING { &[] } else { mirrors };
    schedule.run(plan.attempt.workers, |thread| {
        // Threads are dealt out in turn: to the source itself, then to each mirror.
        let turn = thread % (mirrors.len() + 1);
        let mut filler = Filler::new(plan, turn.checked_sub(1).map(|at| &mirrors[at]));
        move |spans| filler.fill(spans)
    })
}

/// Links the files that the basis has whole, and makes a target of every other. Returns the disk
/// space that those still need.
fn link_or_add_targets<'a>(
    plan: &mut Plan<'a>,
    matches: &Matches<'a>,
) -> Result<u64, TransferError> {
    let files = &plan.attempt.remote.files;
    let staged = plan
        .staging
        .arrange(files.iter().map(|file| (&file.name, file.mode)))?;
    let (mut linked, mut needed) = (HashSet::new(), 0);
    for (position, file) in files.iter().enumerate() {
        let found = matches.get(&position);
        // Linking one file under two names would let a write to either change both.
        if let (Some(guesses), Some(Match::Identical(old))) = (&plan.guesses, found)
            && linked.insert(old)
            && guesses.basis.link(old, file, plan.staging)?
        {
            plan.progress.advance(file.size);
            continue;
        }
        plan.digests.of(position).restart();
        let staged = staged.get(&file.name).copied();
        let space = file.allocated.unwrap_or(file.size);
        needed += space.saturating_sub(staged.unwrap_or(0));
        let target = Target {
            remote: file,
            basis: found.map(Match::name),
            resumed: staged.is_some(),
        };
        plan.targets.insert(position, target);
    }
    Ok(needed)
}
