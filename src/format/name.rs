//! Names that come from meta files, manifests and requests, parsed into types that cannot
//! leave the directory they are joined to.

use std::{
    borrow::Borrow,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::library::Format;

pub const META_FILE: &str = "__raft_snapshot_meta";
pub const RECORD_FILE: &str = ".snapgate-record.json";
/// The longest file or store name, in bytes: Linux's `PATH_MAX`.
const MAX_NAME: usize = 4096;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the name {name:?} {fault}")]
pub struct NameError {
    pub name: String,
    pub fault: &'static str,
}

impl NameError {
    fn new(name: &str, fault: &'static str) -> Self {
        let name = name.chars().take(200).collect();
        Self { name, fault }
    }
}

/// Drops a leading `/`, `.` segments and repeated slashes.
fn clean(name: &str) -> Result<String, NameError> {
    let segments = name.split('/').filter(|s| !matches!(*s, "" | "."));
    if name.len() > MAX_NAME {
        Err(NameError::new(name, "is longer than 4096 bytes"))
    } else if name.contains('\0') {
        Err(NameError::new(name, "holds a NUL byte"))
    } else if segments.clone().any(|s| s == "..") {
        Err(NameError::new(name, "leaves its directory through \"..\""))
    } else {
        Ok(segments.collect::<Vec<_>>().join("/"))
    }
}

/// The conversions that every name type has, given its `FromStr` and `as_str`.
macro_rules! text_conversions {
    ($($name:ident),*) => {$(
        impl TryFrom<String> for $name {
            type Error = NameError;
            fn try_from(text: String) -> Result<Self, NameError> {
                text.parse()
            }
        }
        impl Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_str(self.as_str())
            }
        }
        impl AsRef<Path> for $name {
            fn as_ref(&self) -> &Path {
                Path::new(self.as_str())
            }
        }
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:?}", self.as_str())
            }
        }
    )*};
}
text_conversions!(FileName, StoreName, DirName);

/// A file's clean path, relative to its snapshot.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct FileName(Arc<str>);

impl FileName {
    pub fn meta() -> Self {
        Self(META_FILE.into())
    }

    pub fn record() -> Self {
        Self(RECORD_FILE.into())
    }

    /// For what a copy has verified so far. No snapshot can list a name that starts like the record's.
    pub fn partial_record() -> Self {
        Self(format!("{RECORD_FILE}.partial").into())
    }

