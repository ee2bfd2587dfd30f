//! `snapgate plan-restore`.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use bytesize::ByteSize;
use serde_json::json;

use super::{
    output::{self, table},
    places::Peers,
    progress::Bar,
    signals::interruptible,
};
use crate::{
    commands::{
        backup::Backup,
        restore::{Chosen, Plan, Reading, Wish},
    },
    fetch::Progress,
    format::{Peer, StoreName, ticket::Ticket},
    text::Moment,
};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  snapgate plan-restore /backups/myapp --peers 10.0.1.1:8081,10.0.1.2:8081,10.0.1.3:8081"
)]
pub struct Args {
    /// What fetch has copied, one snapshot of it, or an unpacked /archive
    backup: PathBuf,

    /// The new cluster's voters (by default, each snapshot's own members)
    #[arg(long, value_name = "A,B", value_parser = Peers::parse)]
    peers: Vec<Peers>,

    /// Choose each store's newest snapshot that was taken by then, such as 2027-01-02T15:04:00Z
    #[arg(long, value_name = "TIME")]
    at: Option<Moment>,

    /// Leave out this store and those beneath it. May be repeated
    #[arg(long, value_name = "STORE")]
    exclude: Vec<StoreName>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let peers = Peers::join(args.peers);
    let wish = Wish {
        at: args.at,
        exclude: &args.exclude,
        peers: &peers,
    };
    let backup = Backup::open(&args.backup)?;
    let (bar, progress) = (Bar::new(), Progress::default());
    // Nothing here waits for a network.
    let context = interruptible(Duration::MAX, &bar)?;
    let plan = || Plan::of(&backup, wish, Reading::Everything, &context, &progress);
    let plan = bar.during(&progress, plan)?;
    let ticket = plan.ticket(wish)?;

    let chosen = &plan.choice.chosen;
    let stores_checked = chosen.iter().all(|it| backup.expected.covers(&it.store));
    if args.json {
        output::print_json(&json!({
            "ticket": ticket.to_string(),
            "stores": chosen.iter().map(|it| entry(it, &peers)).collect::<Vec<_>>(),
            "left_out": plan.choice.left_out,
            "stores_checked": stores_checked,
        }))?;
    } else {
        output::print(text(&plan, &ticket, stores_checked))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn voters(chosen: &Chosen, peers: &[Peer]) -> Vec<String> {
    match peers {
        [] => chosen.summary.meta.members.peers.clone(),
        _ => peers.iter().map(Peer::to_string).collect(),
    }
}

fn entry(chosen: &Chosen, peers: &[Peer]) -> serde_json::Value {
    let summary = &chosen.summary;
    json!({
        "store": chosen.store,
        "directory": summary.directory,
        "taken_at": summary.taken_at,
        "last_included_index": summary.meta.log_id.index,
        "last_included_term": summary.meta.log_id.term,
        "files": summary.stats.len(),
        "bytes": summary.size(),
        "checked": summary.record.is_some(),
        "raft_meta": summary.raft_meta(),
        "peers": voters(chosen, peers),
    })
}

fn text(plan: &Plan, ticket: &Ticket, stores_checked: bool) -> String {
    let chosen = &plan.choice.chosen;
    let rows = chosen.iter().map(|it| {
        let is_recorded = it.summary.record.is_some();
        [
            it.store.to_string(),
            it.summary.directory.to_string(),
            it.summary.taken_at.to_string(),
            ByteSize(it.summary.size()).to_string(),
            String::from(if is_recorded {
                "verified"
            } else {
                "not checked: no record"
            }),
            voters(it, &ticket.peers).join(","),
        ]
    });
    let mut text = table(
        ["STORE", "SNAPSHOT", "TAKEN", "SIZE", "CONTENTS", "PEERS"],
        rows,
    );
    for left_out in &plan.choice.left_out {
        let line = format_args!("{}: left out: {}", left_out.store, left_out.reason);
        text += &(output::inert(line) + "\n");
    }
    if !stores_checked {
        text += "The backup has no list of its stores. Check that every group is here.\n";
    }
    let knows_raft_meta = chosen.iter().all(|it| it.summary.raft_meta().is_some());
    let more = if knows_raft_meta {
        ""
    } else {
        " --raft-meta DIR"
    };
    text + &format!(
        "\nStop every old member. Then, on each new one, run\n\
         snapgate restore BACKUP DEST --node ADDR{more} --ticket TICKET\n\
         with this one ticket:\n\n{ticket}\n"
    )
}
