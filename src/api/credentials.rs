//! Reading the credentials that both sides present and check.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use subtle::ConstantTimeEq;

/// A credential file that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {path}: {cause}")]
pub struct CredentialError {
    path: PathBuf,
    cause: String,
}

impl CredentialError {
    pub(crate) fn new(path: &Path, cause: impl fmt::Display) -> Self {
        let (path, cause) = (path.to_owned(), cause.to_string());
        Self { path, cause }
    }
}

/// A text file, less the byte-order mark and blank space that editors add. Credentials are ASCII,
/// so bytes that do not decode can only be in a remark, or in a file that is refused later.
pub(super) fn read_text(path: &Path) -> Result<String, CredentialError> {
    let bytes = std::fs::read(path).map_err(|cause| CredentialError::new(path, cause))?;
    Ok(trim(&encoding_rs::UTF_8.decode(&bytes).0).to_owned())
}

pub(super) fn trim(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

/// A bearer token. It is never printed.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    pub fn read(path: &Path) -> Result<Self, CredentialError> {
        let token = read_text(path)?;
        let fault = if token.is_empty() {
            "the token file is empty"
        } else if !token.bytes().all(|b| matches!(b, b' '..=b'~')) {
            "a token file holds one line of printable ASCII, and nothing else"
        } else {
            return Ok(Self(token));
        };
        Err(CredentialError::new(path, fault))
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// Compares in constant time.
    pub fn matches(&self, presented: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(presented).into()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
