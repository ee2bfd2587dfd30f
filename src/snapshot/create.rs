//! Making a snapshot from local files.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use super::{
    Destination, DirName, FileName, Format, LogId, Meta, Node, Stat,
    destination::{Doing, OURS, WriteError},
    meta::MetaError,
    sparse,
};

#[derive(Debug, thiserror::Error)]
pub enum CreateError {
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error("{} is not a regular file with a UTF-8 name, so a snapshot cannot list it", .0.display())]
    Unlistable(PathBuf),
    #[error("{} holds no files", .0.display())]
    NoFiles(PathBuf),
    #[error("the meta file cannot be written")]
    Meta(#[from] MetaError),
    #[error("the store already has {0}, and a node keeps only its newest; give a higher --index")]
    NotNewest(DirName),
    #[error("the store belongs to a node that has a log; create the snapshot in another store")]
    HasLog,
    #[error("the store lies inside --from, so it would be copied into itself")]
    Nested,
}

/// Copies every file under `from` into a new snapshot of the store at `store`.
pub fn create(
    store: &Path,
    from: &Path,
    format: Format,
    id: LogId,
    peers: &[String],
) -> Result<DirName, CreateError> {
    let existing = std::path::absolute(store).doing("resolve", store)?;
    let existing = existing
        .ancestors()
        .find_map(|path| path.canonicalize().ok());
    if existing
        .zip(from.canonicalize().ok())
        .is_some_and(|(store, from)| store.starts_with(from))
    {
        return Err(CreateError::Nested);
    }
    let mut names = Vec::new();
    let directory_mode = list(from, Path::new(""), &mut names)?;
    if names.is_empty() {
        return Err(CreateError::NoFiles(from.into()));
    }
    names.sort();
    let meta = Meta::parse(Meta::encode(format, id, peers, &names).into())?;
    if Node::of(store) != Node::Absent {
        return Err(CreateError::HasLog);
    }
    let destination = Destination::lock(store)?;
    let newest = destination
        .store
        .directories()
        .map_err(WriteError::from)?
        .pop();
    if let Some(newest) = newest.filter(|newest| newest.index() >= id.index) {
        return Err(CreateError::NotNewest(newest));
    }
    let directory = DirName::new(id.index, format);
    let open = |name: &FileName| {
        let path = from.join(name);
        File::open(&path).doing("read", &path)
    };
    destination.copy_in(&directory, &meta, (directory_mode, 0o644), open)?;
    Ok(directory)
}

/// Collects the files under `root`. Returns the permissions that all its directories grant.
fn list(root: &Path, below: &Path, names: &mut Vec<FileName>) -> Result<u32, CreateError> {
    let path = root.join(below);
    let mut mode = path.metadata().doing("read", &path)?.mode() & 0o777;
    for entry in fs::read_dir(&path).doing("list", &path)? {
        let entry = entry.doing("list", &path)?;
        let (kind, name) = (
            entry.file_type().doing("list", &path)?,
            below.join(entry.file_name()),
        );
        match name.to_str().and_then(|name| name.parse::<FileName>().ok()) {
            Some(name) if name == FileName::meta() || name.as_str().starts_with(OURS) => {}
            Some(name) if kind.is_file() => names.push(name),
            Some(_) if kind.is_dir() => mode &= list(root, &name, names)?,
            _ => return Err(CreateError::Unlistable(entry.path())),
        }
    }
    Ok(mode)
}

impl Destination {
    /// Publishes a snapshot whose files are copies of those that `open` gives. They are never
    /// linked: the originals may be live.
    pub(super) fn copy_in(
        &self,
        directory: &DirName,
        meta: &Meta,
        (directory_mode, meta_mode): (u32, u32),
        open: impl Fn(&FileName) -> Result<File, WriteError>,
    ) -> Result<PathBuf, WriteError> {
        self.tidy()?;
        let attempt = || {
            let staging = self.staging(directory_mode)?;
            let names = || meta.files.iter().map(|listed| &listed.name);
            staging.arrange(names().map(|name| (name, 0)))?;
            for name in names() {
                let original = open(name)?;
                let stat = staging.about(Stat::of(&original), "copy", name)?;
                let copy = staging.file(name, stat.mode)?;
                staging.about(duplicate(&original, &stat, &copy), "copy", name)?;
            }
            staging.seal(meta, meta_mode)?;
            staging.publish(directory)
        };
        let published = attempt();
        self.tidy()?;
        published
    }
}

fn duplicate(mut original: &File, stat: &Stat, mut copy: &File) -> io::Result<()> {
    if stat.is_sparse() {
        copy.set_len(stat.size())?;
        let mut buffer = vec![0; 256 << 10];
        let mut offset = sparse::next_data(original, 0).start;
        while offset < stat.size() {
            let length = buffer.len().min((stat.size() - offset) as usize);
            original.read_exact_at(&mut buffer[..length], offset)?;
            sparse::write(copy, &buffer[..length], offset)?;
            offset = sparse::next_data(original, offset + length as u64).start;
        }
    } else {
        io::copy(&mut original, &mut copy)?;
    }
    if Stat::of(original)?.identity != stat.identity {
        return Err(io::Error::other(
            "the original changed while it was being copied",
        ));
    }
    crate::snapshot::write_back::start(copy, 0..stat.size());
    Ok(())
}
