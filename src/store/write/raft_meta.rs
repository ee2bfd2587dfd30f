//! Writing a node's `raft_meta`, which sets the term that it starts in.
//!
//! A node that does not find the file starts at term 1 with no error, and a restored cluster then
//! loses writes. So a place that may have been meant otherwise is refused.

use std::{
    io::{self, Write},
    path::{Component, Path, PathBuf},
};

use super::{
    error::{Doing, WriteError},
    locked::create_durably,
    replace::Replacement,
};
use crate::{
    format::{Format, RAFT_META, RaftMeta},
    store::node::read_raft_meta,
};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RaftMetaFile(PathBuf);

impl RaftMetaFile {
    /// The one in `directory`, which is named from the parent of `store`.
    pub fn beside(store: &Path, directory: &Path) -> Result<Self, WriteError> {
        let mut store = std::path::absolute(store).doing("resolve", store)?;
        if store.file_name().is_none() {
            store = store.canonicalize().doing("resolve", &store)?;
        }
        let parent = store.parent().unwrap_or(&store);
        let mut joined = parent.to_owned();
        for part in directory.components() {
            match part {
                Component::ParentDir => drop(joined.pop()),
                Component::CurDir => {}
                part => joined.push(part),
            }
        }
        let refuse = |why| Err(WriteError::RaftMetaPlace(directory.into(), why));

        let above = directory.parent().filter(|above| {
            let is_name = |part| matches!(part, Component::Normal(_));
            above.components().any(is_name) && above.is_relative()
        });
        if joined.starts_with(&store) {
            refuse("it lies in the store, where no node keeps it")
        } else if joined == parent.join("log") {
            refuse("that is where a node keeps its log")
        } else if directory.to_str().is_some_and(|it| it != it.trim()) {
            refuse("it starts or ends with a space")
        } else if above
            .is_some_and(|above| parent.ends_with(above.strip_prefix(".").unwrap_or(above)))
        {
            refuse("it is taken from the store's parent, which it seems to name again")
        } else if above.is_some() && directory.ends_with(RAFT_META) && !directory.starts_with("..")
        {
            refuse("it seems to name the file, and must name its directory")
        } else {
            Ok(Self(joined.join(RAFT_META)))
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether it is there, and is not one that we may have written.
    pub fn is_a_nodes(&self) -> bool {
        self.0.exists() && !read_raft_meta(&self.0).is_ok_and(|it| !it.has_vote())
    }

    /// Makes it say `term` and no vote, durably.
    pub fn write(&self, format: Format, term: u64) -> Result<(), WriteError> {
        create_durably(self.0.parent().expect("it was joined to one"))?;
        let bytes = RaftMeta::encode(format, term);
        Replacement::begin(&self.0, 0o644)?.finish(|mut file| file.write_all(&bytes))
    }

    /// Like [`Self::write`], unless the node has reached `term`: its vote in that term must stand.
    pub fn raise(&self, format: Format, term: u64) -> Result<(), WriteError> {
        let stored = match read_raft_meta(&self.0) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => 0,
            stored => stored.doing("read", &self.0)?.term,
        };
        if stored < term {
            self.write(format, term)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_directory_is_taken_from_the_stores_parent_unless_it_may_be_meant_otherwise() {
        for (typed, expected) in [
            ("raft_meta", Some("/data/state/raft_meta/raft_meta")),
            ("./meta-data/", Some("/data/state/meta-data/raft_meta")),
            (".", Some("/data/state/raft_meta")),
            ("../raft_meta", Some("/data/raft_meta/raft_meta")),
            ("/ssd/raft_meta", Some("/ssd/raft_meta/raft_meta")),
            ("deep/meta", Some("/data/state/deep/meta/raft_meta")),
            ("state/meta", None),
            ("./data/state/meta", None),
            ("meta/raft_meta", None),
            ("log", None),
            ("meta ", None),
            ("snapshot", None),
            ("snapshot/meta", None),
        ] {
            let file = RaftMetaFile::beside("/data/state/snapshot/".as_ref(), typed.as_ref());
            let path = file.ok().map(|file| file.0);
            assert_eq!(path, expected.map(PathBuf::from), "{typed}");
        }
    }
}
