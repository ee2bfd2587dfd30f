//! Which of a store's snapshots `--keep` deletes. Whatever is in doubt stays.

use super::refusal::{are_of_one_history, share_a_peer};
use crate::{
    api::Description,
    format::{DirName, ticket::era_of},
};

/// What a `snapshot_*` directory turned out to hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Whole,
    /// It is whole but lists no file, which is usually an application's mistake.
    NoFiles,
    Broken,
    /// It may be anything: a person's own directory with no meta file, or a later snapgate's.
    Unknown,
}

pub struct Candidate {
    pub directory: DirName,
    pub condition: Condition,
    /// Whether it is spared, or younger than `--keep-for`.
    pub is_protected: bool,
}

/// The snapshots that are older than the `keep` newest whole ones, but never the newest that lists
/// a file, nor a protected one. `snapshots` are oldest first.
pub fn surplus(snapshots: &[Candidate], keep: usize) -> Vec<&DirName> {
    use Condition::{NoFiles, Unknown, Whole};
    let newest_first = || snapshots.iter().rev();
    let whole = newest_first().filter(|it| matches!(it.condition, Whole | NoFiles));
    let Some(oldest_kept) = whole.take(keep).last() else {
        return Vec::new();
    };
    let last_good = newest_first().find(|it| it.condition == Whole);
    let is_surplus = |it: &&Candidate| {
        it.directory < oldest_kept.directory
            && it.condition != Unknown
            && !it.is_protected
            && last_good.is_none_or(|good| good.directory != it.directory)
    };
    let surplus = snapshots.iter().filter(is_surplus);
    surplus.map(|it| &it.directory).collect()
}

pub const WENT_BACK: &str = "has gone back to a lower index";

/// How a source that has `offered` has left the history in which it had `held`, if it has. Its later
/// snapshots then do not supersede that one, whatever their indexes.
pub fn change_of_history(held: &Description, offered: &Description) -> Option<&'static str> {
    let (ours, theirs) = (held.last_included_index, offered.last_included_index);
    // A follower that lags has an older snapshot. With no time to go by, it may be a newer one.
    let is_older = offered
        .taken_at
        .zip(held.taken_at)
        .is_some_and(|it| it.0 <= it.1);
    if !share_a_peer(held, offered) {
        Some("is another cluster")
    } else if !are_of_one_history(held.log_id(), offered.log_id()) {
        Some("has another history")
    } else if era_of(theirs) > era_of(ours) {
        Some("has been restored")
    } else if theirs < ours && !is_older {
        Some(WENT_BACK)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::{super::refusal::tests::described, *};
    use crate::{format::Format, text::Moment};

    #[test]
    fn keep_deletes_only_what_is_surely_superseded() {
        // Snapshots 0, 1, 2 and so on: Whole, Protected, Empty, Broken or Unknown.
        for (store, keep, deleted) in [
            ("WWWW", 1, "012"),
            ("WWWW", 3, "0"),
            ("WW", 5, ""),
            ("WPWW", 1, "02"),
            ("WWBB", 1, "0"),
            ("WBWBW", 2, "01"),
            ("WWEE", 1, "02"),
            ("UWW", 1, "1"),
            ("BBB", 1, ""),
        ] {
            let candidate = |(index, letter)| Candidate {
                directory: DirName::new(index, Format::Jraft),
                condition: match letter {
                    'W' | 'P' => Condition::Whole,
                    'E' => Condition::NoFiles,
                    'B' => Condition::Broken,
                    _ => Condition::Unknown,
                },
                is_protected: letter == 'P',
            };
            let snapshots: Vec<_> = (0..).zip(store.chars()).map(candidate).collect();
            let surplus = surplus(&snapshots, keep);
            let surplus: String = surplus.iter().map(|it| it.index().to_string()).collect();
            assert_eq!(surplus, deleted, "{store} {keep}");
        }
    }

    #[test]
    fn a_wipe_or_a_restore_changes_history_and_a_lagging_follower_does_not() {
        let taken = |(index, term, peers, time): (u64, u64, &str, Option<i64>)| Description {
            taken_at: time.and_then(Moment::from_millis),
            ..described(index, term, peers)
        };
        let held = taken((900, 2, "a:1", Some(50)));
        for (offered, expected) in [
            ((901, 2, "a:1", Some(60)), None),
            ((901, 3, "a:1", Some(40)), None),
            ((900, 2, "a:1", Some(60)), None),
            ((800, 1, "a:1", Some(40)), None),
            (
                (800, 2, "a:1", Some(60)),
                Some("has gone back to a lower index"),
            ),
            (
                (800, 2, "a:1", None),
                Some("has gone back to a lower index"),
            ),
            ((5, 3, "a:1", Some(40)), Some("has another history")),
            ((901, 1, "a:1", Some(60)), Some("has another history")),
            (
                (1 << 40, 1 << 49, "a:1", Some(60)),
                Some("has been restored"),
            ),
            ((901, 2, "b:1", Some(60)), Some("is another cluster")),
        ] {
            assert_eq!(
                change_of_history(&held, &taken(offered)),
                expected,
                "{offered:?}"
            );
        }
    }
}
