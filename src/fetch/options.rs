//! What a fetch is asked to do. These are the flags of `snapgate fetch`.

use std::{path::PathBuf, time::Duration};

use clap::{builder::BoolishValueParser, value_parser};

use crate::{
    credentials::{CredentialError, Token, tls},
    format::{Peer, StoreName},
    store::write::Guard,
    text::parse_period,
    throttle::Rate,
};

#[derive(Debug, Clone, clap::Args)]
pub struct Options {
    /// Copy only this store; DEST is then the store itself
    #[arg(long, env = "SNAPGATE_STORE", value_name = "NAME")]
    pub store: Option<StoreName>,

    /// Leave out this store, or all those under this directory. It may be repeated
    #[arg(
        long,
        env = "SNAPGATE_EXCLUDE",
        value_name = "STORE",
        conflicts_with = "store"
    )]
    pub exclude: Vec<StoreName>,

    /// Copy the store's snapshot with this index, and no newer one
    #[arg(long, env = "SNAPGATE_INDEX", value_name = "N", requires = "store")]
    pub index: Option<u64>,

    /// Skip a store that has a snapshot. If DEST is one, or holds any node, contact nobody
    #[arg(long, env = "SNAPGATE_IF_EMPTY", value_parser = BoolishValueParser::new())]
    pub if_empty: bool,

    /// Succeed when no source is reachable or has a snapshot, as on a cluster's first start
    #[arg(long, env = "SNAPGATE_OPTIONAL", value_parser = BoolishValueParser::new())]
    pub optional: bool,

    /// The Raft address of the node being seeded. Its port replaces a peer's in a store's name,
    /// and a snapshot that lists it as a voter is refused
    #[arg(long, env = "SNAPGATE_NODE", value_name = "ADDR")]
    pub node: Option<Peer>,

    /// For a braft node: the directory of its raft_meta file, from the store's parent, if the source
    /// does not say
    #[arg(
        long,
        env = "SNAPGATE_RAFT_META",
        value_name = "DIR",
        requires = "node"
    )]
    pub raft_meta: Option<PathBuf>,

    /// Accept a snapshot that lists no files
    #[arg(long, env = "SNAPGATE_ALLOW_EMPTY", value_parser = BoolishValueParser::new())]
    pub allow_empty: bool,

    /// Write beside a stopped node's log
    #[arg(long, env = "SNAPGATE_FORCE", value_parser = BoolishValueParser::new())]
    pub force: bool,

    /// Accept a source from another cluster, or one that was wiped or restored
    #[arg(long, env = "SNAPGATE_OTHER_HISTORY", value_parser = BoolishValueParser::new())]
    pub other_history: bool,

    /// Delete all but this many of each store's newest snapshots
    #[arg(long, env = "SNAPGATE_KEEP", value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub keep: Option<u32>,

    /// Beside those, keep every snapshot that is younger than this, such as 7d
    #[arg(long, env = "SNAPGATE_KEEP_FOR", value_name = "TIME", value_parser = parse_period)]
    #[arg(requires = "keep")]
    pub keep_for: Option<Duration>,
}

impl Options {
    /// Whether a node is meant to load DEST, which is then no backup.
    pub(super) fn is_seeding(&self) -> bool {
        self.node.is_some() || self.if_empty
    }

    pub(super) fn guard(&self) -> Guard<'_> {
        Guard::Fetch {
            seeding: self.is_seeding(),
            force: self.force,
            address: self.node.as_ref(),
        }
    }
}

/// How to talk to gateways.
#[derive(Debug, Clone, clap::Args)]
pub struct Transport {
    /// How many requests to have under way
    #[arg(
        long,
        env = "SNAPGATE_CONNECTIONS",
        value_name = "N",
        default_value = "4"
    )]
    #[arg(value_parser = value_parser!(u16).range(1..=256))]
    pub connections: u16,

    /// Bytes a second to receive at most, such as 50MiB or "50 MB/s"
    #[arg(
        long,
        env = "SNAPGATE_THROTTLE",
        value_name = "RATE",
        default_value = "off"
    )]
    pub throttle: Rate,

    /// Give up after this long without progress. A silent request is retried after a third of it
    #[arg(
        long,
        env = "SNAPGATE_TIMEOUT",
        value_name = "TIME",
        default_value = "30s"
    )]
    #[arg(value_parser = parse_period)]
    pub timeout: Duration,

    #[command(flatten)]
    pub credentials: CredentialFiles,
}

#[derive(Debug, Default, Clone, clap::Args)]
pub struct CredentialFiles {
    /// A file with the gateway's bearer token
    #[arg(long, env = "SNAPGATE_TOKEN_FILE", value_name = "FILE")]
    pub token_file: Option<PathBuf>,

    /// Trust the CAs in this PEM file, in place of the system's
    #[arg(long, env = "SNAPGATE_TLS_CA", value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,

    /// Present this PEM client certificate chain
    #[arg(
        long,
        env = "SNAPGATE_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    pub tls_cert: Option<PathBuf>,

    /// The client certificate's PEM private key
    #[arg(
        long,
        env = "SNAPGATE_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    pub tls_key: Option<PathBuf>,
}

impl CredentialFiles {
    pub(super) fn token(&self) -> Result<Option<Token>, CredentialError> {
        let read = |path: &PathBuf| Token::read("--token-file", path);
        self.token_file.as_ref().map(read).transpose()
    }

    pub(super) fn wants_tls(&self) -> bool {
        self.tls_ca.is_some() || self.tls_cert.is_some()
    }

    pub(super) fn tls(&self) -> Result<rustls::ClientConfig, CredentialError> {
        tls::client(
            self.tls_ca.as_deref(),
            self.tls_cert.as_deref().zip(self.tls_key.as_deref()),
        )
    }
}

impl From<CredentialFiles> for Transport {
    /// The defaults, for commands that only ask questions.
    fn from(credentials: CredentialFiles) -> Self {
        let (connections, timeout) = (4, Duration::from_secs(30));
        Self {
            connections,
            throttle: Rate::OFF,
            timeout,
            credentials,
        }
    }
}
