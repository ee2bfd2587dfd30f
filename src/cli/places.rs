//! Directories and lists of peers, as people type them.

use std::{
    net::{IpAddr, Ipv4Addr},
    path::{Path, PathBuf},
};

use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::format::Peer;

/// Parses a directory that will be made if it does not exist.
pub fn destination() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| check_destination(&path).map(|()| path))
}

/// Refuses what was surely meant as something else. A directory of such a name is `./NAME`.
pub fn check_destination(path: &Path) -> Result<(), &'static str> {
    let text = path.to_string_lossy();
    if text == "-" {
        Err("DEST is a directory, not standard output. For a tar, get the gateway's /archive")
    } else if path.exists() || text.starts_with(['.', '/']) {
        Ok(())
    } else if path.starts_with("~") {
        Err("the shell has not expanded the ~ in DEST or another directory. Write $HOME")
    } else if text.contains(":/") || is_address(text.trim_end_matches('/')) {
        Err(
            "DEST looks like an address, and must be a directory on this machine. If it is one, \
             start it with ./",
        )
    } else {
        Ok(())
    }
}

/// `backup-2027-01-02T11:05` has the form of one too, but no gateway has such a port.
fn is_address(text: &str) -> bool {
    const SECONDS_IN_A_MINUTE: u16 = 60;
    if text.parse::<Ipv4Addr>().is_ok() {
        return true;
    }
    let Some((host, port)) = text.rsplit_once(':') else {
        return false;
    };
    let is_ip = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let is_name = !host.contains([':', '/']);
    port.parse::<u16>()
        .is_ok_and(|port| is_ip || (is_name && port >= SECONDS_IN_A_MINUTE))
}

/// One `--peers`.
#[derive(Debug, Clone)]
pub struct Peers(Vec<Peer>);

impl Peers {
    /// JRaft drops empty items too, such as a script's trailing comma.
    pub fn parse(text: &str) -> Result<Self, String> {
        let items = text.split(',').filter(|item| !item.trim().is_empty());
        let peers: Vec<_> = items.map(str::parse).collect::<Result<_, _>>()?;
        if peers.is_empty() {
            return Err("name at least one peer".into());
        }
        Ok(Self(peers))
    }

    pub fn join(lists: Vec<Self>) -> Vec<Peer> {
        lists.into_iter().flat_map(|list| list.0).collect()
    }
}
