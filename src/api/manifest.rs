//! Descriptions of snapshots.
//!
//! Gateways and clients of different versions meet, so a field that was added later has a default,
//! and one that is unknown is ignored.

use std::ops::Range;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};

use crate::{
    digest::{FileHash, IdentityHash},
    format::{DirName, FileName, Format, Listed, LogId, Meta, StoreName},
    store::{StoreError, Summary},
    text::Moment,
};

/// A reader and the snapshot that it pins.
#[derive(Debug, Deserialize)]
pub struct Manifest {
    #[serde(flatten)]
    pub reader: ReaderTerms,
    #[serde(flatten)]
    pub snapshot: Description,
    /// Taken here and not by `snapshot`: serde keeps a copy of all that is flattened, at many
    /// times its size.
    pub files: Option<Vec<FileEntry>>,
}

/// The part of a manifest that differs between readers of one snapshot.
#[derive(Debug, Serialize, Deserialize)]
pub struct ReaderTerms {
    pub id: String,
    pub uri: String,
    pub reader_uri: String,
    pub lease_seconds: u64,
    /// Whether the URIs are `--advertise`'s, and not just made from the request's host.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub advertised: bool,
    /// What this gateway understands, of the things that not every gateway does.
    #[serde(default)]
    pub features: Vec<String>,
    /// How many of the files are opened only as they are read, and so are lost to a rotation.
    #[serde(default)]
    pub unpinned: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Description {
    pub store: StoreName,
    pub directory: DirName,
    pub format: Format,
    pub last_included_index: u64,
    pub last_included_term: u64,
    pub peers: Vec<String>,
    pub old_peers: Vec<String>,
    pub learners: Vec<String>,
    pub old_learners: Vec<String>,
    /// Unknown for a meta file that stands alone.
    pub size: Option<u64>,
    /// When the node took it. Unknown for such a meta file too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken_at: Option<Moment>,
    #[serde(flatten)]
    pub on_disk: Option<OnDisk>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<FileEntry>>,
}

/// What a copy needs to know besides the listed files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OnDisk {
    pub directory_mode: Mode,
    pub meta_mode: Mode,
    /// The id of the group that all the files belong to, if there is one.
    pub group: Option<u32>,
    pub meta_blake3: String,
    /// The directory of the node's `raft_meta`, from the store's parent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raft_meta: Option<StoreName>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileEntry {
    #[serde(deserialize_with = "already_clean")]
    pub name: FileName,
    pub size: Option<u64>,
    /// The bytes of disk that a sparse file takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocated: Option<u64>,
    pub mode: Option<Mode>,
    pub source: FileSource,
    pub checksum: Option<String>,
    /// In base64.
    pub user_meta: Option<String>,
    /// What a backup's record has for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blake3: Option<Box<FileHash>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<IdentityHash>,
    /// Long ones, in order. It may have others.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub holes: Box<[Range<u64>]>,
}

/// Permission bits, written in octal. No others can be parsed, so no gateway can plant a setuid
/// file.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[allow(
    unnameable_types,
    reason = "only a `From` for a standard type mentions it"
)]
pub struct Mode(pub u32);

impl From<Mode> for String {
    fn from(mode: Mode) -> Self {
        format!("{:04o}", mode.0)
    }
}

impl TryFrom<String> for Mode {
    type Error = std::num::ParseIntError;

