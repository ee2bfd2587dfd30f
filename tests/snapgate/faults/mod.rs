//! Faults at seeded, random moments. Each ends in the exact bytes or a clear error.
//!
//! `FAULT_SEED` picks other faults, and `FAULT_SECONDS` makes each test go on for that long.

mod changes;
mod churn;
mod connections;
mod crowd;
mod descriptors;
mod disks;
mod kills;
mod node;
mod permissions;
mod power_cuts;
mod rotation;
mod transfer;
mod trial;
