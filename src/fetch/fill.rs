//! Filling spans of staged files from the cheapest place that has each block: the staged file
//! itself, an older snapshot's, another source whose hashes agree, and lastly the source.

use std::{
    collections::HashMap,
    fs::File,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use super::{
    Error, Source,
    compare::{LocalReader, hashes},
    copy::Copy,
    download::Downloader,
    error::Trouble,
    lease::{Lease, Remote},
    write::Writer,
};
use crate::{
    api::Open,
    digest::{Block, Grain, HOLE, Hash},
    snapshot::{FileName, StoreName, sparse},
};

/// A request that breaks is repeated this often without progress before the attempt fails.
const TRIES: usize = 4;

/// A file to be filled.
pub struct Target<'a> {
    pub remote: &'a Remote,
    /// An older snapshot's file that may have some of its blocks.
    pub basis: Option<&'a FileName>,
    /// Whether an earlier attempt left a file of this name.
    pub resumed: bool,
}

/// Another source, whose newest snapshot may have the same bytes.
pub struct Helper<'a> {
    source: &'a Arc<Source>,
    store: &'a StoreName,
    /// Its reader and its files' positions, opened by the first thread to need them.
    opened: OnceLock<Option<(Lease, HashMap<FileName, usize>)>>,
    dismissed: AtomicBool,
}

impl<'a> Helper<'a> {
    pub fn new(source: &'a Arc<Source>, store: &'a StoreName) -> Self {
        Self {
            source,
            store,
            opened: OnceLock::new(),
            dismissed: AtomicBool::new(false),
        }
    }

    fn open(&self) -> Option<&(Lease, HashMap<FileName, usize>)> {
        let opened = self.opened.get_or_init(|| {
            let which = Open {
                store: Some(self.store.clone()),
                index: None,
            };
            let lease = Lease::open(self.source, &which).ok()?;
            let positions = lease
                .files
                .iter()
                .map(|file| file.name.clone())
                .zip(0..)
                .collect();
            Some((lease, positions))
        });
        opened.as_ref().filter(|_| !self.dismissed.load(Relaxed))
    }
}

/// One thread's work on an attempt.
pub struct Filler<'a> {
    helper: Option<&'a Helper<'a>>,
    reader: LocalReader,
    downloader: Downloader<'a>,
    sink: Sink<'a>,
}

impl<'a> Filler<'a> {
    pub fn new(
        copy: &'a Copy<'a>,
        targets: &'a HashMap<usize, Target<'a>>,
        helper: Option<&'a Helper<'a>>,
    ) -> Self {
        Self {
            helper,
            reader: LocalReader::new(),
            downloader: Downloader::new(copy.tally),
            sink: Sink {
                copy,
                targets,
                writer: Writer::new(copy.staging),
            },
        }
    }

    pub fn fill(&mut self, spans: Vec<Block>) -> Result<(), Error> {
        let filled = self.take_locally(spans).and_then(|mut missing| {
            self.ask_helper(&mut missing)?;
            self.ask_source(missing)
        });
        // What has arrived is kept even if the rest did not.
        self.sink.writer.close()?;
        filled
    }

    /// Compares spans, and then the slices of those that differ. Returns what is still missing.
    fn take_locally(&mut self, spans: Vec<Block>) -> Result<Vec<Block>, Error> {
        let (differing, mut missing) = self.reuse(spans)?;

        let is_divisible = |span: &&Block| span.length() > Grain::Slice.bytes();
        let slices = differing
            .iter()
            .filter(is_divisible)
            .flat_map(|span| span.slices());
        let (differing_slices, absent_slices) = self.reuse(slices.collect())?;
        let mut slices = [differing_slices, absent_slices].concat();
        slices.sort_by_key(|block| (block.file, block.offset()));
        for span in differing {
            // A span of which nothing was found is asked for whole, which the gateway prefers.
            let before = |end| {
                slices.partition_point(|slice| (slice.file, slice.offset()) < (span.file, end))
            };
            let own = &slices[before(span.offset())..before(span.range().end)];
            match is_divisible(&&span) && own.len() < span.slices().count() {
                true => missing.extend(own),
                false => missing.push(span),
            }
        }
        missing.sort_by_key(|block| (block.file, block.offset()));
        Ok(missing)
    }

