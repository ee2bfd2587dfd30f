//! Receiving blocks. Nothing is handed on until it matches its hash.

use std::{sync::atomic::Ordering::Relaxed, time::Instant};

use super::{Error, connection::Answer, error::Trouble, lease::Lease, progress::Tally};
use crate::{
    api::{Encoding, FrameHeader},
    digest::{Block, HOLE, Hash},
};

/// One thread's buffers.
pub struct Downloader<'a> {
    tally: &'a Tally,
    plain: Vec<u8>,
    packed: Vec<u8>,
    zstd: Option<zstd::bulk::Decompressor<'static>>,
}

impl<'a> Downloader<'a> {
    pub fn new(tally: &'a Tally) -> Self {
        Self {
            tally,
            plain: Vec::new(),
            packed: Vec::new(),
            zstd: None,
        }
    }

    /// Gives `accept` each of `blocks` in order, by its number, with its bytes or with none if it
    /// is a hole. A block must match its `expected` hash too, where there are any.
    pub fn download(
        &mut self,
        lease: &Lease,
        blocks: &[Block],
        expected: &[Hash],
        mut accept: impl FnMut(usize, Option<&[u8]>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let session = &lease.source().session;
        let mut done = 0;
        while done < blocks.len() {
            let (level, most) = session.compression.level();
            let mut asked = 0;
            let fits = |block: &&Block| {
                asked += block.length();
                asked <= most
            };
            let count = blocks[done..].iter().take_while(fits).count();
            let (mut answer, count) = lease.ask("blocks", &blocks[done..][..count], level)?;
            let (started, mut moved) = (Instant::now(), 0);
            for (number, &block) in blocks.iter().enumerate().skip(done).take(count) {
                let before = answer.received;
                let received = self.receive(&mut answer, block, expected.get(number));
                self.tally
                    .on_wire
                    .fetch_add(answer.received - before, Relaxed);
                let name = &lease.files[block.file].name;
                let damaged = || lease.source().failed(Trouble::Damaged(format!("{name:?}")));
                let header = received?.ok_or_else(damaged)?;
                let bytes = &self.plain[..block.length() as usize];
                let bytes = (header.encoding != Encoding::Hole).then_some(bytes);
                accept(number, bytes)?;
                let length = bytes.map_or(0, |bytes| bytes.len() as u64);
                self.tally.downloaded.fetch_add(length, Relaxed);
                moved += length;
                answer.pace(header.payload as u64)?;
            }
            session
                .compression
                .record(level, moved, started.elapsed(), session.working());
            answer.finish();
            done += count;
        }
        Ok(())
    }

    /// Reads one frame into `plain`. Returns `None` if it is damaged.
    fn receive(
        &mut self,
        answer: &mut Answer<'_>,
        block: Block,
        expected: Option<&Hash>,
    ) -> Result<Option<FrameHeader>, Error> {
        let Some(header) = FrameHeader::decode(answer.read_array()?, block) else {
            return Ok(None);
        };
        let plain = block.room_in(&mut self.plain);
        let unpacked = match header.encoding {
            Encoding::Raw => answer.read_exact(plain).map(|()| true)?,
            Encoding::Zstd => {
                let packed = &mut block.room_in(&mut self.packed)[..header.payload];
                answer.read_exact(packed)?;
                let unpacked = self
                    .zstd
                    .get_or_insert_default()
                    .decompress_to_buffer(packed, plain);
                unpacked.is_ok_and(|length| length as u64 == block.length())
            }
            Encoding::Hole => {
                let is_zeros =
                    |expected: &Hash| *expected == HOLE || *expected == block.hash(block.zeros());
                let sound = answer.read_array()? == HOLE && expected.is_none_or(is_zeros);
                return Ok(sound.then_some(header));
            }
        };
        let sent: Hash = answer.read_array()?;
        let sound = unpacked && block.hash(plain) == sent && expected.is_none_or(|it| *it == sent);
        Ok(sound.then_some(header))
    }
}
