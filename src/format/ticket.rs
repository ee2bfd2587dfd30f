//! The ticket: everything that the nodes of a restored cluster must agree on, in one word.
//!
//! `restore` sees one node at a time, and cannot stop an old member from coming back. So it sets the
//! new cluster's index and term where Raft's own rules make any other node harmless:
//!
//! | | Is | So that |
//! |---|---|---|
//! | The index | A multiple of 2^40 | An old member lags, and is sent the snapshot |
//! | The snapshot's term | `seconds << 22`, plus 20 bits of the ticket | An old member never wins, and a node with another ticket matches no log |
//! | The term in `raft_meta` | `seconds << 22`, plus 2^20 | New entries outrank the snapshot |
//!
//! An index that depends on the backup's own does not do: JRaft acknowledges entries below its
//! applied index without storing them.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use prost::Message;

use super::{meta::LogId, name::StoreName, peer::Peer};
use crate::text::Moment;

/// It has the version, and its letter keeps the word from being a flag or a YAML number.
const PREFIX: &str = "sg1_";
/// Catches a ticket that was cut or mistyped.
const CHECKSUM_BYTES: usize = 4;
/// A cluster that commits 10,000 entries a second takes over three years to fill an era.
const ERA_BITS: u32 = 40;
/// Each second has 2^20 terms for snapshots, and three times as many for elections.
const SECOND_BITS: u32 = 22;
const SNAPSHOT_TERMS: u64 = 1 << 20;
/// 2020-01-01, in seconds since 1970.
const TERMS_BEGIN: i64 = 1_577_836_800;

/// Tells apart the snapshots of two backups.
pub type Digest = [u8; 16];

#[derive(Debug, Clone, PartialEq)]
pub struct Ticket {
    /// When it was made, in seconds since 2020.
    pub second: u64,
    /// The restored index, in units of 2^40.
    pub era: u64,
    pub digest: Digest,
    pub at: Option<Moment>,
    pub exclude: Vec<StoreName>,
    /// With none, each snapshot keeps its members.
    pub peers: Vec<Peer>,
}

/// How many restores lie behind an index.
pub fn era_of(index: u64) -> u64 {
    index >> ERA_BITS
}

/// The second of the ticket that a term stems from, or about zero if none does.
pub fn second_of(term: u64) -> u64 {
    term >> SECOND_BITS
}

/// The second for a new ticket. A cluster that was restored within this very second has its terms.
pub fn next_second(now: Moment, highest_term: u64) -> u64 {
    let second = (now.millis() / 1000 - TERMS_BEGIN).max(0) as u64;
    second + u64::from(second == second_of(highest_term))
}

impl Ticket {
    /// Of every restored snapshot.
    pub fn log_id(&self) -> LogId {
        let hash = blake3::hash(&self.encode());
        let bits = u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash is longer"));
        LogId {
            term: (self.second << SECOND_BITS) + bits % SNAPSHOT_TERMS,
            index: self.era << ERA_BITS,
        }
    }

    /// The term in `raft_meta`.
    pub fn node_term(&self) -> u64 {
        (self.second << SECOND_BITS) + SNAPSHOT_TERMS
    }

    /// Whether a member that has `reached` this far can neither win nor pass for up to date.
    pub fn stands_above(&self, reached: LogId) -> bool {
        let own = self.log_id();
        own.term > reached.term && own.index > reached.index
    }

    /// Whether both libraries can count on from it. Their numbers are signed.
    pub fn is_in_range(&self) -> bool {
        (1..era_of(i64::MAX as u64)).contains(&self.era) && self.second < second_of(i64::MAX as u64)
    }

