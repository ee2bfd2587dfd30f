//! One snapshot directory, held open so that every file comes from the same one.

use std::{
    collections::HashSet,
    fs::File,
    io::Read,
    os::fd::{AsFd, OwnedFd},
};

use super::{
    DirName, Error, FileName, Meta, Problem, Stat, StoreName, beneath, error::Fault,
    meta::MAX_META_BYTES,
};

/// A snapshot whose meta has been read. Its listed files may yet turn out to be missing.
#[derive(Debug)]
pub struct Snapshot {
    pub store: StoreName,
    pub directory: DirName,
    pub meta: Meta,
    pub meta_stat: Stat,
    /// The permissions that the store and the directories above it, up to the root, all grant.
    store_mode: u32,
    handle: OwnedFd,
}

/// A snapshot whose listed files were all found.
#[derive(Debug)]
pub struct Summary {
    pub store: StoreName,
    pub directory: DirName,
    pub meta: Meta,
    /// One for each of the meta's files.
    pub stats: Vec<Stat>,
    pub meta_stat: Stat,
    /// The permissions that every directory between the root and the files grants.
    pub directory_mode: u32,
}

impl Summary {
    /// The group that all the files belong to, if there is one.
    pub fn group(&self) -> Option<u32> {
        Some(self.meta_stat.group)
            .filter(|group| self.stats.iter().all(|stat| stat.group == *group))
    }

    pub fn size(&self) -> u64 {
        self.stats.iter().map(Stat::size).sum()
    }
}

impl Snapshot {
    pub(super) fn new(
        store: StoreName,
        store_mode: u32,
        directory: DirName,
        handle: OwnedFd,
    ) -> Result<Self, Error> {
        match read_meta(&handle) {
            Ok((meta, meta_stat)) => Ok(Self {
                store,
                directory,
                meta,
                meta_stat,
                store_mode,
                handle,
            }),
            Err(problem) => Err(Error::Broken {
                store,
                directory,
                problem,
            }),
        }
    }

    /// Opens a listed file, or the meta file.
    pub fn open_file(&self, name: &FileName) -> Result<(File, Stat), Error> {
        beneath::file(self.handle.as_fd(), name).map_err(|fault| self.broken(name, fault))
    }

    /// Opens every listed file, and checks the applications' checksums that we know.
    pub fn check_files(&self) -> Result<(), Error> {
        self.meta.files.iter().try_for_each(|listed| {
            let (file, _) = self.open_file(&listed.name)?;
            listed
                .check(|| Ok(file))
                .map_err(|problem| self.with(problem))
        })
    }

    /// Looks at each listed file.
    pub fn stats(&self) -> Result<Vec<Stat>, Error> {
        let stat = |name| beneath::stat(self.handle.as_fd(), name);
        let names = self.meta.names();
        names
            .map(|name| stat(name).map_err(|fault| self.broken(name, fault)))
            .collect()
    }

    pub fn summarize(self) -> Result<Summary, Error> {
        let stats = self.stats()?;
        Ok(self.into_summary(stats))
    }

    pub fn into_summary(self, stats: Vec<Stat>) -> Summary {
        let names = self.meta.files.iter().map(|listed| listed.name.as_str());
        let parents = names.map(|name| name.rsplit_once('/').map_or(".", |(parent, _)| parent));
        let parents: HashSet<_> = parents.chain(["."]).collect();
        let granted = |mode, parent| mode & beneath::granted(self.handle.as_fd(), parent);
        Summary {
            directory_mode: parents.into_iter().fold(self.store_mode, granted),
            meta_stat: self.meta_stat,
            store: self.store,
            directory: self.directory,
            meta: self.meta,
            stats,
        }
    }

    fn broken(&self, name: &FileName, fault: Fault) -> Error {
        self.with(Problem::Listed(name.clone(), fault))
    }

    fn with(&self, problem: Problem) -> Error {
        Error::Broken {
            store: self.store.clone(),
            directory: self.directory.clone(),
            problem,
        }
    }
}

pub(super) fn read_meta(directory: &OwnedFd) -> Result<(Meta, Stat), Problem> {
    let opened = beneath::file(directory.as_fd(), &FileName::meta());
    let (file, stat) = opened.map_err(Problem::MetaFile)?;
    Ok((Meta::read(file)?, stat))
}

impl Meta {
    pub fn read(file: File) -> Result<Self, Problem> {
        let mut framed = Vec::new();
        let read = file.take(MAX_META_BYTES + 1).read_to_end(&mut framed);
        read.map_err(|cause| Problem::MetaFile(Fault::Unreadable(cause)))?;
        Self::parse(framed.into()).map_err(Problem::Meta)
    }
}