    /// Fails for a name that would stand in the record's place in a copy.
    pub fn check_listable(&self) -> Result<(), NameError> {
        if self.0.starts_with(RECORD_FILE) {
            return Err(NameError::new(&self.0, "is the name of a backup's record"));
        }
        Ok(())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for FileName {
    type Err = NameError;

    fn from_str(name: &str) -> Result<Self, NameError> {
        match clean(name)?.as_str() {
            "" => Err(NameError::new(name, "names no file")),
            cleaned => Ok(Self(cleaned.into())),
        }
    }
}

impl Borrow<str> for FileName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// A store's clean path, relative to the root. The root itself is `.`.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct StoreName(Arc<str>);

impl StoreName {
    pub fn root() -> Self {
        Self(".".into())
    }

    /// The store's path, for a root at `root`.
    pub fn under(&self, root: &Path) -> PathBuf {
        if self.is_root() {
            root.into()
        } else {
            root.join(self)
        }
    }

    /// The path of something in it, such as a snapshot, relative to the root.
    pub fn join(&self, entry: impl fmt::Display) -> String {
        if self.is_root() {
            entry.to_string()
        } else {
            format!("{self}/{entry}")
        }
    }

    /// A line about it, for a person. A root that is the only store needs no name.
    pub fn about(&self, text: impl fmt::Display) -> String {
        if self.is_root() {
            text.to_string()
        } else {
            format!("{self}: {text}")
        }
    }

    /// The directories that it lies in, from its own up to the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        let paths = Path::new(self.as_str()).ancestors();
        paths.filter_map(|path| path.to_str()?.parse().ok())
    }

    /// Whether this is `directory`, or lies beneath it.
    pub fn is_within(&self, directory: &Self) -> bool {
        directory.is_root() || Path::new(self.as_str()).starts_with(directory)
    }

    /// Whether an `--exclude` names this store, or a directory that it lies in.
    pub fn is_excluded(&self, exclude: &[Self]) -> bool {
        (exclude.iter()).any(|name| self == name || (!name.is_root() && self.is_within(name)))
    }

    pub fn is_root(&self) -> bool {
        self.as_str() == "."
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for StoreName {
    type Err = NameError;

    fn from_str(name: &str) -> Result<Self, NameError> {
        match clean(name)?.as_str() {
            "" => Ok(Self::root()),
            cleaned => Ok(Self(cleaned.into())),
        }
    }
}

/// The name of a snapshot's directory, `snapshot_<index>`. Orders by index.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct DirName {
    index: u64,
    name: Arc<str>,
}

impl DirName {
    pub const PREFIX: &str = "snapshot_";

    /// The name that a node of this format gives the snapshot at `index`.
    pub fn new(index: u64, format: Format) -> Self {
        let width = match format {
            Format::Jraft => 0,
            Format::Braft => 20,
        };
        let name = format!("{}{index:0width$}", Self::PREFIX).into();
        Self { index, name }
    }

    pub fn index(&self) -> u64 {
        self.index
    }

    /// Whether a node could have written this name. `snapshot_0530` is a person's.
    pub fn is_canonical(&self) -> bool {
        [Format::Jraft, Format::Braft]
            .into_iter()
            .any(|format| *self == Self::new(self.index, format))
    }

    pub fn as_str(&self) -> &str {
        &self.name
    }
}

impl FromStr for DirName {
    type Err = NameError;

    fn from_str(name: &str) -> Result<Self, NameError> {
        let index = name
            .strip_prefix(Self::PREFIX)
            .filter(|digits| digits.bytes().all(|b| b.is_ascii_digit()))
            .and_then(|digits| digits.parse().ok())
            .ok_or_else(|| NameError::new(name, "is not snapshot_<index>"))?;
        let name = name.into();
        Ok(Self { index, name })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn listed_names_are_cleaned() {
        for (listed, clean) in [("/meta_info.sst", "meta_info.sst"), ("./a//b/", "a/b")] {
            assert_eq!(listed.parse::<FileName>().unwrap().as_str(), clean);
        }
    }

    #[test]
    fn names_that_leave_or_name_nothing_are_refused() {
        for name in ["../a", "a/../b", "", "/", ".", "a\0b"] {
            assert!(name.parse::<FileName>().is_err(), "{name:?}");
        }
    }

    #[test]
    fn directories_order_by_index_in_either_format() {
        let nine: DirName = "snapshot_9".parse().unwrap();
        assert!(nine < DirName::new(10, Format::Braft));
        assert!(!"snapshot_0530".parse::<DirName>().unwrap().is_canonical());
        assert!("snapshot_+5".parse::<DirName>().is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded::cases(256))]

        #[test]
        fn a_name_is_accepted_if_it_stays_inside_and_means_what_the_kernel_reads(
            text in r"(/|/|\.|\.\.|a|快| |\\){0,8}",
        ) {
            use std::path::Component::{Normal, ParentDir};
            let parts = Path::new(&text).components();
            let leaves = parts.clone().any(|part| part == ParentDir);
            let path: PathBuf = parts.filter(|part| matches!(part, Normal(_))).collect();
            let path = path.to_str().filter(|_| !leaves);

            let (file, store) = (text.parse::<FileName>().ok(), text.parse::<StoreName>().ok());
            let or_root = |path| match path {
                "" => ".",
                path => path,
            };
            prop_assert_eq!(store.as_ref().map(StoreName::as_str), path.map(or_root));
            prop_assert_eq!(file.as_ref().map(FileName::as_str), path.filter(|p| !p.is_empty()));
        }

        #[test]
        fn directory_names_parse_back_and_order_by_index(a: u64, b: u64, shift in 0..64u32) {
            let a = a >> shift;
            let names = [DirName::new(a, Format::Jraft), DirName::new(b, Format::Braft)];
            for name in &names {
                prop_assert_eq!(&name.as_str().parse::<DirName>()?, name);
                prop_assert!(name.is_canonical());
            }
            prop_assert_eq!(names[0].cmp(&names[1]), a.cmp(&b));
        }
    }
}