    fn encode(&self) -> Vec<u8> {
        let fields = Fields {
            second: self.second,
            era: self.era,
            digest: self.digest.into(),
            at: self.at.map(Moment::millis),
            exclude: self.exclude.iter().map(ToString::to_string).collect(),
            peers: self.peers.iter().map(ToString::to_string).collect(),
        };
        fields.encode_to_vec()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (message, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>()?;
        if !blake3::hash(message).as_bytes().ends_with(checksum) {
            return None;
        }
        let fields = Fields::decode(message).ok()?;
        let ticket = Self {
            second: fields.second,
            era: fields.era,
            digest: fields.digest.try_into().ok()?,
            at: fields.at.and_then(Moment::from_millis),
            exclude: parse_all(&fields.exclude)?,
            peers: parse_all(&fields.peers)?,
        };
        ticket.is_in_range().then_some(ticket)
    }
}

fn parse_all<T: FromStr>(texts: &[String]) -> Option<Vec<T>> {
    texts.iter().map(|text| text.parse().ok()).collect()
}

#[derive(Message)]
struct Fields {
    #[prost(uint64, tag = "1")]
    second: u64,
    #[prost(uint64, tag = "2")]
    era: u64,
    #[prost(bytes, tag = "3")]
    digest: Vec<u8>,
    #[prost(int64, optional, tag = "4")]
    at: Option<i64>,
    #[prost(string, repeated, tag = "5")]
    exclude: Vec<String>,
    #[prost(string, repeated, tag = "6")]
    peers: Vec<String>,
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = self.encode();
        let hash = blake3::hash(&bytes);
        bytes.extend(&hash.as_bytes()[blake3::OUT_LEN - CHECKSUM_BYTES..]);
        write!(f, "{PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes))
    }
}

impl FromStr for Ticket {
    type Err = &'static str;

    /// A terminal may have wrapped it, and `jq` without `-r` leaves its quotes on.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let word: String = text.split_whitespace().collect();
        let Some(encoded) = word.trim_matches('"').strip_prefix(PREFIX) else {
            return Err("this snapgate's plan-restore prints tickets that start with sg1_");
        };
        let bytes = URL_SAFE_NO_PAD.decode(encoded).unwrap_or_default();
        Self::decode(&bytes).ok_or("the ticket is cut short or mistyped. Copy it again")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Ticket {
        Ticket {
            second: next_second("2027-01-02T00:00:00Z".parse().unwrap(), 9),
            era: 1,
            digest: [7; 16],
            at: Moment::from_millis(1_798_848_000_123),
            exclude: vec!["a b/快".parse().unwrap()],
            peers: vec!["[::1]:8081:2".parse().unwrap()],
        }
    }

    #[test]
    fn it_is_one_plain_word_that_parses_back_also_wrapped_or_quoted() {
        let word = sample().to_string();
        assert!(
            word.chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        );
        let wrapped = format!(" {}\r\n{}\n", &word[..20], &word[20..]);
        for text in [format!("\"{word}\""), wrapped, word] {
            assert_eq!(text.parse(), Ok(sample()));
        }
    }

    #[test]
    fn every_cut_and_every_wrong_letter_is_refused() {
        let word = sample().to_string();
        for at in 0..word.len() {
            assert!(word[..at].parse::<Ticket>().is_err(), "cut at {at}");
            let other = if &word[at..=at] == "A" { "B" } else { "A" };
            let mistyped = [&word[..at], other, &word[at + 1..]].concat();
            assert!(mistyped.parse::<Ticket>().is_err(), "{mistyped}");
        }
    }

    #[test]
    fn the_terms_are_ordered_by_time_and_differ_with_all_else() {
        let ticket = sample();
        assert_eq!(ticket.second, 221_011_200);
        assert_eq!(ticket.log_id().index, 1 << 40);
        assert_eq!(ticket.node_term(), (221_011_200 << 22) + (1 << 20));
        assert!((221_011_200 << 22..ticket.node_term()).contains(&ticket.log_id().term));

        let mut others = [sample(), sample()];
        others[0].digest[15] = 0;
        others[1].peers.clear();
        assert!(others.iter().all(|it| it.log_id() != ticket.log_id()));
    }

    #[test]
    fn a_second_restore_within_the_second_stands_above_the_first() {
        let now = "2027-01-02T00:00:00.5Z".parse().unwrap();
        assert_eq!(next_second(now, sample().node_term() + 3), 221_011_201);
    }
}
