//! `inspect`, `verify` and `create`, and what all the subcommands have in common.

mod application_checksums;
mod arguments;
mod create;
mod filesystems;
mod hangup;
mod inspect;
mod old_kernel;
mod rheakv;
mod root;
mod verify;
