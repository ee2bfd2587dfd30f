//! `snapgate restore`.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use serde_json::json;

use super::{
    failure::Usage,
    output,
    places::{self, Peers},
    progress::Bar,
    signals::interruptible,
};
use crate::{
    commands::{
        backup::Backup,
        restore::{Agreement, Placement, Restore, ThisNode},
    },
    fetch::{Progress, copy::Workers},
    format::{Peer, ticket::Ticket},
    store::write::Dest,
};

/// As many as a fetch has, so that some hash while others wait for the disk.
const THREADS: u16 = 4;

#[derive(clap::Args)]
#[command(
    after_help = "Stop every old member first, and move its data away.\n\nExample:\n  snapgate restore /backups/myapp /var/lib/myapp/raft --node 10.0.1.1:8081 --ticket sg1_..."
)]
pub struct Args {
    /// What plan-restore was given, or a copy of it
    backup: PathBuf,

    /// The new node's store, or the top of its tree. It may hold no snapshot and no node
    #[arg(value_parser = places::destination())]
    dest: PathBuf,

    /// What plan-restore has printed. Every node of the cluster must get the same one
    #[arg(long)]
    ticket: Option<Ticket>,

    /// For a cluster of one, in place of a ticket: its Raft address
    #[arg(long, value_name = "ADDR", value_parser = Peers::parse, conflicts_with = "ticket")]
    peers: Vec<Peers>,

    /// This node's Raft address. Its port replaces an old member's in a store's name
    #[arg(long, value_name = "ADDR")]
    node: Option<Peer>,

    /// The directory of the node's raft_meta file, from the store's parent (by default, where the
    /// backed-up node had it)
    #[arg(long, value_name = "DIR", value_parser = places::destination())]
    raft_meta: Option<PathBuf>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let agreement = match (args.ticket, &Peers::join(args.peers)[..]) {
        (Some(ticket), _) => Agreement::Ticket(ticket),
        (None, [only]) => Agreement::Alone(only.clone()),
        (None, _) => anyhow::bail!(Usage(
            "the nodes must agree on a ticket. Run snapgate plan-restore BACKUP --peers A,B once, \
             and give each node what it prints as --ticket. Only a cluster of one needs none: give \
             its address as --peers"
                .into()
        )),
    };
    let dest = Dest::claim(&args.dest)?;
    let bar = Bar::new();
    // Nothing here waits for a network.
    let context = interruptible(Duration::MAX, &bar)?;
    let restore = Restore {
        backup: &Backup::open(&args.backup)?,
        dest: &dest,
        workers: &Workers::new(&context, THREADS),
        progress: &Progress::default(),
    };
    let node = ThisNode {
        address: args.node.as_ref(),
        raft_meta: args.raft_meta.as_deref(),
    };
    let stores = bar.during(restore.progress, || restore.run(&agreement, node))?;
    if args.json {
        output::print_json(&json!({ "stores": stores.iter().map(entry).collect::<Vec<_>>() }))?;
    } else {
        for store in &stores {
            output::print(output::inert(line(store)) + "\n")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn entry(restored: &Placement) -> serde_json::Value {
    let Placement { meta, original, .. } = restored;
    json!({
        "store": restored.store,
        "status": "installed",
        "path": restored.store_path.join(&restored.directory).to_string_lossy(),
        "last_included_index": meta.log_id.index,
        "last_included_term": meta.log_id.term,
        "peers": meta.members.peers,
        "files": meta.files.len(),
        "bytes": original.size(),
        "taken_at": original.taken_at,
        "checked": original.record.is_some(),
        "raft_meta": restored.raft_meta.path().to_string_lossy(),
    })
}

fn line(restored: &Placement) -> String {
    let Placement { meta, original, .. } = restored;
    format!(
        "restored {} of {} as {} for {}; wrote {}",
        original.directory,
        original.taken_at,
        restored.store_path.join(&restored.directory).display(),
        meta.members.peers.join(","),
        restored.raft_meta.path().display(),
    )
}
