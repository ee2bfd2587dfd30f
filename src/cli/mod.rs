//! Arguments, and printing for people. Results go to stdout; logs and progress go to stderr.

mod demo;
mod inspect;
mod output;
mod serve;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "snapgate", version, about)]
enum Command {
    /// Serve the snapshots under a directory over HTTP
    Serve(Box<serve::Args>),
    /// Describe a meta file, a snapshot, a store or a tree of stores
    Inspect(inspect::Args),
}

/// Exits with 0 when done, 1 on failure and 2 on wrong usage.
pub fn run() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(args) => serve::run(*args),
        Command::Inspect(args) => inspect::run(args),
    };
    outcome.unwrap_or_else(|error| {
        output::complain(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
