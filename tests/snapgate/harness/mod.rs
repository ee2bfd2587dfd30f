//! What the tests share. It uses nothing of the crate, so a bug there cannot cancel itself out.

mod client;
mod data;
mod fetch;
mod gateway;
mod memory;
mod meta;
mod process;
mod proxy;
mod restore;
mod sandbox;
mod store;
mod wait;

pub use client::{Answer, Call};
pub use data::{
    INVENTORY, KIB, MIB, RECORD, assert_same_bytes, assert_same_tree, fixture, forget_identities,
    read_tree, seeded,
};
pub use fetch::{Fetch, Fetched, Installed, STAGING, assert_holds, entries, fetch};
pub use gateway::{Gateway, Reader};
pub use memory::{can_open_thousands, is_admitted, memory_cap};
pub use meta::{Framing, delimited, number};
pub use process::{Finished, Process, bash, run, snapgate};
pub use proxy::{Fault, Proxy, Route};
pub use restore::{ALONE, RESTORED, RESTORED_INDEX, plan, restore, restoring, ticket};
pub use sandbox::{SmallDisk, can_unshare, launched, machine_allows, tampered, unprivileged};
pub use store::{META, Scratch, Snapshot, rotate};
pub use wait::{PATIENCE, wait_for, wait_until};
