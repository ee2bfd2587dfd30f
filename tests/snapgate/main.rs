//! Black-box tests of the built binary, over real sockets and real files.
//!
//! They share one test binary because each further one costs a link.

mod harness;

mod backup;
mod child;
mod commands;
mod faults;
mod fetch;
mod layers;
mod serve;
