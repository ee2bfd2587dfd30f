//! What a leader tells a follower about a pin. The jars carry it as text, inside JRaft's own RPC.
//!
//! Two versions meet in a rolling upgrade, so fields are only ever added.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Hint {
    pub port: u16,
    /// The reader's id, which is all that it takes to read the snapshot.
    pub reader: String,
    /// The BLAKE3 of the only certificate that the follower may accept.
    pub certificate: String,
}

impl Hint {
    pub fn encode(&self) -> String {
        serde_urlencoded::to_string(self).expect("its fields are flat")
    }

    /// The error says why there is nothing to copy from.
    pub fn parse(text: &str) -> Result<Self, String> {
        /// What the leader's jar sends when its child cannot pin.
        #[derive(Deserialize)]
        struct Declined {
            declined: String,
        }
        match serde_urlencoded::from_str(text) {
            Ok(Declined { declined }) => Err(format!("the leader has declined: {declined}")),
            Err(_) => serde_urlencoded::from_str(text)
                .map_err(|why| format!("the leader's hint is of another version: {why}")),
        }
    }
}
