//! Finding the stores under a root.

use std::{
    collections::{BTreeSet, HashMap},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::{
    fs::{FileType, Mode, OFlags},
    io::Errno,
};

use super::{
    DirName, Error, Format, Identity, Node, Stat, Store, StoreName, Summary, beneath,
    destination::OURS,
    open::read_meta,
    store::{SETTLING, as_snapshot, is_snapshot},
};

/// Deeper directories are not searched, though a store there can still be opened by name.
const MAX_DEPTH: usize = 32;
/// A tree of this few directories is simply checked for every request.
const SMALL: usize = 100;
/// The search of a larger one is reused for this many times its duration.
const REUSE: u32 = 10;
/// Timestamps are coarse: a directory this fresh may change again without its mtime moving.
const RACY: Duration = Duration::from_secs(2);

/// A store, a tree with stores anywhere in it, or one snapshot directory.
#[derive(Debug)]
pub struct Root {
    path: PathBuf,
    search: Mutex<Search>,
}

#[derive(Debug, Default)]
struct Search {
    /// What each directory held, so that only changed ones are listed again.
    listings: HashMap<Identity, Arc<[(String, FileType)]>>,
    stores: BTreeSet<StoreName>,
    /// Directories that we may not enter. They could hold stores, so they are reported.
    closed: BTreeSet<StoreName>,
    visited: usize,
    good_until: Option<Instant>,
}

impl Root {
    pub fn new(path: &Path) -> std::io::Result<Self> {
        open_directory(path)?;
        Ok(Self {
            path: std::path::absolute(path)?,
            search: Mutex::default(),
        })
    }

    /// The root is opened anew each time, since an operator may replace it.
    fn open(&self) -> Result<OwnedFd, Error> {
        open_directory(&self.path).map_err(Error::Root)
    }

    pub fn store(&self, name: &StoreName) -> Result<Store, Error> {
        let root = self.open()?;
        let handle = match beneath::directory(root.as_fd(), name.as_str()) {
            Ok(handle) => handle,
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NAMETOOLONG) => {
                return Err(Error::NoStore(name.clone()));
            }
            Err(errno) => return Err(Error::Store(name.clone(), errno.into())),
        };
        Ok(Store {
            alone: name.is_root().then(|| self.as_snapshot(&root)).flatten(),
            name: name.clone(),
            mode: beneath::granted(root.as_fd(), name.as_str()),
            handle,
        })
    }

    /// The root's directory name, if the root is itself a snapshot.
    fn as_snapshot(&self, root: &OwnedFd) -> Option<DirName> {
        let own = self.path.file_name().and_then(|n| n.to_str()?.parse().ok());
        if !is_snapshot(root.as_fd(), ".", own.as_ref()) {
            return None;
        }
        Some(own.unwrap_or_else(|| match read_meta(root) {
            Ok((meta, _)) => DirName::new(meta.log_id.index, meta.format),
            Err(_) => DirName::new(0, Format::Jraft),
        }))
    }

    /// The stores that hold a snapshot, and the directories that could not be searched.
    fn search(&self) -> Result<(BTreeSet<StoreName>, BTreeSet<StoreName>), Error> {
        let root = self.open()?;
        if self.as_snapshot(&root).is_some() {
            return Ok(([StoreName::root()].into(), [].into()));
        }
        let mut search = self.search.lock();
        let started = Instant::now();
        if search.good_until.is_none_or(|until| until <= started) {
            let mut next = Search::default();
            next.visit(&search, root.as_fd(), ".", 0)?;
            // A first search lists everything, which says nothing about the next one's cost.
            let large = next.visited > SMALL && search.visited > 0;
            next.good_until = large.then(|| started + started.elapsed() * REUSE);
            *search = next;
        }
        Ok((search.stores.clone(), search.closed.clone()))
    }

    /// An NFS client does not unlink an open file. It renames it to `.nfs*` in the same directory
    /// (`nfs_sillyrename` in Linux), which then cannot be removed.
    pub fn check_pinnable(&self, store: &Store) -> Result<(), Error> {
        let on_nfs = rustix::fs::fstatfs(&store.handle)
            .is_ok_and(|fs| fs.f_type == rustix::fs::NFS_SUPER_MAGIC);
        let path = store.name.under(&self.path);
        let path = if store.alone.is_some() {
            path.join("..")
        } else {
            path
        };
        match on_nfs && Node::of(&path) != Node::Absent {
            true => Err(Error::OnNfs(store.name.clone())),
            false => Ok(()),
        }
    }

    /// The named store, or the only one.
    pub fn choose(&self, name: Option<&StoreName>) -> Result<Store, Error> {
        if let Some(name) = name {
            return self.store(name);
        }
        let (stores, closed) = self.search()?;
        if stores.len() > 1 {
            return Err(Error::SeveralStores(stores.into_iter().collect()));
        }
        self.store(stores.first().or(closed.first()).ok_or(Error::NothingYet)?)
    }

    /// Every snapshot of the named store, or of all. A bad store hides no other.
    pub fn survey(
        &self,
        only: Option<&StoreName>,
    ) -> Result<impl Iterator<Item = (StoreName, Result<Summary, Error>)> + use<'_>, Error> {
        let stores = match only {
            Some(name) => [self.store(name)?.name].into(),
            None => self.search().map(|(stores, closed)| &stores | &closed)?,
        };
        Ok(stores.into_iter().flat_map(|name| {
            let found = match self.store(&name) {
                Ok(store) => store.survey(),
                Err(Error::NoStore(_)) => Vec::new(),
                Err(error) => vec![Err(error)],
            };
            found.into_iter().map(move |one| (name.clone(), one))
        }))
    }
}

