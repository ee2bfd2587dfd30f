//! The `raft_meta` file, in which a node keeps its term and its vote.

use bytes::Bytes;
use prost::Message;

use super::library::Format;

pub const RAFT_META: &str = "raft_meta";
const MESSAGE_NAME: &str = "jraft.StablePBMeta";
/// The address of nobody. braft adds an idx to it, and stops if the vote is empty.
const NOBODY: &str = "0.0.0.0:0";

/// Both libraries' `StablePBMeta`.
#[derive(Message)]
pub struct RaftMeta {
    #[prost(uint64, required, tag = "1")]
    pub term: u64,
    #[prost(string, required, tag = "2")]
    vote: String,
}

impl RaftMeta {
    /// The file of a node that has reached `term` and has not voted in it.
    pub fn encode(format: Format, term: u64) -> Vec<u8> {
        let vote = match format {
            Format::Jraft => NOBODY.into(),
            Format::Braft => format!("{NOBODY}:0"),
        };
        format.frame(MESSAGE_NAME, &Self { term, vote }.encode_to_vec())
    }

    pub fn parse(framed: Bytes) -> Option<Self> {
        let (_, message) = Format::unframe(MESSAGE_NAME, framed)?;
        Self::decode(message).ok().filter(|it| !it.vote.is_empty())
    }

    pub fn has_vote(&self) -> bool {
        self.vote != NOBODY && !self.vote.starts_with(&format!("{NOBODY}:"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_library_gets_the_bytes_that_it_writes_itself() {
        let jraft = b"\0\0\0\x12jraft.StablePBMeta\0\0\0\x0d\x08\x07\x12\x090.0.0.0:0";
        let braft = b"\0\0\0\x0f\x08\x07\x12\x0b0.0.0.0:0:0";
        for (format, bytes) in [(Format::Jraft, &jraft[..]), (Format::Braft, braft)] {
            assert_eq!(RaftMeta::encode(format, 7), bytes);
            let parsed = RaftMeta::parse(bytes.into()).unwrap();
            assert_eq!((parsed.term, parsed.has_vote()), (7, false));
        }
    }

    #[test]
    fn a_vote_is_seen() {
        let voted = b"\0\0\0\x10\x08\x07\x12\x0c0.0.0.0:8081";
        assert!(RaftMeta::parse(voted[..].into()).unwrap().has_vote());
    }
}
