//! The sources that can give one store's snapshot, in the order in which they are tried.

use std::{cmp::Reverse, sync::Arc};

use super::refusal::{Refusal, are_of_one_history, share_a_peer};
use crate::{
    api::{Description, Entry},
    fetch::{error::Next, source::Source},
    format::DirName,
};

/// A source's newest snapshot of a store.
#[derive(Clone)]
pub struct Offer {
    pub source: Arc<dyn Source>,
    pub snapshot: Description,
}

/// Never empty. The first is the one to copy from.
pub struct Offers {
    candidates: Vec<Offer>,
    /// Sources with nothing newer than DEST has. They may still have some of the blocks.
    outdated: Vec<Offer>,
}

impl Offers {
    /// Puts the newest first; an earlier source wins a tie. If another cannot be from its history,
    /// an index says nothing about which is wanted, and only `other_history` lets it decide.
    pub fn rank(mut offers: Vec<Offer>, other_history: bool) -> Result<Option<Self>, Refusal> {
        offers.sort_by_key(|offer| Reverse(offer.index()));
        let Some(best) = offers.first().cloned() else {
            return Ok(None);
        };
        if !other_history && let Some(refusal) = offers.iter().find_map(|it| best.conflict(it)) {
            return Err(refusal);
        }
        offers.retain(|offer| best.conflict(offer).is_none());
        Ok(Some(Self {
            candidates: offers,
            outdated: Vec::new(),
        }))
    }

    pub fn first(&self) -> &Offer {
        &self.candidates[0]
    }

    pub fn others(&self) -> impl Iterator<Item = &Offer> {
        self.candidates[1..].iter().chain(&self.outdated)
    }

    pub fn candidates(&self) -> impl Iterator<Item = &Offer> {
        self.candidates.iter()
    }

    /// How many could be copied from.
    pub fn count(&self) -> usize {
        self.candidates.len()
    }

    /// Falling back to a source that has no more than DEST would turn a copy that failed into "up
    /// to date".
    pub fn need_at_least(&mut self, index: u64) {
        let outdated = self.candidates.extract_if(1.., |it| it.index() < index);
        self.outdated.extend(outdated);
    }

    /// Says that the first source has taken a newer snapshot.
    pub fn update_first(&mut self, snapshot: Description) {
        self.candidates[0].snapshot = snapshot;
    }

    /// Takes the step that follows a failure of the first. Returns whether there is one to try.
    pub fn advance(&mut self, next: Next) -> bool {
        match next {
            Next::Repeat | Next::Reopen => {}
            Next::Switch => self.candidates.rotate_left(1),
            Next::Abandon if self.count() > 1 => drop(self.candidates.remove(0)),
            Next::Abandon | Next::GiveUp => return false,
        }
        true
    }
}

impl Offer {
    pub fn index(&self) -> u64 {
        self.snapshot.directory.index()
    }

    /// The source's newest snapshot now, if it answers and that is newer than `directory`.
    pub fn newer_than(&self, directory: &DirName) -> Option<Description> {
        let mut listing = self.source.list(Some(&self.snapshot.store)).ok()??;
        match listing.snapshots.pop()? {
            Entry::Whole(newest) if newest.directory > *directory => Some(newest),
            _ => None,
        }
    }

    fn conflict(&self, other: &Self) -> Option<Refusal> {
        let (one, another) = (self.source.to_string(), other.source.to_string());
        if !share_a_peer(&self.snapshot, &other.snapshot) {
            Some(Refusal::TwoClusters(one, another))
        } else if !are_of_one_history(self.snapshot.log_id(), other.snapshot.log_id()) {
            Some(Refusal::TwoHistories(one, another))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fmt;

    use super::{super::refusal::tests::described, *};
    use crate::{
        api::Listing,
        failure::Failure,
        fetch::{error::TransferError, source::RemoteSnapshot},
        format::StoreName,
    };

    /// Ranking asks a source only for its name.
    struct Named(char);

    impl fmt::Display for Named {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            self.0.fmt(f)
        }
    }

    impl Source for Named {
        fn bundle(
            &self,
            _: &[StoreName],
            _: &mut dyn FnMut(RemoteSnapshot),
        ) -> Result<(), TransferError> {
            unreachable!()
        }

        fn list(&self, _: Option<&StoreName>) -> Result<Option<Listing>, TransferError> {
            unreachable!()
        }

        fn open(&self, _: &StoreName, _: Option<u64>) -> Result<RemoteSnapshot, TransferError> {
            unreachable!()
        }
    }

    /// Sources `a`, `b` and so on, each with an index, a term and peers.
    fn rank(snapshots: &[(u64, u64, &str)], other_history: bool) -> Result<Offers, Failure> {
        let offer = |(&(index, term, peers), name)| Offer {
            source: Arc::new(Named(name)),
            snapshot: described(index, term, peers),
        };
        let offers = snapshots.iter().zip('a'..).map(offer).collect();
        Offers::rank(offers, other_history)
            .map(Option::unwrap)
            .map_err(|it| it.code())
    }

    fn order(offers: Offers) -> String {
        offers
            .candidates
            .iter()
            .map(|it| it.source.to_string())
            .collect()
    }

    #[test]
    fn the_newest_comes_first_unless_the_sources_cannot_be_of_one_history() {
        for (snapshots, by_default, with_other_history) in [
            (
                &[(4, 1, "p:1"), (9, 2, "p:1"), (7, 2, "p:1")][..],
                Ok("bca"),
                "bca",
            ),
            (&[(4, 1, "p:1"), (4, 1, "p:1")], Ok("ab"), "ab"),
            (&[(4, 1, "p:1 q:1"), (5, 1, "q:1 r:1")], Ok("ba"), "ba"),
            (
                &[(4, 1, "p:1"), (9, 1, "q:1")],
                Err(Failure::OtherCluster),
                "b",
            ),
            (
                &[(4, 3, "p:1"), (9, 1, "p:1")],
                Err(Failure::OtherHistory),
                "b",
            ),
            (
                &[(4, 1, "p:1"), (4, 2, "p:1")],
                Err(Failure::OtherHistory),
                "a",
            ),
        ] {
            assert_eq!(
                rank(snapshots, false).map(order),
                by_default.map(String::from)
            );
            assert_eq!(
                rank(snapshots, true).map(order).unwrap(),
                with_other_history
            );
        }
    }

    #[test]
    fn a_copy_falls_back_only_to_sources_that_have_more_than_dest() {
        let sources = [(200, 1, "p:1"), (150, 1, "p:1"), (100, 1, "p:1")];
        for (held, next, expected) in [
            (50, Next::Switch, Some("bca")),
            (100, Next::Switch, Some("ba")),
            (100, Next::Abandon, Some("b")),
            (100, Next::Reopen, Some("ab")),
            (100, Next::GiveUp, None),
            (150, Next::Switch, Some("a")),
            (150, Next::Abandon, None),
        ] {
            let mut offers = rank(&sources, false).unwrap();
            offers.need_at_least(held + 1);
            assert_eq!(offers.others().count(), 2);
            let order = offers.advance(next).then(|| order(offers));
            assert_eq!(order.as_deref(), expected, "{held} {next:?}");
        }
    }
}
