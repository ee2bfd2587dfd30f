//! `snapgate inspect`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use bytesize::ByteSize;

use super::output::{self, table};
use crate::{
    api::{Description, Entry, Listing},
    commands::{
        inspect::{self, Inspected},
        remote::Remote,
    },
    failure::Failure,
    fetch::CredentialFiles,
    text::{parse_base_url, redact},
};

#[derive(clap::Args)]
pub struct Args {
    /// A meta file, a snapshot, a store, a tree of stores, or a gateway's URL
    #[arg(value_name = "PATH|URL")]
    path: PathBuf,

    #[command(flatten)]
    credentials: CredentialFiles,

    /// Print JSON
    #[arg(long, conflicts_with = "text")]
    json: bool,

    /// Print each meta in protobuf's text form, as JRaft does
    #[arg(long)]
    text: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let is_url = |text: &&str| !args.path.exists() && text.contains(':');
    let found = match args.path.to_str().filter(is_url) {
        Some(url) => gateway(url, args.credentials),
        None if args.path.is_file() => inspect::meta_file(&args.path),
        None => inspect::directory(&args.path),
    };
    let mut shown = args.path.display().to_string();
    if !args.path.exists() {
        shown = redact(&shown);
    }
    let Inspected {
        entries: snapshots,
        metas,
        without_snapshot,
    } = found.with_context(|| format!("cannot inspect {shown}"))?;
    let mut whole = Vec::new();
    for entry in &snapshots {
        match entry {
            Entry::Whole(snapshot) => whole.push(snapshot),
            Entry::Broken { error, .. } => output::complain(error),
        }
    }
    for store in &without_snapshot {
        output::complain(format_args!("the store {store:?} has no snapshot yet"));
    }
    let status = output::status(whole.len() == snapshots.len());
    if args.json {
        let listing = Listing {
            snapshots,
            without_snapshot,
        };
        output::print_json(&with_codes(&listing, args.path.exists())?)?;
    } else if snapshots.is_empty() {
        output::complain(format_args!("no snapshots in {}", args.path.display()));
    } else if args.text {
        for (snapshot, meta) in whole.iter().zip(&metas) {
            if snapshots.len() > 1 {
                let path = snapshot.store.join(&snapshot.directory);
                output::print(format_args!("# {}\n", output::inert(path)))?;
            }
            output::print(meta.to_text())?;
        }
    } else if !whole.is_empty() {
        output::print(tables(&whole))?;
    }
    Ok(status)
}

/// A gateway's listing, with a failure's code on each broken entry.
fn with_codes(listing: &Listing, is_local: bool) -> serde_json::Result<serde_json::Value> {
    let mut json = serde_json::to_value(listing)?;
    for (at, entry) in listing.snapshots.iter().enumerate() {
        let code = match entry {
            Entry::Whole(_) => continue,
            Entry::Broken { .. } if !is_local => Failure::BrokenSource,
            Entry::Broken {
                directory: None, ..
            } => Failure::Io,
            Entry::Broken { .. } => Failure::Damaged,
        };
        json["snapshots"][at]["code"] = serde_json::to_value(code)?;
    }
    Ok(json)
}

fn gateway(url: &str, credentials: CredentialFiles) -> anyhow::Result<Inspected> {
    let url = parse_base_url(url).map_err(anyhow::Error::msg)?;
    Ok(inspect::gateway(&Remote::connect(url, credentials)?)?)
}

/// A row for each snapshot and, if there is only one, a row for each of its files.
fn tables(snapshots: &[&Description]) -> String {
    let size = |size: Option<u64>| size.map_or("-".into(), |size| ByteSize(size).to_string());
    let header = [
        "STORE",
        "DIRECTORY",
        "FORMAT",
        "INDEX",
        "TERM",
        "FILES",
        "SIZE",
        "TAKEN",
        "PEERS",
    ];
    let rows = snapshots.iter().map(|snapshot| {
        [
            snapshot.store.to_string(),
            snapshot.directory.to_string(),
            snapshot.format.to_string(),
            snapshot.last_included_index.to_string(),
            snapshot.last_included_term.to_string(),
            snapshot.files.as_ref().map_or(0, Vec::len).to_string(),
            size(snapshot.size),
            snapshot.taken_at.map_or("-".into(), |it| it.to_string()),
            members(snapshot),
        ]
    });
    let mut text = table(header, rows);
    if let [
        Description {
            files: Some(files), ..
        },
    ] = snapshots
        && !files.is_empty()
    {
        let rows = files.iter().map(|file| {
            let or_dash = |text: &Option<String>| text.clone().unwrap_or_else(|| "-".into());
            [
                file.name.to_string(),
                size(file.size),
                or_dash(&file.mode.map(String::from)),
                or_dash(&file.checksum),
            ]
        });
        text += &format!("\n{}", table(["FILE", "SIZE", "MODE", "CHECKSUM"], rows));
    }
    text
}

fn members(snapshot: &Description) -> String {
    let others = [
        ("old", &snapshot.old_peers),
        ("learners", &snapshot.learners),
        ("old learners", &snapshot.old_learners),
    ];
    let others = others
        .into_iter()
        .filter(|(_, members)| !members.is_empty());
    others.fold(snapshot.peers.join(","), |text, (role, members)| {
        format!("{text} ({role}: {})", members.join(","))
    })
}
