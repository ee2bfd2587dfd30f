//! Telling whether a file is still the one we saw.
//!
//! Hashing it again would cost a read of the whole file, so this goes by what `stat` shows.

use std::{
    ffi::CStr,
    os::fd::AsFd,
    time::{Duration, SystemTime},
};

use rustix::{
    fs::{AtFlags, FileType, StatxFlags, makedev, statat, statx},
    io::{self, Errno},
    path::Arg,
};

/// Within one tick of the kernel's clock, a file can change and keep its times.
const TICK: Duration = Duration::from_millis(20);

/// What stays the same when an unchanged file is linked or unlinked. The birth time is here
/// because ext4 reuses inode numbers at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity {
    pub device: u64,
    pub inode: u64,
    pub born: SystemTime,
    pub modified: SystemTime,
    pub size: u64,
}

/// Equal versions mean equal bytes, as far as `stat` can tell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Version {
    identity: Identity,
    /// The ctime, which alone shows a rewrite that puts the mtime back, as `cp -p` does. A file
    /// with several links has none here: each snapshot that links it moves its ctime.
    pub changed: Option<SystemTime>,
}

#[derive(Debug, Clone, Copy)]
pub struct Stat {
    pub identity: Identity,
    /// The ctime.
    changed: SystemTime,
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
        Self::with(file, c"", AtFlags::EMPTY_PATH)
    }

    pub fn at(directory: impl AsFd, name: impl Arg) -> io::Result<Self> {
        name.into_with_c_str(|name| Self::with(directory, name, AtFlags::SYMLINK_NOFOLLOW))
    }

    fn with(directory: impl AsFd, name: &CStr, flags: AtFlags) -> io::Result<Self> {
        match Self::by_statx(&directory, name, flags) {
            Err(Errno::NOSYS) => Self::by_fstatat(&directory, name, flags),
            stat => stat,
        }
    }

    /// For kernels before 4.11, which tell no birth time.
    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields' types differ between architectures"
    )]
    fn by_fstatat(directory: impl AsFd, name: &CStr, flags: AtFlags) -> io::Result<Self> {
        let stat = statat(directory, name, flags)?;
        Ok(Self {
            identity: Identity {
                device: stat.st_dev as u64,
                inode: stat.st_ino as u64,
                born: SystemTime::UNIX_EPOCH,
                modified: time(stat.st_mtime as i64, stat.st_mtime_nsec as u32),
                size: stat.st_size as u64,
            },
            changed: time(stat.st_ctime as i64, stat.st_ctime_nsec as u32),
            allocated: stat.st_blocks as u64 * 512,
            links: stat.st_nlink as u32,
            owner: stat.st_uid,
            group: stat.st_gid,
            mode: stat.st_mode & 0o777,
            kind: FileType::from_raw_mode(stat.st_mode),
        })
    }

    fn by_statx(directory: impl AsFd, name: &CStr, mut flags: AtFlags) -> io::Result<Self> {
        if flags.contains(AtFlags::EMPTY_PATH) {
            // An open file is looked at for every piece sent, too often to ask a network
            // filesystem's server.
            flags |= AtFlags::STATX_DONT_SYNC;
        }
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
        let stat = statx(directory, name, flags, wanted)?;
        Ok(Self {
            identity: Identity {
                device: makedev(stat.stx_dev_major, stat.stx_dev_minor),
                inode: stat.stx_ino,
                born: time(stat.stx_btime.tv_sec, stat.stx_btime.tv_nsec),
                modified: time(stat.stx_mtime.tv_sec, stat.stx_mtime.tv_nsec),
                size: stat.stx_size,
            },
            changed: time(stat.stx_ctime.tv_sec, stat.stx_ctime.tv_nsec),
            allocated: stat.stx_blocks * 512,
            links: stat.stx_nlink,
            owner: stat.stx_uid,
            group: stat.stx_gid,
            mode: u32::from(stat.stx_mode) & 0o777,
            kind: FileType::from_raw_mode(stat.stx_mode.into()),
        })
    }

    pub fn version(&self) -> Version {
        Version {
            identity: self.identity,
            changed: (self.links == 1).then_some(self.changed),
        }
    }

    /// Whether the file has the bytes that it had `earlier`. A ctime that moved with the number
    /// of links says nothing about them.
    pub fn is_unchanged_since(&self, earlier: &Self) -> bool {
        let had_one_link = self.links == 1 && earlier.links == 1;
        self.identity == earlier.identity && (!had_one_link || self.changed == earlier.changed)
    }

    pub fn size(&self) -> u64 {
        self.identity.size
    }

    /// The disk space that a copy needs. A compressing filesystem makes it too low, never too high.
    pub fn space(&self) -> u64 {
        self.allocated.min(self.size())
    }

    pub fn is_sparse(&self) -> bool {
        self.allocated < self.size()
    }

    /// Whether the modification time is within `span` of now, on either side: clocks differ.
    pub fn modified_within(&self, span: Duration) -> bool {
        is_within(self.identity.modified, span)
    }

    /// Whether it could change just now and keep its [`Version`].
    pub fn is_too_fresh(&self) -> bool {
        self.modified_within(TICK) || (self.links == 1 && is_within(self.changed, TICK))
    }

    /// By its ctime, which no program can set back.
    pub fn is_untouched_for(&self, span: Duration) -> bool {
        self.changed.elapsed().is_ok_and(|age| age >= span)
    }
}

fn time(seconds: i64, nanoseconds: u32) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds)
}

fn is_within(time: SystemTime, span: Duration) -> bool {
    time.elapsed().unwrap_or_else(|ahead| ahead.duration()) < span
}