impl Search {
    fn visit(
        &mut self,
        last: &Self,
        directory: BorrowedFd<'_>,
        path: &str,
        depth: usize,
    ) -> Result<(), Error> {
        let Ok(store) = path.parse::<StoreName>() else {
            return Ok(());
        };
        let unreadable = |errno: Errno| Error::Store(store.clone(), errno.into());
        let stat = Stat::of(directory).map_err(unreadable)?;
        let branches = match last.listings.get(&stat.identity) {
            Some(listing) => listing.clone(),
            None => match beneath::branches(directory) {
                Err(Errno::NOENT) => return Ok(()),
                Err(Errno::ACCESS) => {
                    self.closed.insert(store);
                    return Ok(());
                }
                listing => listing.map_err(unreadable)?.into(),
            },
        };
        self.visited += 1;
        // A store is empty for a moment while its node replaces its only snapshot.
        if last.stores.contains(&store) && stat.modified_within(SETTLING) {
            self.stores.insert(store.clone());
        }
        if !stat.modified_within(RACY) {
            self.listings.insert(stat.identity, branches.clone());
        }
        for (name, kind) in branches.iter() {
            if as_snapshot(directory, name, *kind).is_some() {
                // A tar unpacks to `incoming`, and may have been cut short.
                if !path.ends_with("/incoming") {
                    self.stores.insert(store.clone());
                }
            } else if *kind == FileType::Directory && depth < MAX_DEPTH && !name.contains(OURS) {
                let path = format!("{path}/{name}");
                match beneath::directory(directory, name) {
                    Ok(child) => self.visit(last, child.as_fd(), &path, depth + 1)?,
                    Err(Errno::ACCESS) if name != "lost+found" => self.closed.extend(path.parse()),
                    Err(errno @ (Errno::MFILE | Errno::NFILE)) => return Err(unreadable(errno)),
                    Err(_) => {}
                }
            }
        }
        Ok(())
    }
}

fn open_directory(path: &Path) -> std::io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    // Going through "." also proves that we may search it.
    Ok(rustix::fs::open(path.join("."), flags, Mode::empty())?)
}
