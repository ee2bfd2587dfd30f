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
    DirName, Error, Format, Identity, META_FILE, Stat, Store, StoreName, Summary, beneath,
    open::read_meta, store::as_snapshot,
};

/// Deeper directories are not searched, though a store there can still be opened by name.
const MAX_DEPTH: usize = 32;
/// A search this quick is simply repeated for every request.
const QUICK: Duration = Duration::from_millis(20);
/// A slower one is reused for this many times its duration.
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
    /// The last stores seen, for the moment in which a node replaces its only snapshot.
    last_seen: BTreeSet<StoreName>,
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
            handle,
        })
    }

    /// The root's directory name, if the root is itself a snapshot.
    fn as_snapshot(&self, root: &OwnedFd) -> Option<DirName> {
        if !beneath::has(root.as_fd(), META_FILE) {
            return None;
        }
        let own = self.path.file_name().and_then(|n| n.to_str()?.parse().ok());
        Some(own.unwrap_or_else(|| match read_meta(root) {
            Ok((meta, _)) => DirName::new(meta.log_id.index, meta.format),
            Err(_) => DirName::new(0, Format::Jraft),
        }))
    }

    /// The stores that hold a snapshot, in order of name.
    pub fn stores(&self) -> Result<Vec<StoreName>, Error> {
        let root = self.open()?;
        if beneath::has(root.as_fd(), META_FILE) {
            return Ok(vec![StoreName::root()]);
        }
        let mut search = self.search.lock();
        let started = Instant::now();
        if search.good_until.is_none_or(|until| until <= started) {
            let mut next = Search::default();
            next.visit(&search, root.as_fd(), ".", 0)?;
            let took = started.elapsed();
            // A first search lists everything, which says nothing about the next one's cost.
            let slow = took > QUICK && !search.listings.is_empty();
            next.good_until = slow.then(|| started + took * REUSE);
            next.last_seen = match next.stores.is_empty() {
                true => std::mem::take(&mut search.last_seen),
                false => next.stores.clone(),
            };
            *search = next;
        }
        let stores = match search.stores.is_empty() {
            true => &search.last_seen,
            false => &search.stores,
        };
        Ok(stores.iter().cloned().collect())
    }

    /// The named store, or the only one.
    pub fn choose(&self, name: Option<&StoreName>) -> Result<Store, Error> {
        if let Some(name) = name {
            return self.store(name);
        }
        match &self.stores()?[..] {
            [] => Err(Error::NothingYet),
            [only] => self.store(only),
            several => Err(Error::SeveralStores(several.to_vec())),
        }
    }

    /// Every snapshot of the named store, or of all. A bad store hides no other.
    pub fn survey(
        &self,
        only: Option<&StoreName>,
    ) -> Result<impl Iterator<Item = (StoreName, Result<Summary, Error>)> + use<'_>, Error> {
        let stores = match only {
            Some(name) => vec![self.store(name)?.name],
            None => self.stores()?,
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
                Err(Errno::NOENT | Errno::ACCESS) => return Ok(()),
                listing => listing.map_err(unreadable)?.into(),
            },
        };
        if !stat.modified_within(RACY) {
            self.listings.insert(stat.identity, branches.clone());
        }
        for (name, kind) in branches.iter() {
            if as_snapshot(directory, name, *kind).is_some() {
                self.stores.insert(store.clone());
            } else if *kind == FileType::Directory && depth < MAX_DEPTH {
                let path = format!("{path}/{name}");
                match beneath::directory(directory, name) {
                    Ok(child) => self.visit(last, child.as_fd(), &path, depth + 1)?,
                    // A store that we may not enter is reported, not passed over in silence.
                    Err(Errno::ACCESS) if name == "snapshot" => self.stores.extend(path.parse()),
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
    Ok(rustix::fs::open(path, flags, Mode::empty())?)
}
