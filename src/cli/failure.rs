//! Failures that end a command before it has a result for any store.
//!
//! With `--json` a program reads stdout, so these are printed there too, each with a stable code.

use std::process::ExitCode;

use serde_json::json;

use super::output;
use crate::{
    commands::{
        backup::BackupError, create::CreateError, restore::RestoreError, verify::VerifyError,
    },
    credentials::CredentialError,
    failure::Failure,
    fetch::{TransferError, stores::FetchError},
    store::{StoreError, write::WriteError},
};

/// A fault in the command line that clap cannot see. It is reported as clap's own are.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// Prints `error`, and returns the exit status that goes with it.
pub fn report(error: &anyhow::Error, as_json: bool) -> ExitCode {
    let reason = format!("{error:#}");
    output::complain(&reason);
    if as_json {
        print_json(code(error), &reason);
    }
    ExitCode::FAILURE
}

/// Prints a fault in the command line, and exits with status 2.
pub fn exit_with_usage(error: &clap::Error, as_json: bool) -> ! {
    // The first paragraph is the fault. Tips and the usage line follow it.
    let text = error.to_string();
    let fault = text.split("\n\n").next().unwrap_or_default();
    let lines = fault.trim_start_matches("error: ").lines().map(str::trim);
    if as_json {
        print_json(Failure::Usage, &lines.collect::<Vec<_>>().join(" "));
    }
    error.exit()
}

/// The code of the outermost cause that has one.
pub fn code(error: &anyhow::Error) -> Failure {
    let own_code = |cause: &(dyn std::error::Error + 'static)| {
        None.or(cause.downcast_ref().map(FetchError::code))
            .or(cause.downcast_ref().map(TransferError::code))
            .or(cause.downcast_ref().map(RestoreError::code))
            .or(cause.downcast_ref().map(VerifyError::code))
            .or(cause.downcast_ref().map(BackupError::code))
            .or(cause.downcast_ref().map(CreateError::code))
            .or(cause.downcast_ref().map(WriteError::code))
            .or(cause.downcast_ref().map(StoreError::code))
            .or(cause.is::<CredentialError>().then_some(Failure::Credential))
    };
    error.chain().find_map(own_code).unwrap_or(Failure::Io)
}

fn print_json(code: Failure, reason: &str) {
    let failure = json!({ "error": { "code": code, "reason": reason } });
    // stderr has the reason too, and the exit status already says that the command failed.
    let _ = output::print(format_args!("{failure}\n"));
}
