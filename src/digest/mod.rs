//! BLAKE3 hashes of blocks.
//!
//! A block's hash is its subtree's value in the file's BLAKE3 tree, so blocks verify alone and in
//! any order, and a file's spans compose to the hash that `b3sum` prints.

mod block;
mod cache;
mod file;
mod identity;
mod local;
mod sum;

pub use block::{Block, BlockHasher, BlockSize, HOLE, Hash};
pub use cache::{HashCache, Insertion};
pub use file::{FileHash, FileHasher, HashKind};
pub use identity::IdentityHash;
pub use local::LocalReader;
pub use sum::{SUM_WINDOW, Sum, SumTable, sum, sum_at};
