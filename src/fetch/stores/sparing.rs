//! Noticing that a source has left the history that DEST holds.
//!
//! It comes before anything is judged: a source that is refused today passes the backup's index
//! later, and by then nothing shows that it has other data.

use std::path::Path;

use super::{
    books::{Books, Spares},
    refusal::share_a_peer,
    retention::{WENT_BACK, change_of_history},
};
use crate::{
    api::Description,
    fetch::context::Context,
    format::{DirName, StoreName},
    store::{
        Store,
        write::{WriteError, existing_store},
    },
};

/// Collects what to spare in several stores, so that the inventory is written once.
pub struct Sparing<'a> {
    books: &'a Books<'a>,
    context: &'a Context,
    other_history: bool,
    spares: Spares,
}

impl<'a> Sparing<'a> {
    pub fn new(books: &'a Books<'a>, context: &'a Context, other_history: bool) -> Self {
        Self {
            books,
            context,
            other_history,
            spares: Spares::new(),
        }
    }

    /// Looks at what the sources offer for the store at `path`. No offer means that they have the
    /// group and no snapshot of it.
    pub fn consider(
        &mut self,
        name: &StoreName,
        path: &Path,
        offered: &[&Description],
    ) -> Result<(), WriteError> {
        // A store that cannot be read fails in its own job.
        let Ok(Some(store)) = existing_store(path) else {
            return Ok(());
        };
        let directories = store.directories().unwrap_or_default();
        let Some(held) = directories.iter().rev().find_map(|it| describe(&store, it)) else {
            return Ok(());
        };
        let Some(change) = self.change_since(&held, offered) else {
            return Ok(());
        };
        let spared = self.books.spared(name)?;
        if !directories.iter().all(|it| spared.contains(it)) {
            self.context.notice(name.about(format_args!(
                "the source {change}, so --keep will spare {} and what is older. Delete them by \
                 hand when they are not needed",
                held.directory
            )));
            self.spares
                .insert(name.clone(), directories.into_iter().collect());
        }
        Ok(())
    }

    fn change_since(&self, held: &Description, offered: &[&Description]) -> Option<&'static str> {
        let Some(highest) = offered.iter().map(|it| it.last_included_index).max() else {
            return Some("has lost its snapshots");
        };
        // A wrong URL is refused for as long as it is wrong, and is no reason to keep anything.
        let mut accepted = offered
            .iter()
            .filter(|it| self.other_history || share_a_peer(it, held));
        accepted.find_map(|offer| {
            // Of several members, some always lag.
            let counts =
                |change: &&str| *change != WENT_BACK || offer.last_included_index == highest;
            change_of_history(held, offer).filter(counts)
        })
    }

    pub fn finish(self) -> Result<(), WriteError> {
        self.books.spare(self.spares)
    }
}

/// What a snapshot's meta says, unless its record shows that to be damaged.
fn describe(store: &Store, directory: &DirName) -> Option<Description> {
    let opened = store.open(directory);
    let snapshot = match opened {
        Err(_) if store.record(directory).is_none() => store.open_unrecorded(directory),
        opened => opened,
    };
    let snapshot = snapshot.ok()?;
    Some(Description {
        taken_at: Some(snapshot.taken_at()),
        ..Description::of_meta(snapshot.store, snapshot.directory, &snapshot.meta)
    })
}
