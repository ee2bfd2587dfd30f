//! The envelope of the files that snapgate itself stores: a version, a JSON value, and a checksum.
//!
//! A flipped digit would still parse, and would then accuse a sound file. So the checksum covers
//! every byte before it. docs/backup-format.md describes the files.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

/// Raise it for any change that this version would misread. New fields need none.
const VERSION: u64 = 1;
const BEFORE_CHECKSUM: &str = ",\n\"checksum\": \"";
const AFTER_CHECKSUM: &str = "\"}\n";
const CHECKSUM_DIGITS: usize = 2 * blake3::OUT_LEN;

/// Worded to follow the file's name.
#[derive(Debug, thiserror::Error)]
pub enum SealError {
    #[error("is damaged: it is cut short, or is not JSON")]
    Cut,
    #[error("is damaged: it does not match its own checksum")]
    Altered,
    #[error("is damaged: {0}")]
    Invalid(String),
    #[error("has version {0}, and this snapgate reads up to version {VERSION}. Upgrade snapgate")]
    Later(u64),
}

fn start() -> String {
    format!("{{\"version\": {VERSION},\n\"record\": ")
}

pub fn write(to: impl Write, record: &impl Serialize) -> io::Result<()> {
    let hasher = blake3::Hasher::new();
    let mut buffered = io::BufWriter::new(Hashing { to, hasher });
    buffered.write_all(start().as_bytes())?;
    serde_json::to_writer_pretty(&mut buffered, record)?;
    buffered.write_all(BEFORE_CHECKSUM.as_bytes())?;
    let Hashing { mut to, hasher } = buffered.into_inner().map_err(|it| it.into_error())?;
    to.write_all(format!("{}{AFTER_CHECKSUM}", hasher.finalize()).as_bytes())
}

pub fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, SealError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    if let Some(record) = intact_record(bytes) {
        return serde_json::from_slice(record).map_err(|why| SealError::Invalid(why.to_string()));
    }
    Err(match serde_json::from_slice(bytes) {
        Ok(Versioned { version }) if version > VERSION && !has_flipped_version(bytes) => {
            SealError::Later(version)
        }
        Ok(_) => SealError::Altered,
        Err(_) => SealError::Cut,
    })
}

/// Whether it is an intact file of our own, but for one bit of its version.
fn has_flipped_version(bytes: &[u8]) -> bool {
    let (mut mended, start) = (bytes.to_vec(), start());
    let mut flipped_bits = 0;
    for (byte, original) in mended.iter_mut().zip(start.bytes()) {
        flipped_bits += (std::mem::replace(byte, original) ^ original).count_ones();
    }
    flipped_bits == 1 && intact_record(&mended).is_some()
}

fn intact_record(bytes: &[u8]) -> Option<&[u8]> {
    let rest = bytes.strip_suffix(AFTER_CHECKSUM.as_bytes())?;
    let (covered, checksum) = rest.split_at(rest.len().checked_sub(CHECKSUM_DIGITS)?);
    if blake3::hash(covered).to_hex().as_bytes() != checksum {
        return None;
    }
    let rest = covered.strip_prefix(start().as_bytes())?;
    rest.strip_suffix(BEFORE_CHECKSUM.as_bytes())
}

struct Hashing<W> {
    to: W,
    hasher: blake3::Hasher,
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.to.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.to.flush()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn sample() -> Vec<u8> {
        let mut bytes = Vec::new();
        write(&mut bytes, &json!({ "size": 4 })).unwrap();
        bytes
    }

    #[test]
    fn it_is_plain_json_and_parses_back() {
        let plain: Value = serde_json::from_slice(&sample()).unwrap();
        assert_eq!(plain["version"], 1);
        assert_eq!(parse::<Value>(&sample()).unwrap(), json!({ "size": 4 }));
    }

    #[test]
    fn every_cut_and_every_flipped_bit_is_refused() {
        let whole = sample();
        for at in 0..whole.len() {
            assert!(parse::<Value>(&whole[..at]).is_err(), "cut at {at}");
            for bit in 0..8 {
                let mut flipped = whole.clone();
                flipped[at] ^= 1 << bit;
                let refusal = parse::<Value>(&flipped).unwrap_err();
                assert!(!matches!(refusal, SealError::Later(_)), "bit {bit} of {at}");
            }
        }
    }

    #[test]
    fn a_later_version_is_named_whatever_else_it_has() {
        let later = parse::<Value>(br#"{"tree": [], "version": 2}"#);
        assert!(matches!(later, Err(SealError::Later(2))));
    }
}
