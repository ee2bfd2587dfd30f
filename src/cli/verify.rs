//! `snapgate verify`.

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, bail, ensure};
use serde::Serialize;

use super::output;
use crate::{
    api::{Entry, Open, parse_base_url},
    fetch::{self, Credentials, Session, Source},
    snapshot::{self, DirName, Root, StoreName, Summary},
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

    #[command(flatten)]
    credentials: Credentials,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Verdict {
    store: StoreName,
    directory: Option<DirName>,
    ok: bool,
    /// Whether it was compared with the gateway's.
    compared: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let root =
        Root::new(&args.path).with_context(|| format!("cannot verify {}", args.path.display()))?;
    let gateway = args.against.map(|url| {
        let source = Source::new(
            &Arc::new(Session::new(args.credentials.into(), |_| ())?),
            url,
        );
        anyhow::Ok(Gateway {
            entries: source.list(args.store.as_ref())?,
            source,
        })
    });
    let gateway = gateway.transpose()?;

    let mut verdicts = Vec::new();
    let mut found = root.survey(None)?.peekable();
    while let Some((store, summary)) = found.next() {
        ensure!(
            store.is_root() || args.store.is_none(),
            "--store needs PATH to be one store or one snapshot, not a tree"
        );
        let is_newest = found.peek().is_none_or(|(next, _)| *next != store);
        let gateway = gateway.as_ref().filter(|_| is_newest && summary.is_ok());
        let directory = match &summary {
            Ok(Summary { directory, .. }) | Err(snapshot::Error::Broken { directory, .. }) => {
                Some(directory.clone())
            }
            Err(_) => None,
        };
        let checked = summary
            .map_err(Into::into)
            .and_then(|summary| check(&root, &summary, gateway));
        let error = checked.err().map(|error| format!("{error:#}"));
        verdicts.push(Verdict {
            store,
            directory,
            ok: error.is_none(),
            compared: gateway.is_some(),
            error,
        });
    }
    ensure!(
        !verdicts.is_empty(),
        "there is no snapshot in {}",
        args.path.display()
    );

    if let Some(gateway) = gateway.filter(|_| verdicts.iter().any(|it| !it.store.is_root())) {
        let mut absent: BTreeSet<_> = gateway.entries.iter().map(Entry::store).collect();
        absent.retain(|store| !store.is_root() && verdicts.iter().all(|it| it.store != **store));
        verdicts.extend(absent.into_iter().map(|store| Verdict {
            error: Some(format!(
                "{store}: the gateway has this store, and it is missing here"
            )),
            store: store.clone(),
            directory: None,
            ok: false,
            compared: true,
        }));
    }

    for verdict in &verdicts {
        match (&verdict.error, &verdict.directory) {
            (Some(error), _) => output::complain(error),
            (None, Some(directory)) if !args.json => {
                let also = if verdict.compared {
                    ", and identical to the gateway's"
                } else {
                    ""
                };
                let path = output::inert(verdict.store.path_of(directory));
                output::print(format_args!("{path}: complete{also}\n"))?;
            }
            _ => {}
        }
    }
    if args.json {
        output::print_json(&serde_json::json!({ "snapshots": verdicts }))?;
    }
    Ok(output::status(verdicts.iter().all(|verdict| verdict.ok)))
}

fn check(root: &Root, summary: &Summary, gateway: Option<&Gateway>) -> anyhow::Result<()> {
    let snapshot = root.store(&summary.store)?.open(&summary.directory)?;
    snapshot.check_files()?;
    let Some(gateway) = gateway else {
        return Ok(());
    };
    let compare = || {
        let which = Open {
            store: Some(gateway.name_for(&summary.store)?),
            index: Some(summary.directory.index()),
        };
        match &fetch::differences(&gateway.source, &which, &snapshot)?[..] {
            [] => Ok(()),
            names if names.len() <= 10 => bail!("it differs from the gateway's in {names:?}"),
            names => bail!(
                "it differs from the gateway's in {} files, first {:?}",
                names.len(),
                &names[..10]
            ),
        }
    };
    compare().with_context(|| summary.store.path_of(&summary.directory))
}

struct Gateway {
    source: Arc<Source>,
    entries: Vec<Entry>,
}

impl Gateway {
    /// The store of the same name, or else the only one.
    fn name_for(&self, store: &StoreName) -> anyhow::Result<StoreName> {
        let mut names: Vec<_> = self.entries.iter().map(Entry::store).collect();
        names.dedup();
        match names[..] {
            _ if names.contains(&store) => Ok(store.clone()),
            [only] => Ok(only.clone()),
            [] => bail!("{} has no snapshot to compare with", self.source),
            _ => bail!(
                "{} has no store {store:?}; name one with --store",
                self.source
            ),
        }
    }
}
