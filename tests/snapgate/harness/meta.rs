//! The meta file, encoded by hand so that it checks the crate's protobuf definitions.

/// Which library's on-disk form to write.
#[derive(Clone, Copy, Debug)]
pub enum Framing {
    Jraft,
    Braft,
}

impl Framing {
    pub fn directory(self, index: u64) -> String {
        match self {
            Self::Jraft => format!("snapshot_{index}"),
            Self::Braft => format!("snapshot_{index:020}"),
        }
    }

    pub fn frame(self, message: &[u8]) -> Vec<u8> {
        self.frame_as("jraft.LocalSnapshotPbMeta", message)
    }

    pub fn frame_as(self, name: &str, message: &[u8]) -> Vec<u8> {
        match self {
            Self::Jraft => [sized(name.as_bytes()), sized(message)].concat(),
            Self::Braft => sized(message),
        }
    }
}

/// A bare `LocalSnapshotPbMeta`. `more` ends its `SnapshotMeta`, and `files` are encoded entries.
pub fn message(index: u64, term: u64, peers: &[String], more: &[u8], files: &[Vec<u8>]) -> Vec<u8> {
    let mut position = [number(1, index), number(2, term)].concat();
    for peer in peers {
        position.extend(delimited(3, peer.as_bytes()));
    }
    position.extend(more);
    let mut message = delimited(1, &position);
    for file in files {
        message.extend(delimited(2, file));
    }
    // Forks add fields. A gateway that re-encoded the meta would lose this one.
    message.extend(delimited(15, b"a fork's field"));
    message
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&u32::try_from(bytes.len()).unwrap().to_be_bytes(), bytes].concat()
}

pub fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

pub fn delimited(field: u64, bytes: &[u8]) -> Vec<u8> {
    [
        &varint((field << 3) | 2),
        &varint(bytes.len() as u64),
        bytes,
    ]
    .concat()
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}