    fn try_from(octal: String) -> Result<Self, Self::Error> {
        u32::from_str_radix(&octal, 8).map(|bits| Self(bits & 0o777))
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileSource {
    Local,
    Reference,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    pub snapshots: Vec<Entry>,
    /// The stores of groups that have a node and no snapshot yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub without_snapshot: Vec<StoreName>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
#[expect(clippy::large_enum_variant, reason = "nearly all are whole")]
pub enum Entry {
    Broken {
        store: StoreName,
        /// `None` when the store itself cannot be read.
        directory: Option<DirName>,
        error: String,
    },
    Whole(Description),
}

impl Description {
    /// What a meta says, without its files.
    pub fn of_meta(store: StoreName, directory: DirName, meta: &Meta) -> Self {
        Self {
            store,
            directory,
            format: meta.format,
            last_included_index: meta.log_id.index,
            last_included_term: meta.log_id.term,
            peers: meta.members.peers.clone(),
            old_peers: meta.members.old_peers.clone(),
            learners: meta.members.learners.clone(),
            old_learners: meta.members.old_learners.clone(),
            size: None,
            taken_at: None,
            files: None,
            on_disk: None,
        }
    }

    pub fn brief(summary: &Summary) -> Self {
        let (store, directory) = (summary.store.clone(), summary.directory.clone());
        Self {
            size: Some(summary.size()),
            taken_at: Some(summary.taken_at),
            ..Self::of_meta(store, directory, &summary.meta)
        }
    }

    pub fn full(summary: &Summary) -> Self {
        let files = (0..summary.stats.len()).map(|position| FileEntry::of(summary, position));
        Self {
            files: Some(files.collect()),
            ..Self::without_files(summary)
        }
    }

    pub fn without_files(summary: &Summary) -> Self {
        let on_disk = Some(OnDisk {
            directory_mode: Mode(summary.directory_mode),
            meta_mode: Mode(summary.meta_stat.mode),
            group: summary.group(),
            meta_blake3: summary.meta.blake3.to_string(),
            raft_meta: summary.raft_meta(),
        });
        Self {
            on_disk,
            ..Self::brief(summary)
        }
    }

    pub fn log_id(&self) -> LogId {
        LogId {
            term: self.last_included_term,
            index: self.last_included_index,
        }
    }

    /// The addresses of the voters, old and new.
    pub fn voters(&self) -> impl Iterator<Item = &str> {
        self.peers
            .iter()
            .chain(&self.old_peers)
            .map(|peer| crate::format::address(peer))
    }

    /// The addresses of the voters and the learners.
    pub fn members(&self) -> impl Iterator<Item = &str> {
        let learners = self.learners.iter().chain(&self.old_learners);
        self.voters()
            .chain(learners.map(|peer| crate::format::address(peer)))
    }
}

impl FileEntry {
    /// The file at `position` in the meta's table.
    pub fn of(summary: &Summary, position: usize) -> Self {
        let (stat, record) = (&summary.stats[position], summary.record.as_ref());
        Self {
            size: Some(stat.size()),
            mode: Some(Mode(stat.mode)),
            allocated: stat.is_sparse().then_some(stat.allocated),
            blake3: record.map(|it| it.files[position].blake3.into()),
            ..Self::listed(&summary.meta.files[position])
        }
    }

    /// What the meta alone says.
    pub fn listed(listed: &Listed) -> Self {
        Self {
            name: listed.name.clone(),
            size: None,
            mode: None,
            allocated: None,
            blake3: None,
            identity: None,
            holes: Box::default(),
            source: if listed.reference {
                FileSource::Reference
            } else {
                FileSource::Local
            },
            checksum: listed.checksum.clone(),
            user_meta: listed.user_meta.as_ref().map(|it| STANDARD.encode(it)),
        }
    }
}

impl Entry {
    pub fn store(&self) -> &StoreName {
        let (Self::Broken { store, .. } | Self::Whole(Description { store, .. })) = self;
        store
    }

    /// Whether it is the snapshot with `index`, or a store that cannot be read.
    pub fn may_have(&self, index: u64) -> bool {
        match self {
            Self::Broken { directory, .. } => {
                directory.as_ref().is_none_or(|it| it.index() == index)
            }
            Self::Whole(snapshot) => snapshot.directory.index() == index,
        }
    }

    pub fn new(store: StoreName, found: Result<Description, StoreError>) -> Self {
        found.map_or_else(
            |error| Self::Broken {
                store,
                error: error.to_string(),
                directory: match error {
                    StoreError::Broken { directory, .. } => Some(directory),
                    _ => None,
                },
            },
            Self::Whole,
        )
    }
}

/// A gateway cleans its names, so one that needs cleaning is no gateway's.
fn already_clean<'de, D: serde::Deserializer<'de>>(from: D) -> Result<FileName, D::Error> {
    use serde::de::Error;
    let text = String::deserialize(from)?;
    let name: FileName = text.parse().map_err(Error::custom)?;
    name.check_listable().map_err(Error::custom)?;
    let unclean = || {
        Error::custom(format_args!(
            "the name {text:?} is not a clean relative path"
        ))
    };
    (name.as_str() == text).then_some(name).ok_or_else(unclean)
}
