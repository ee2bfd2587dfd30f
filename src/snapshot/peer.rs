//! Peers. In a meta they are opaque text that starts with an address, such as `host:8081::100`.

use std::{fmt, str::FromStr};

use super::StoreName;

/// A peer as a person gives one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Peer(String);

impl FromStr for Peer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let valid = port(text).is_some_and(|port| port.parse::<u16>().is_ok())
            && !text.starts_with(':')
            && !text.contains(|c: char| c.is_whitespace() || matches!(c, ',' | '/'));
        let hint = || "write a Raft address as HOST:PORT, such as 10.0.0.4:8081".into();
        valid.then(|| Self(text.into())).ok_or_else(hint)
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Peer {
    pub fn is_among<'a>(&self, mut peers: impl Iterator<Item = &'a str>) -> bool {
        peers.any(|peer| address(peer).eq_ignore_ascii_case(address(&self.0)))
    }

    /// What this node calls the store that one of `members` calls `store`. RheaKV and Seata put
    /// the node's port in the name, and start empty, with no error, under another's.
    pub fn rename<'a>(
        &self,
        store: &StoreName,
        members: impl Iterator<Item = &'a str>,
    ) -> StoreName {
        let ports: Vec<_> = members.filter_map(port).collect();
        let chunks = store
            .as_str()
            .as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let mut chunks: Vec<_> = chunks.map(String::from_utf8_lossy).collect();
        if let Some(theirs) = chunks.iter_mut().rfind(|chunk| ports.contains(&&***chunk)) {
            *theirs = port(&self.0).unwrap_or_default().into();
        }
        chunks.concat().parse().unwrap_or_else(|_| store.clone())
    }
}

/// The `host:port` that a peer starts with.
pub fn address(peer: &str) -> &str {
    let after_host = peer.find(']').unwrap_or(0);
    let mut colons = peer[after_host..].match_indices(':');
    colons
        .nth(1)
        .map_or(peer, |(at, _)| &peer[..after_host + at])
}

fn port(peer: &str) -> Option<&str> {
    Some(address(peer).rsplit_once(':')?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_leaves_out_index_and_priority() {
        assert_eq!(address("host:8081::100"), "host:8081");
        assert_eq!(address("[::1]:8107:0"), "[::1]:8107");
    }

    #[test]
    fn only_a_whole_number_that_is_a_members_port_is_renamed() {
        let node: Peer = "h:9000".parse().unwrap();
        let rename = |name: &str| node.rename(&name.parse().unwrap(), ["a:8181"].into_iter());
        assert_eq!(
            rename("region_8181_8181/snapshot").as_str(),
            "region_8181_9000/snapshot"
        );
        assert_eq!(
            rename("région_81810/snapshot").as_str(),
            "région_81810/snapshot"
        );
    }
}
