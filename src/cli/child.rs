//! `snapgate child`.

use std::process::ExitCode;

use clap::value_parser;

use super::log::{Log, LogFormat};
use crate::{child, priority::PriorityFlag, reader::Descriptors, server, throttle::Rate};

#[derive(clap::Args)]
pub struct Args {
    /// The version of the protocol that the jar speaks
    #[arg(long, value_name = "N", value_parser = parse_protocol)]
    protocol: u32,

    /// The jar's snapgate.port (by default, the Raft port plus 10000)
    #[arg(long, value_name = "PORT", value_parser = value_parser!(u16))]
    port: Option<u16>,

    /// The jar's snapgate.throttle: bytes a second over all copies, in both directions
    #[arg(long, value_name = "RATE", default_value = "off")]
    throttle: Rate,

    #[command(flatten)]
    priority: PriorityFlag,
}

fn parse_protocol(text: &str) -> Result<u32, String> {
    let (ours, release) = (child::VERSION, env!("CARGO_PKG_VERSION"));
    let spoken = text.parse().ok().filter(|theirs| *theirs == ours);
    spoken.ok_or(format!(
        "snapgate {release} speaks version {ours}; use the jar of the same release"
    ))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.priority.apply();
    Descriptors::raise_limit();
    let _log = Log::start(LogFormat::Text)?;
    let runtime = server::runtime()?;
    // On a thread of the runtime's, since with one core it runs only while this one drives it.
    let ran =
        runtime.block_on(runtime.spawn_blocking(move || child::run(args.port, args.throttle)));
    // Copies and downloads end with the process. What has arrived stays in staging.
    ran?.map(|()| ExitCode::SUCCESS)
}
