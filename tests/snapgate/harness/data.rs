//! Test bytes, and comparing them without printing megabytes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub const RECORD: &str = ".snapgate-record.json";
pub const INVENTORY: &str = ".snapgate-backup.json";

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// Incompressible bytes that depend only on `seed` (xorshift64).
pub fn seeded(seed: u64, len: usize) -> Vec<u8> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let mut bytes = Vec::with_capacity(len + 8);
    while bytes.len() < len {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        bytes.extend_from_slice(&state.to_le_bytes());
    }
    bytes.truncate(len);
    bytes
}

/// A path under `tests/fixtures`, which JRaft's own writer filled.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .join(name)
}

#[track_caller]
pub fn assert_same_bytes(got: &[u8], want: &[u8]) {
    assert!(
        got == want,
        "got {} bytes, wanted {}; first difference at {:?}",
        got.len(),
        want.len(),
        got.iter().zip(want).position(|(a, b)| a != b)
    );
}

/// A backup's own files are left out. The tests in `backup/` look at those.
#[track_caller]
pub fn assert_same_tree(got: &Path, want: &Path) {
    let [got, want] = [got, want].map(|tree| {
        let mut files = read_tree(tree);
        files.retain(|name, _| !name.ends_with(RECORD) && !name.ends_with(INVENTORY));
        files
    });
    assert_eq!(Vec::from_iter(got.keys()), Vec::from_iter(want.keys()));
    for (name, bytes) in &want {
        assert!(got[name] == *bytes, "{} differs", name.display());
    }
}

/// Every file under `dir`, by relative path.
pub fn read_tree(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    let mut pending = vec![dir.to_owned()];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else {
            files.insert(
                path.strip_prefix(dir).unwrap().to_owned(),
                fs::read(&path).unwrap(),
            );
        }
    }
    files
}

/// Takes from a manifest's or a record's files what differs between two copies of them.
pub fn forget_identities(files: &mut serde_json::Value) {
    for file in files.as_array_mut().unwrap() {
        file.as_object_mut().unwrap().remove("identity");
    }
}
