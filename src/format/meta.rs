//! The meta file, in JRaft's and braft's framing.
//!
//! Forks add fields that prost would drop, so a [`Meta`] keeps the bytes it was parsed from and
//! those are what gets served and copied.

use std::{collections::HashSet, fmt};

use bytes::Bytes;
use prost::{DecodeError, Message, encoding};

use super::{
    library::Format,
    name::{FileName, NameError},
    proto,
    wire::fields,
};

/// Room for the most files, with names of a hundred bytes.
pub const MAX_META_BYTES: u64 = 32 << 20;
/// A RocksDB of 64 MiB tables reaches this at 15 TiB.
pub const MAX_FILES: usize = 250_000;
const MESSAGE_NAME: &str = "jraft.LocalSnapshotPbMeta";

/// A position in the Raft log. Orders by term, then index.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogId {
    pub term: u64,
    pub index: u64,
}

impl fmt::Display for LogId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "index {}, term {}", self.index, self.term)
    }
}

/// Why a meta file cannot be used, worded to follow the file's name.
#[derive(Debug, thiserror::Error)]
pub enum MetaError {
    #[error("is empty")]
    Empty,
    #[error("is larger than the limit of 32 MiB")]
    TooLarge,
    #[error("has more entries than the limit of {MAX_FILES} files")]
    TooManyFiles,
    #[error("is truncated, or is not a JRaft or braft meta file")]
    Truncated,
    #[error("is not a JRaft or braft snapshot meta: {0}")]
    Foreign(#[from] DecodeError),
    #[error("holds a {0}, not a snapshot meta")]
    OtherMessage(String),
    #[error("has no valid index and term")]
    NoLogId,
    #[error("lists {:?}, which {}", .0.name, .0.fault)]
    Name(#[from] NameError),
}

/// One entry of the file table.
#[derive(Debug)]
pub struct Listed {
    pub name: FileName,
    pub reference: bool,
    pub checksum: Option<String>,
    /// A part of the meta file's own bytes.
    pub user_meta: Option<Bytes>,
}

#[derive(Debug)]
pub struct Meta {
    /// The whole file.
    pub framed: Bytes,
    /// The hash of the whole file.
    pub blake3: blake3::Hash,
    /// The bare `LocalSnapshotPbMeta`.
    pub message: Bytes,
    pub format: Format,
    pub log_id: LogId,
    /// The peers and learners, old and new.
    pub members: proto::SnapshotMeta,
    /// Each listed file once, in the meta's order.
    pub files: Vec<Listed>,
}

impl Meta {
    pub fn parse(framed: Bytes) -> Result<Self, MetaError> {
        if framed.is_empty() {
            return Err(MetaError::Empty);
        }
        if framed.len() as u64 > MAX_META_BYTES {
            return Err(MetaError::TooLarge);
        }
        let unframed = Format::unframe(MESSAGE_NAME, framed.clone());
        let (format, message) = unframed.ok_or(MetaError::Truncated)?;
        if message.starts_with(b"jraft.") && message.len() < 100 {
            return Err(MetaError::OtherMessage(message.escape_ascii().to_string()));
        }
        let count = check_shape(&message)?;
        let (members, files) = decode(&message, count)?;
        let unsigned = |n: i64| u64::try_from(n).map_err(|_| MetaError::NoLogId);
        Ok(Self {
            log_id: LogId {
                term: unsigned(members.last_included_term)?,
                index: unsigned(members.last_included_index)?,
            },
            files,
            blake3: blake3::hash(&framed),
            framed,
            message,
            format,
            members,
        })
    }

    /// The listed files' names, in the meta's order.
    pub fn names(&self) -> impl Iterator<Item = &FileName> + Clone {
        self.files.iter().map(|listed| &listed.name)
    }

    /// The voters and learners, old and new.
    pub fn everyone(&self) -> impl Iterator<Item = &str> {
        let proto::SnapshotMeta {
            peers,
            old_peers,
            learners,
            old_learners,
            ..
        } = &self.members;
        [peers, old_peers, learners, old_learners]
            .into_iter()
            .flatten()
            .map(String::as_str)
    }

    /// The same meta at `id` and, if given, with `voters` as its only members. It is edited on the
    /// wire, so every other field keeps its bytes, known to us or not.
    pub fn rewrite(&self, id: LogId, voters: Option<&[String]>) -> Result<Self, MetaError> {
        let (mut header, mut rest) = (Vec::new(), Vec::<u8>::new());
        for field in fields(&self.message) {
            let field = field?;
            if field.number != 1 {
                rest.extend(field.whole);
                continue;
            }
            for field in field.nested()? {
                let field = field?;
                match (field.number, voters) {
                    (1, _) => encoding::uint64::encode(1, &id.index, &mut header),
                    (2, _) => encoding::uint64::encode(2, &id.term, &mut header),
                    (3..=6, Some(_)) => {}
                    _ => header.extend(field.whole),
                }
            }
        }
        encoding::string::encode_repeated(3, voters.unwrap_or_default(), &mut header);
        let mut message = Vec::new();
        encoding::bytes::encode(1, &header, &mut message);
        message.extend(rest);
        Self::parse(self.format.frame(MESSAGE_NAME, &message).into())
    }

    /// The meta file of a new snapshot.
    pub fn encode(format: Format, id: LogId, peers: &[String], files: &[FileName]) -> Vec<u8> {
        let file = |name: &FileName| proto::local_snapshot_pb_meta::File {
            name: name.to_string(),
            meta: Some(proto::LocalFileMeta::default()),
        };
        let message = proto::LocalSnapshotPbMeta {
            meta: Some(members(id, peers)),
            files: files.iter().map(file).collect(),
        };
        format.frame(MESSAGE_NAME, &message.encode_to_vec())
    }
}

fn members(id: LogId, peers: &[String]) -> proto::SnapshotMeta {
    proto::SnapshotMeta {
        last_included_index: id.index as i64,
        last_included_term: id.term as i64,
        peers: peers.to_vec(),
        ..Default::default()
    }
}

/// Counts entries before decoding, since a two-byte one decodes to a hundred bytes, and looks for
/// the required index and term, since prost would take zero for them.
/// Returns how many files there can be.
fn check_shape(message: &[u8]) -> Result<usize, MetaError> {
    let (mut files, mut members) = (0, 0);
    let (mut has_index, mut has_term) = (false, false);
    for field in fields(message) {
        let field = field?;
        if field.number == 1 {
            for field in field.nested()? {
                let number = field?.number;
                has_index |= number == 1;
                has_term |= number == 2;
                members += 1;
            }
        } else if field.number == 2 {
            files += 1;
        }
        if files.max(members) > MAX_FILES {
            return Err(MetaError::TooManyFiles);
        }
    }
    (has_index && has_term)
        .then_some(files)
        .ok_or(MetaError::NoLogId)
}

/// Decodes a field at a time, so that a large table is never in memory twice.
fn decode(message: &Bytes, count: usize) -> Result<(proto::SnapshotMeta, Vec<Listed>), MetaError> {
    let mut decoded = proto::LocalSnapshotPbMeta::default();
    let mut seen = HashSet::with_capacity(count + 1);
    seen.insert(FileName::meta());
    let mut table = Vec::with_capacity(count);
    for field in fields(message) {
        decoded.merge(message.slice_ref(field?.whole))?;
        let Some(file) = decoded.files.pop() else {
            continue;
        };
        let name: FileName = file.name.parse()?;
        name.check_listable()?;
        let meta = file.meta.unwrap_or_default();
        if seen.insert(name.clone()) {
            table.push(Listed {
                name,
                reference: meta.source() == proto::FileSource::Reference,
                checksum: meta
                    .checksum
                    .map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
                user_meta: meta.user_meta,
            });
        }
    }
    Ok((decoded.meta.ok_or(MetaError::NoLogId)?, table))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sample(format: Format) -> Vec<u8> {
        let id = LogId { term: 9, index: 4 };
        Meta::encode(format, id, &["a:1".into()], &["data".parse().unwrap()])
    }

    #[test]
    fn every_truncation_is_refused() {
        for whole in [sample(Format::Jraft), sample(Format::Braft)] {
            for end in 0..whole.len() {
                assert!(Meta::parse(whole[..end].to_vec().into()).is_err(), "{end}");
            }
        }
    }

    #[test]
    fn a_flood_of_tiny_entries_is_refused_before_decoding() {
        let framed = Format::Braft.frame("", &[0x12, 0].repeat(MAX_FILES + 1));
        let refusal = Meta::parse(framed.into());
        assert!(matches!(refusal, Err(MetaError::TooManyFiles)));
    }

    #[test]
    fn a_forks_fields_do_not_count_as_files() {
        let plain = Meta::parse(sample(Format::Braft).into()).unwrap();
        let forked = [&plain.message, &[0x7a, 0].repeat(MAX_FILES)[..]].concat();
        assert!(Meta::parse(Format::Braft.frame("", &forked).into()).is_ok());
    }

    #[test]
    fn a_meta_too_large_to_read_back_cannot_be_made() {
        let meta = Meta::parse(sample(Format::Jraft).into()).unwrap();
        let refusal = meta.rewrite(meta.log_id, Some(&["a".repeat(MAX_META_BYTES as usize)]));
        assert!(matches!(refusal, Err(MetaError::TooLarge)));
    }

    #[test]
    fn log_ids_order_by_term_first() {
        assert!(LogId { term: 2, index: 1 } > LogId { term: 1, index: 9 });
    }

    proptest! {
        #![proptest_config(crate::seeded::cases(256))]

        #[test]
        fn what_is_encoded_parses_back(
            format in prop::sample::select(&[Format::Jraft, Format::Braft]),
            (term, index) in (0..=i64::MAX as u64, 0..=i64::MAX as u64),
            peers in prop::collection::vec(".{0,20}", 0..5),
            names in prop::collection::btree_set("[a-z快 %]{1,90}(/[a-z]{1,9})?", 0..5),
        ) {
            let id = LogId { term, index };
            let names: Vec<FileName> = names.iter().map(|name| name.parse().unwrap()).collect();
            let meta = Meta::parse(Meta::encode(format, id, &peers, &names).into())?;
            prop_assert_eq!((meta.format, meta.log_id, meta.members.peers), (format, id, peers));
            prop_assert!(meta.files.iter().map(|listed| &listed.name).eq(&names));
        }

        #[test]
        fn a_rewrite_changes_only_what_is_asked_and_keeps_a_forks_fields(
            (term, index) in (0..=i64::MAX as u64, 0..=i64::MAX as u64),
            voters in prop::option::of(prop::collection::vec(".{0,20}", 0..5)),
            (number, value) in (3..5000u32, any::<Vec<u8>>()),
        ) {
            let mut unknown = Vec::new();
            encoding::bytes::encode(number, &value, &mut unknown);
            let plain = Meta::parse(sample(Format::Jraft).into())?;
            let forked = Format::Jraft.frame(MESSAGE_NAME, &[&plain.message, &unknown[..]].concat());

            let id = LogId { term, index };
            let rewritten = Meta::parse(forked.into())?.rewrite(id, voters.as_deref())?;

            let voters = voters.unwrap_or(plain.members.peers);
            let expected = Meta::encode(Format::Braft, id, &voters, &[plain.files[0].name.clone()]);
            prop_assert_eq!(rewritten.message, [&expected[4..], &unknown].concat());
        }
    }
}
