//! `snapgate fetch`.

use std::{collections::HashSet, path::PathBuf, process::ExitCode, time::Duration};

use bytesize::ByteSize;
use parking_lot::Mutex;
use url::Url;

use super::{failure::Usage, output, places, progress::Bar, signals::interruptible};
use crate::{
    fetch::{
        Options, Transport,
        copy::Workers,
        source::gateway::{Client, Credentials, GatewaySource},
        stores::{Fetch, Outcome, Status, write_metrics},
    },
    priority::PriorityFlag,
    store::write::Dest,
    text::{parse_base_url, parse_period, redact},
    throttle::Throttle,
};

#[derive(clap::Args)]
#[command(override_usage = "snapgate fetch [OPTIONS] URL... DEST")]
pub struct Args {
    /// Gateways to copy from, such as http://host:8080 or host:8080, and then the store to fill or,
    /// if the source has a tree of stores, the top of the tree
    // One list, since clap would allow no flag between two.
    #[arg(value_name = "URL|DEST", required = true)]
    places: Vec<PathBuf>,

    #[command(flatten)]
    options: Options,

    /// Look for a new snapshot this often, until stopped
    #[arg(long, env = "SNAPGATE_FOLLOW", value_name = "TIME", value_parser = parse_period)]
    #[arg(requires = "keep", conflicts_with_all = ["if_empty", "index"])]
    follow: Option<Duration>,

    /// After each round, replace this file with how the backup stands, as Prometheus text
    #[arg(long, env = "SNAPGATE_METRICS_FILE", value_name = "FILE")]
    #[arg(conflicts_with_all = ["if_empty", "node"])]
    metrics_file: Option<PathBuf>,

    #[command(flatten)]
    transport: Transport,

    #[command(flatten)]
    priority: PriorityFlag,

    /// Print the result as JSON; with --follow, one line for each round
    #[arg(long, env = "SNAPGATE_JSON", value_parser = clap::builder::BoolishValueParser::new())]
    json: bool,
}

impl Args {
    fn urls_and_dest(&self) -> Result<(Vec<Url>, PathBuf), String> {
        let places = self
            .places
            .split_last()
            .filter(|(_, urls)| !urls.is_empty());
        let (dest, urls) =
            places.ok_or("give at least one URL, and then DEST, the directory to copy into")?;
        places::check_destination(dest)?;
        let parse = |url: &PathBuf| {
            let url = url.to_string_lossy();
            parse_base_url(&url).map_err(|why| format!("invalid URL {:?}: {why}", redact(&url)))
        };
        Ok((
            urls.iter().map(parse).collect::<Result<_, _>>()?,
            dest.clone(),
        ))
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (urls, path) = args.urls_and_dest().map_err(Usage)?;
    let transport = args.transport;
    args.priority.apply();
    // In this order: root reads the credentials, and gives up root before any thread starts.
    let credentials = Credentials::load(transport.credentials)?;
    let dest = Dest::claim(&path)?;
    let bar = Bar::new();
    let context = interruptible(transport.timeout, &bar)?;

    let client = Client::new(
        &context,
        credentials,
        Throttle::new(transport.throttle).share(),
    );
    let sources = || {
        urls.iter()
            .flat_map(|url| GatewaySource::all_behind(&client, url))
            .collect()
    };
    let fetch = Fetch::new(
        dest,
        args.options,
        Workers::new(&context, transport.connections),
    );
    let following = args.follow.is_some();
    let dropped = Mutex::new(HashSet::new());
    let finished = |outcome: &Outcome| {
        let is_routine = match outcome.status {
            Status::UpToDate => following,
            Status::Dropped => !dropped.lock().insert(outcome.store.clone()),
            _ => false,
        };
        bar.above(|| print_line(outcome, args.json || is_routine));
    };
    loop {
        let mut report = bar.during(&fetch.progress, || fetch.round(&sources, finished));
        let metrics = args.metrics_file.as_ref();
        if let Some(Err(error)) = metrics.map(|file| write_metrics(file, &path, &report)) {
            output::complain(&error);
            report.fail(&error.into());
        }
        if args.json {
            output::print(serde_json::to_string(&report)? + "\n")?;
        } else if report.stores.len() > 1 && !following {
            output::print(totals(&report.stores))?;
        }
        let status = output::status(report.succeeded());
        match args.follow {
            None => return Ok(status),
            Some(_) if context.check_not_interrupted().is_err() => return Ok(status),
            Some(pause) if context.sleep(pause).is_err() => return Ok(ExitCode::SUCCESS),
            Some(_) => {}
        }
    }
}

fn print_line(outcome: &Outcome, only_failures: bool) {
    if outcome.status == Status::Failed {
        output::complain(line(outcome));
    } else if !only_failures {
        // The copy is done, whether or not anyone can be told.
        let _ = output::print(output::inert(line(outcome)) + "\n");
    }
}

fn totals(stores: &[Outcome]) -> String {
    let count = |status| stores.iter().filter(|it| it.status == status).count();
    let (installed, failed) = (
        count(Status::Installed) + count(Status::Repaired),
        count(Status::Failed),
    );
    let (kept, moved) = (stores.len() - installed - failed, moved(stores));
    format!("{installed} stores installed, {kept} left as they were, {failed} failed: {moved}\n")
}

fn line(outcome: &Outcome) -> String {
    let reason = outcome.reason.as_deref().unwrap_or_default();
    let held = outcome.snapshot.as_ref().map_or(String::new(), |held| {
        let (index, term) = (held.last_included_index, held.last_included_term);
        format!("{} (index {index}, term {term})", held.path.display())
    });
    let moved = moved(std::slice::from_ref(outcome));
    let copied = format!("{held} in {:.2} s: {moved}", outcome.seconds);
    let text = match outcome.status {
        Status::Installed => format!("installed {copied}"),
        Status::Repaired => format!("repaired {copied}"),
        Status::UpToDate => format!("up to date: {held}"),
        Status::Ahead => format!("ahead of the source, and kept: {held}"),
        Status::Skipped => format!("skipped: {reason}"),
        Status::Dropped => format!("dropped: {reason}"),
        Status::Failed => format!("failed: {reason}"),
    };
    outcome.store.about(text)
}

fn moved(outcomes: &[Outcome]) -> String {
    let sum = |bytes: fn(&Outcome) -> u64| ByteSize(outcomes.iter().map(bytes).sum());
    let (downloaded, reused) = (sum(|it| it.bytes_downloaded), sum(|it| it.bytes_reused));
    format!(
        "{downloaded} downloaded ({} on the wire), {reused} reused",
        sum(|it| it.bytes_on_wire)
    )
}
