//! The checksums that applications record for their own files. BLAKE3 shows that a copy equals
//! its source; only these can show that the source's file was already damaged.

use std::{
    fs::File,
    io::{self, BufReader},
};

use crc_fast::{CrcAlgorithm, Digest};
use serde_json::Value;

use super::{Problem, error::Fault, meta::Listed};

impl Listed {
    /// The CRC-64/ECMA-182 of the whole file, if the entry is of a kind that we know.
    fn recorded_crc(&self) -> Option<u64> {
        let text = match self.name.as_str() {
            "kv.zip" => self.checksum.clone()?,
            name if name.ends_with(".zip") => nacos_checksum(self.user_meta.as_deref()?)?,
            _ => return None,
        };
        // Both drop leading zeros, but a value that short is some other application's CRC-32.
        let plausible = (9..=16).contains(&text.len());
        u64::from_str_radix(&text, 16).ok().filter(|_| plausible)
    }

    /// Checks RheaKV's and Nacos's checksums. Any other file passes unread.
    pub fn check(&self, open: impl FnOnce() -> io::Result<File>) -> Result<(), Problem> {
        let Some(recorded) = self.recorded_crc() else {
            return Ok(());
        };
        let mut digest = Digest::new(CrcAlgorithm::Crc64Ecma182);
        let read = open()
            .and_then(|file| io::copy(&mut BufReader::with_capacity(256 << 10, file), &mut digest));
        let fault = match (read, digest.finalize()) {
            (Err(cause), _) => Fault::Unreadable(cause),
            (Ok(_), actual) if actual != recorded => Fault::Damaged { recorded, actual },
            _ => return Ok(()),
        };
        Err(Problem::Listed(self.name.clone(), fault))
    }
}

fn nacos_checksum(user_meta: &[u8]) -> Option<String> {
    let json: Value = serde_json::from_slice(user_meta).ok()?;
    let properties = json.get("fileMeta").unwrap_or(&json);
    let checksum = properties.get("checksum").or(properties.get("checkSum"))?;
    checksum.as_str().map(String::from)
}
