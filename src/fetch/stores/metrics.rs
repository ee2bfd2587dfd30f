//! `--metrics-file`: how the backup stands, as Prometheus text for node_exporter's textfile collector.
//!
//! The times come from the inventory, so they outlast a failed round and a run from cron.

use std::{fs::Permissions, io::Write, os::unix::fs::PermissionsExt, path::Path};

use prometheus::{Gauge, GaugeVec, Opts, Registry, TextEncoder};

use super::{inventory_file::InventoryFile, outcome::Report};
use crate::{
    store::{
        Inventory,
        write::{Replacement, WriteError},
    },
    text::Moment,
};

/// The collector runs as another user.
const MODE: u32 = 0o644;

pub fn write_metrics(file: &Path, dest: &Path, report: &Report) -> Result<(), WriteError> {
    // An inventory that cannot be read shows as a backup that has never succeeded.
    let inventory = InventoryFile::covering(dest).read().ok();
    let absolute = std::path::absolute(dest).unwrap_or_else(|_| dest.into());
    let backup = absolute.components().as_path().to_string_lossy();
    let text = render(&backup, &inventory.unwrap_or_default(), report);
    let text = text.expect("the metrics' names are valid");
    Replacement::begin(file, MODE)?.finish(|mut file| {
        // Whatever the umask, where the filesystem has modes at all.
        let _ = file.set_permissions(Permissions::from_mode(MODE));
        file.write_all(text.as_bytes())
    })
}

fn render(backup: &str, inventory: &Inventory, report: &Report) -> prometheus::Result<String> {
    let registry = Registry::new();
    // One collector may read the files of several backups.
    let opts = |name, help| {
        let opts = Opts::new(name, help).namespace("snapgate_backup");
        opts.const_label("backup", backup)
    };
    let set = |name, help, value| {
        let gauge = Gauge::with_opts(opts(name, help))?;
        gauge.set(value);
        registry.register(Box::new(gauge))
    };
    let by_store = |name, help| {
        let gauges = GaugeVec::new(opts(name, help), &["store"])?;
        registry.register(Box::new(gauges.clone())).map(|()| gauges)
    };
    let seconds = |time: Moment| time.millis() as f64 / 1000.0;

    set(
        "last_success_timestamp_seconds",
        "When a round last ended with the source's newest snapshot of every store; 0 if none has.",
        inventory.last_success.map_or(0.0, seconds),
    )?;
    set(
        "round_failed",
        "Whether the last round failed, for any store.",
        f64::from(!report.succeeded()),
    )?;
    let is_damaged = inventory.stores.values().any(|it| it.damaged);
    set(
        "damaged",
        "Whether a store's newest snapshot is damaged, and could not be mended.",
        f64::from(is_damaged),
    )?;
    let last_drop = inventory
        .stores
        .values()
        .filter_map(|it| it.dropped_at)
        .max();
    set(
        "last_drop_timestamp_seconds",
        "When the sources were last found to have dropped a store; 0 if they have dropped none.",
        last_drop.map_or(0.0, seconds),
    )?;
    let index = by_store(
        "snapshot_index",
        "The index of the store's newest snapshot.",
    )?;
    let taken = by_store("snapshot_timestamp_seconds", "When the source took it.")?;
    let repaired = by_store(
        "last_repair_timestamp_seconds",
        "When a damaged snapshot of the store was last mended.",
    )?;
    for (store, entry) in &inventory.stores {
        let store = &[store.as_str()];
        if let (Some(newest), None) = (&entry.newest, entry.dropped_at) {
            index
                .with_label_values(store)
                .set(newest.directory.index() as f64);
            taken.with_label_values(store).set(seconds(newest.taken_at));
        }
        if let Some(time) = entry.repaired_at {
            repaired.with_label_values(store).set(seconds(time));
        }
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}