    /// Keeps or copies the blocks that a local file has. Returns those in whose place one has
    /// other bytes, and those for which none has any.
    fn reuse(&mut self, blocks: Vec<Block>) -> Result<(Vec<Block>, Vec<Block>), Error> {
        let Sink { copy, targets, .. } = self.sink;
        let (mut present, mut absent, mut differing) = (Vec::new(), Vec::new(), Vec::new());
        for blocks in blocks.chunk_by(|a, b| a.file == b.file) {
            let places = Places::open(copy, &targets[&blocks[0].file])?;
            for &block in blocks {
                let list = if places.with(block).next().is_some() {
                    &mut present
                } else {
                    &mut absent
                };
                list.push(block);
            }
        }
        let mut expected = hashes(copy.lease, &present, copy.tally)?.into_iter();
        for blocks in present.chunk_by(|a, b| a.file == b.file) {
            let places = Places::open(copy, &targets[&blocks[0].file])?;
            'blocks: for (&block, expected) in blocks.iter().zip(&mut expected) {
                for (file, is_staged) in places.with(block) {
                    match self.reader.matching(file, block, expected) {
                        // Zeros that are staged where a hole belongs are punched out.
                        Some(_) if expected == HOLE => self.sink.write(block, None)?,
                        Some(_) if is_staged => copy.attempt.advance(block.length()),
                        Some(bytes) => self.sink.write(block, Some(bytes))?,
                        None => continue,
                    }
                    continue 'blocks;
                }
                differing.push(block);
            }
        }
        Ok((differing, absent))
    }

    /// Takes out of `missing` what the helper can give. Its failures only dismiss it.
    fn ask_helper(&mut self, missing: &mut Vec<Block>) -> Result<(), Error> {
        let Some((helper, (other, positions))) = self.helper.and_then(|it| Some((it, it.open()?)))
        else {
            return Ok(());
        };
        let Copy { lease, tally, .. } = *self.sink.copy;
        let counterpart = |block: &Block| {
            let remote = &lease.files[block.file];
            let file = *positions.get(&remote.name)?;
            (other.files[file].size == remote.size).then(|| (*block, block.in_file(file)))
        };
        let (ours, theirs): (Vec<_>, Vec<_>) = missing.iter().filter_map(counterpart).unzip();
        let expected = hashes(lease, &ours, tally)?;
        let mut received = Vec::new();
        let helped = hashes(other, &theirs, tally).and_then(|offered| {
            let agreed: Vec<_> = (0..ours.len())
                .filter(|at| offered[*at] == expected[*at])
                .collect();
            let (blocks, hashes): (Vec<_>, Vec<Hash>) =
                agreed.iter().map(|at| (theirs[*at], expected[*at])).unzip();
            self.downloader
                .download(other, &blocks, &hashes, |number, bytes| {
                    self.sink.write(ours[agreed[number]], bytes)?;
                    received.push(ours[agreed[number]]);
                    Ok(())
                })
        });
        let mut received = received.into_iter().peekable();
        missing.retain(|block| received.next_if_eq(block).is_none());
        match helped {
            Err(error @ Error::Source { .. }) => {
                if !helper.dismissed.swap(true, Relaxed) {
                    lease
                        .source()
                        .session
                        .notice(format_args!("{error}; going on without it"));
                }
                Ok(())
            }
            helped => helped,
        }
    }

    fn ask_source(&mut self, mut missing: Vec<Block>) -> Result<(), Error> {
        let lease = self.sink.copy.lease;
        persist(lease, || {
            let mut received = 0;
            let outcome = self
                .downloader
                .download(lease, &missing, &[], |number, bytes| {
                    self.sink
                        .write(missing[number], bytes)
                        .map(|()| received += 1)
                });
            missing.drain(..received);
            // A link that cannot carry a whole span may still carry its slices.
            if let Some(&failed) = missing.first().filter(|_| received == 0) {
                missing.splice(..1, failed.slices());
            }
            (received, outcome)
        })
    }
}

/// Repeats a request whose connection broke or whose bytes were damaged. `request` says how much
/// progress it made. Other troubles need a wait, a new reader or another source, so they go up.
pub fn persist(
    lease: &Lease,
    mut request: impl FnMut() -> (usize, Result<(), Error>),
) -> Result<(), Error> {
    let mut failures = 0;
    loop {
        let (progress, outcome) = request();
        failures = if progress > 0 { 0 } else { failures + 1 };
        let trouble = outcome.as_ref().err().and_then(Error::trouble);
        if failures == TRIES || !matches!(trouble, Some(Trouble::Cut(_) | Trouble::Damaged(_))) {
            return outcome;
        }
        lease
            .source()
            .session
            .sleep(Duration::from_millis(10) * failures as u32)?;
    }
}

/// The local files that may have a target's blocks.
struct Places {
    staged: Option<File>,
    basis: Option<(File, u64)>,
}

impl Places {
    fn open(copy: &Copy<'_>, target: &Target<'_>) -> Result<Self, Error> {
        let staged = target
            .resumed
            .then(|| copy.staging.file(&target.remote.name, target.remote.mode));
        let basis = copy.older.zip(target.basis);
        let basis = basis.and_then(|(older, name)| older.snapshot.open_file(name).ok());
        Ok(Self {
            staged: staged.transpose()?,
            basis: basis.map(|(file, stat)| (file, stat.size())),
        })
    }

    /// Those with anything in the block's place, and whether each is the staged file.
    fn with(&self, block: Block) -> impl Iterator<Item = (&File, bool)> {
        let staged = self
            .staged
            .iter()
            .filter(move |file| sparse::has_data(file, block.range()));
        let basis = self.basis.iter().filter(move |(file, size)| {
            block.offset() < *size && sparse::has_data(file, block.range())
        });
        staged
            .map(|file| (file, true))
            .chain(basis.map(|(file, _)| (file, false)))
    }
}

/// Where a thread's blocks go.
struct Sink<'a> {
    copy: &'a Copy<'a>,
    targets: &'a HashMap<usize, Target<'a>>,
    writer: Writer<'a>,
}

impl Sink<'_> {
    fn write(&mut self, block: Block, bytes: Option<&[u8]>) -> Result<(), Error> {
        self.writer
            .write(&self.targets[&block.file], block, bytes)?;
        self.copy.attempt.advance(block.length());
        Ok(())
    }
}
