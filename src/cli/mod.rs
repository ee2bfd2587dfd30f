//! Arguments, and printing for people. Results go to stdout; logs and progress go to stderr.

mod arguments;
mod child;
mod create;
mod demo;
mod exit;
mod failure;
mod fetch;
mod inspect;
mod log;
mod output;
mod places;
mod plan_restore;
mod progress;
mod restore;
mod serve;
mod signals;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

#[derive(Parser)]
#[command(name = "snapgate", version, about)]
enum Command {
    /// Serve the snapshots under a directory over HTTP
    Serve(Box<serve::Args>),
    /// Copy the newest snapshots from gateways: parallel, verified, resumable and incremental
    Fetch(Box<fetch::Args>),
    /// Describe a meta file, a snapshot, a store, a tree of stores or a gateway
    Inspect(inspect::Args),
    /// Check that snapshots match their records and, if asked, a gateway's
    Verify(verify::Args),
    /// Make a snapshot from the files of a directory
    Create(create::Args),
    /// Choose and verify the snapshots to restore, and print the ticket for every node
    PlanRestore(plan_restore::Args),
    /// Make one node of a new cluster from a backup and its ticket
    Restore(restore::Args),
    /// Move the bytes of JRaft's own installs. The jar starts this; it is not for people
    Child(child::Args),
}

/// The command line's definition, for generating completions and manual pages.
pub fn command() -> clap::Command {
    // `--help` would show each variable's value, and one may hold a credential by mistake.
    Command::command()
        .mut_subcommands(|subcommand| subcommand.mut_args(|flag| flag.hide_env_values(true)))
}

/// Exits with 0 when done, 1 on failure and 2 on wrong usage.
pub fn run() -> ! {
    exit::exit(run_command())
}

fn run_command() -> ExitCode {
    let as_json = arguments::asks_for_json(&command());
    let matches = arguments::parse(command());
    let matches = matches.unwrap_or_else(|error| failure::exit_with_usage(&error, as_json));
    let parsed = Command::from_arg_matches(&matches);
    let outcome = match parsed.unwrap_or_else(|error| failure::exit_with_usage(&error, as_json)) {
        Command::Serve(args) => serve::run(*args),
        Command::Fetch(args) => fetch::run(*args),
        Command::Inspect(args) => inspect::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Create(args) => create::run(args),
        Command::PlanRestore(args) => plan_restore::run(args),
        Command::Restore(args) => restore::run(args),
        Command::Child(args) => child::run(args),
    };
    outcome.unwrap_or_else(|error| match error.downcast_ref::<failure::Usage>() {
        Some(fault) => {
            let subcommand = matches.subcommand_name().expect("one has just run");
            let error = arguments::wrong_usage(command(), subcommand, fault);
            failure::exit_with_usage(&error, as_json)
        }
        None => failure::report(&error, as_json),
    })
}
