//! What a store in DEST holds.

use crate::{
    api::Description,
    failure::Failure,
    format::DirName,
    store::{Defect, Snapshot, Store, StoreError},
};

#[derive(Default)]
pub struct Holdings {
    /// The newest whole snapshot.
    pub newest: Option<Held>,
    /// The newest snapshot, if it is not whole.
    pub broken: Option<Broken>,
}

/// A snapshot whose files are all there, with the sizes that any record has.
#[derive(Clone)]
pub struct Held {
    pub description: Description,
    pub files: usize,
    pub bytes: u64,
}

pub struct Broken {
    pub directory: DirName,
    pub why: String,
    pub code: Failure,
    /// Whether a copy of the source's may take its place. What is no directory may be anybody's,
    /// and what a later snapgate wrote may be sound.
    pub is_replaceable: bool,
    /// What its meta says, if that can be believed.
    pub description: Option<Description>,
}

impl Holdings {
    pub fn of(store: &Store) -> Result<Self, StoreError> {
        let mut holdings = Self::default();
        for directory in store.directories()?.into_iter().rev() {
            match store.open(&directory).and_then(Snapshot::summarize) {
                Ok(whole) => {
                    holdings.newest = Some(Held {
                        description: Description::brief(&whole),
                        files: whole.stats.len(),
                        bytes: whole.size(),
                    });
                    break;
                }
                Err(_) if holdings.broken.is_some() => {}
                Err(error) => holdings.broken = Some(Broken::new(store, directory, &error)),
            }
        }
        Ok(holdings)
    }

    /// The newest snapshot that says where it stands in its cluster's history.
    pub fn latest(&self) -> Option<&Description> {
        let broken = self.broken.as_ref().and_then(|it| it.description.as_ref());
        broken.or(self.newest.as_ref().map(|it| &it.description))
    }

    /// The newest snapshot, whole or not.
    pub fn highest(&self) -> Option<&DirName> {
        let broken = self.broken.as_ref().map(|it| &it.directory);
        broken.or(self.newest.as_ref().map(|it| &it.description.directory))
    }
}

impl Broken {
    fn new(store: &Store, directory: DirName, error: &StoreError) -> Self {
        let problem = match error {
            StoreError::Broken { problem, .. } => Some(problem),
            _ => None,
        };
        let has_sound_meta = matches!(problem, Some(Defect::Record(_) | Defect::Listed(..)));
        let opened = store.open_unrecorded(&directory).ok();
        let description = (opened.filter(|_| has_sound_meta))
            .map(|it| Description::of_meta(it.store, it.directory, &it.meta));
        Self {
            why: error.to_string(),
            code: error.code(),
            is_replaceable: error.code() == Failure::Damaged
                && !matches!(problem, Some(Defect::Directory(_))),
            description,
            directory,
        }
    }
}
