//! Where filesystems differ in what a sync, a lock or a hole means.
//!
//! On a remote one the usual calls can succeed without their usual promise, so writers ask first.

use std::{fs::File, io, os::fd::AsFd};

/// The values of `f_type`, from `linux/magic.h`.
const NFS: u32 = 0x6969;
const FUSE: u32 = 0x6573_5546;
const CIFS: u32 = 0xff53_4d42;
const SMB2: u32 = 0xfe53_4d42;
const EXT4: u32 = 0xef53;
const XFS: u32 = 0x5846_5342;
const BTRFS: u32 = 0x9123_683e;
const TMPFS: u32 = 0x0102_1994;

fn kind(file: impl AsFd) -> Option<u32> {
    Some(rustix::fs::fstatfs(file).ok()?.f_type as u32)
}

/// Whether another machine or process stands between the kernel and the disk.
pub fn is_remote(file: impl AsFd) -> bool {
    matches!(kind(file), Some(NFS | FUSE | CIFS | SMB2))
}

/// Whether `SEEK_DATA` also finds data that has yet to reach the disk.
pub fn reports_holes_rightly(file: impl AsFd) -> bool {
    matches!(kind(file), Some(EXT4 | XFS | BTRFS | TMPFS))
}

/// Whether `syncfs` makes every file durable and reports a write that failed. Before Linux 5.8 it
/// reported none, and on a remote filesystem it need not reach the server's disk.
pub fn can_trust_syncfs(file: impl AsFd) -> bool {
    let kernel = rustix::system::uname();
    let release = kernel.release().to_string_lossy();
    let numbers = release.split(|c: char| !c.is_ascii_digit());
    let version = numbers.map_while(|number| number.parse::<u32>().ok());
    version.ge([5, 8]) && !is_remote(file)
}

/// Makes a directory's entries durable. Some SMB shares have no such operation, and say EINVAL:
/// there the server has made each change before it answered.
pub fn sync_directory(directory: &File) -> io::Result<()> {
    match directory.sync_all() {
        Err(cause) if cause.kind() == io::ErrorKind::InvalidInput => Ok(()),
        synced => synced,
    }
}
