//! `snapgate serve`.

use std::{io::IsTerminal, net::SocketAddr, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Context;
use clap::builder::BoolishValueParser;
use tokio::{task::spawn_blocking, time::timeout};

use super::{
    demo,
    failure::Usage,
    log::{self, Log},
    output,
    signals::{Hangup, Signals},
};
use crate::{
    Gateway, Settings,
    priority::PriorityFlag,
    reader::Descriptors,
    server::{Listener, runtime},
};

/// How long the start waits for stdout, which takes no time unless it is a full pipe.
const PRINT_TIME: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// A store, a tree with stores anywhere in it, or one snapshot directory
    root: Option<PathBuf>,

    /// Serve a made-up three-node cluster's snapshots, and print curl lines to try
    #[arg(long, env = "SNAPGATE_DEMO", value_parser = BoolishValueParser::new())]
    demo: bool,

    /// How to write the log, which goes to stderr
    #[arg(
        long,
        env = "SNAPGATE_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    log_format: log::LogFormat,

    /// The address to listen on. Port 0 picks a free one
    #[arg(
        long,
        env = "SNAPGATE_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:8080"
    )]
    #[arg(value_parser = parse_listen)]
    listen: SocketAddr,

    #[command(flatten)]
    settings: Settings,

    #[command(flatten)]
    priority: PriorityFlag,
}

fn parse_listen(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim().replacen("localhost:", "127.0.0.1:", 1);
    let hint = "write an IP address and a port, such as 127.0.0.1:8080, 0.0.0.0:8080 or [::]:8080";
    text.parse().map_err(|_| hint.into())
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // clap would count `SNAPGATE_DEMO=false` as given.
    if args.demo == args.root.is_some() {
        return Err(Usage("give either a ROOT to serve, or --demo".into()).into());
    }
    args.priority.apply();
    Descriptors::raise_limit();
    let _log = Log::start(args.log_format)?;
    runtime()?.block_on(serve(args))?;
    Ok(ExitCode::SUCCESS)
}

async fn serve(args: Args) -> anyhow::Result<()> {
    let demo = args.demo.then(demo::make).transpose();
    let demo = demo.context("cannot write the demo's snapshots")?;
    let root = args
        .root
        .as_deref()
        .or(demo.as_ref().map(|made| made.path()));
    let root = root.expect("there is a ROOT or a demo");
    let gateway = Gateway::new(root, args.listen, args.settings.clone())?;
    let listener = Listener::bind(args.listen, gateway.service())?;
    // A gateway that was started by hand must not outlive its terminal unnoticed.
    let mut signals = Signals::new(if std::io::stdin().is_terminal() {
        Hangup::Stops
    } else {
        Hangup::IsLogged
    })?;

    let url = &listener.url();
    let tour = demo.as_ref().map(|_| demo::tour(url, &args.settings));
    let greeting = format!("{url}\n{}", tour.unwrap_or_default());
    let printing = spawn_blocking(move || output::print(greeting));
    // After the timeout it is still printed, whenever the pipe has room.
    if let Ok(printed) = timeout(PRINT_TIME, printing).await {
        printed??;
    }
    tracing::info!(?root, url, throttle = %args.settings.throttle, "serving");

    let stop = tokio_util::sync::CancellationToken::new();
    let signalled_twice = async {
        signals.next().await;
        tracing::info!("draining; a second signal stops at once");
        stop.cancel();
        signals.next().await;
    };
    let drained = async {
        stop.cancelled().await;
        gateway.drain().await;
    };
    tokio::select! {
        () = listener.run(drained) => {}
        () = signalled_twice => {}
    }
    Ok(())
}
