//! Telling whether a file is still the one we saw.

use std::{
    os::fd::AsFd,
    time::{Duration, SystemTime},
};

use rustix::{
    fs::{AtFlags, FileType, StatxFlags, StatxTimestamp, makedev, statx},
    io,
    path::Arg,
};

/// Equal identities mean equal bytes. The birth time is here because ext4 reuses inode numbers at
/// once, and ctime is not because unlinking changes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity {
    pub device: u64,
    pub inode: u64,
    pub born: SystemTime,
    pub modified: SystemTime,
    pub size: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Stat {
    pub identity: Identity,
    /// Bytes of disk that the file takes.
    pub allocated: u64,
    pub links: u32,
    pub owner: u32,
    pub group: u32,
    /// The permission bits alone.
    pub mode: u32,
    pub kind: FileType,
}

impl Stat {
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        // Without DONT_SYNC a network filesystem would ask its server.
        Self::with(file, c"", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC)
    }

    pub fn at(directory: impl AsFd, name: impl Arg) -> io::Result<Self> {
        Self::with(directory, name, AtFlags::SYMLINK_NOFOLLOW)
    }

    fn with(directory: impl AsFd, name: impl Arg, flags: AtFlags) -> io::Result<Self> {
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
        let stat = statx(directory, name, flags, wanted)?;
        let time = |at: StatxTimestamp| {
            SystemTime::UNIX_EPOCH + Duration::new(at.tv_sec.max(0) as u64, at.tv_nsec)
        };
        Ok(Self {
            identity: Identity {
                device: makedev(stat.stx_dev_major, stat.stx_dev_minor),
                inode: stat.stx_ino,
                born: time(stat.stx_btime),
                modified: time(stat.stx_mtime),
                size: stat.stx_size,
            },
            allocated: stat.stx_blocks * 512,
            links: stat.stx_nlink,
            owner: stat.stx_uid,
            group: stat.stx_gid,
            mode: u32::from(stat.stx_mode) & 0o777,
            kind: FileType::from_raw_mode(stat.stx_mode.into()),
        })
    }

    pub fn size(&self) -> u64 {
        self.identity.size
    }

    pub fn is_sparse(&self) -> bool {
        self.allocated < self.size()
    }

    /// Whether the modification time is within `span` of now, on either side: clocks differ.
    pub fn modified_within(&self, span: Duration) -> bool {
        let distance = self.identity.modified.elapsed();
        distance.unwrap_or_else(|ahead| ahead.duration()) < span
    }
}
