//! Black-box tests of the built binary, over real sockets and real files.
//!
//! They share one test binary because each further one costs a link.

mod harness;

mod access;
mod bad_input;
mod changed_files;
mod conditionals;
mod curl;
mod inspect;
mod leases;
mod opening;
mod pins;
mod reading;
mod startup;
mod stores;
mod throttle;
