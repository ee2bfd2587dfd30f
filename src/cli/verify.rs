//! `snapgate verify`.

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode, time::Duration};

use serde_json::json;

use super::{output, progress::Bar};
use crate::{
    commands::{
        backup::Backup,
        remote::Remote,
        verify::{Finding, Request, check_age, verify},
    },
    fetch::{CredentialFiles, Progress},
    format::StoreName,
    store::write::stray_entry,
    text::{parse_base_url, parse_period},
};

#[derive(clap::Args)]
pub struct Args {
    /// A snapshot, a store or a tree of stores
    path: PathBuf,

    /// Also compare each store's newest snapshot, byte for byte, with this gateway's
    #[arg(long, value_name = "URL", value_parser = parse_base_url)]
    against: Option<url::Url>,

    /// The gateway's name for the store, when PATH is one store or one snapshot
    #[arg(long, value_name = "NAME", requires = "against")]
    store: Option<StoreName>,

    /// Leave out this store and those beneath it, on both sides. May be repeated
    #[arg(long, value_name = "STORE")]
    exclude: Vec<StoreName>,

    /// Also fail unless a fetch has had a whole success within this time, such as 26h
    #[arg(long, value_name = "TIME", value_parser = parse_period)]
    max_age: Option<Duration>,

    #[command(flatten)]
    credentials: CredentialFiles,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let against = args
        .against
        .map(|url| Remote::connect(url, args.credentials));
    let against = against.transpose()?;
    let (backup, progress) = (Backup::open(&args.path)?, Progress::default());
    let request = Request {
        backup: &backup,
        against: against.as_ref(),
        store: args.store.as_ref(),
        exclude: &args.exclude,
        progress: &progress,
    };
    let findings = Bar::new().during(&progress, || verify(request))?;

    for finding in &findings {
        print(finding, args.json)?;
    }
    let stores: BTreeSet<_> = findings.iter().map(|it| &it.store).collect();
    for stray in stores
        .iter()
        .filter_map(|it| stray_entry(&it.under(&args.path)))
    {
        let stray = stray.display();
        output::complain(format_args!(
            "no node could start on this store, because of {stray}"
        ));
    }
    let stores_checked = stores.iter().all(|it| backup.expected.covers(it));
    let last_success = backup.expected.last_success(stores.into_iter());
    let stale = args
        .max_age
        .and_then(|it| check_age(last_success, it).err());
    stale.iter().for_each(output::complain);
    if args.json {
        let mut json = json!({
            "checked": findings.iter().all(|it| it.checked),
            "stores_checked": stores_checked,
            "last_success": last_success,
            "snapshots": findings,
        });
        if let Some(stale) = &stale {
            json["error"] = json!({ "code": stale.code(), "reason": stale.to_string() });
        }
        output::print_json(&json)?;
    } else if let Some(time) = last_success {
        output::print(format_args!("last whole success: {time}\n"))?;
    } else if !stores_checked && findings.iter().any(|it| !it.store.is_root()) {
        output::print("there is no list of stores, so one that is missing would not be noticed\n")?;
    }
    let is_sound = findings.iter().all(|finding| finding.ok);
    Ok(output::status(is_sound && stale.is_none()))
}

fn print(finding: &Finding, json: bool) -> anyhow::Result<()> {
    if let Some(error) = &finding.error {
        output::complain(error);
    } else if let Some(directory) = finding.directory.as_ref().filter(|_| !json) {
        let mut line = format!("{}: complete", finding.store.join(directory));
        if finding.checked {
            line += ", matches its record";
        }
        line += match (finding.compared, finding.fresh) {
            (false, _) if finding.checked => "",
            (false, _) => "; it has no record, so its contents were not checked",
            (true, true) => ", and identical to the gateway's",
            (true, false) => {
                ", and identical to the gateway's by the hashes that it remembers; it is too old \
                 to read its files afresh"
            }
        };
        if finding.spared {
            line += "; spared by --keep";
        }
        if finding.dropped {
            line += "; the source has dropped this store";
        }
        output::print(output::inert(line) + "\n")?;
    }
    Ok(())
}
