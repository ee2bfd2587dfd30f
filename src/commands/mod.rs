//! What the subcommands other than `serve` and `fetch` do, apart from their arguments and printing.

pub mod backup;
pub mod create;
pub mod inspect;
pub mod remote;
pub mod restore;
pub mod verify;
