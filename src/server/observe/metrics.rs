//! The metrics, in Prometheus's text format.
//!
//! Every label has a bounded set of values: no client can add one, and stores are capped.

use prometheus::{GaugeVec, IntCounterVec, Opts, TextEncoder, core::Collector};

use super::{monitor::Monitor, requests::VALID};
use crate::{
    reader::{Ending, Registry},
    server::survey::SeenSnapshot,
};

/// Stores with series of their own, at four each, which any Prometheus can bear. Past it,
/// the broken and the stalest are kept.
const MAX_STORES: usize = 1000;

pub fn render(monitor: &Monitor) -> String {
    let scrape = Scrape(prometheus::Registry::new());
    scrape.add(monitor.requests.counts.clone());
    scrape.add(monitor.requests.latencies.clone());
    scrape.readers(&monitor.registry);
    let seen = monitor.survey.last();
    scrape.gauge(
        "root_readable",
        "1 if the root could be read at the last look.",
        u8::from(seen.is_some()).into(),
    );
    scrape.stores(&seen.unwrap_or_default());
    TextEncoder::new()
        .encode_to_string(&scrape.0.gather())
        .expect(VALID)
}

/// The series of one scrape. They are made afresh, so those of a store that is gone vanish.
struct Scrape(prometheus::Registry);

impl Scrape {
    fn add<C: Collector + Clone + 'static>(&self, collector: C) -> C {
        self.0.register(Box::new(collector.clone())).expect(VALID);
        collector
    }

    fn gauges(&self, name: &str, help: &str, labels: &[&str]) -> GaugeVec {
        self.add(GaugeVec::new(Opts::new(name, help).namespace("snapgate"), labels).expect(VALID))
    }

    fn counters(&self, name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
        self.add(
            IntCounterVec::new(Opts::new(name, help).namespace("snapgate"), labels).expect(VALID),
        )
    }

    fn gauge(&self, name: &str, help: &str, value: f64) {
        self.gauges(name, help, &[])
            .with_label_values::<&str>(&[])
            .set(value);
    }

    fn readers(&self, registry: &Registry) {
        let Registry { throttle, disk, .. } = registry;
        let sent = self.counters(
            "sent_bytes_total",
            "Bytes of snapshot files sent, before compression.",
            &[],
        );
        sent.with_label_values::<&str>(&[])
            .inc_by(registry.totals.bytes_sent());
        let ended = self.counters(
            "readers_ended_total",
            "Readers that have ended, by reason.",
            &["reason"],
        );
        for why in Ending::ALL {
            ended
                .with_label_values(&[why.as_str()])
                .inc_by(registry.totals.ended(why));
        }
        let rate = throttle.rate().bytes_per_second().unwrap_or(0);
        for (name, help, value) in [
            (
                "readers",
                "Readers that hold a pin.",
                registry.all().len() as u64,
            ),
            (
                "readers_limit",
                "The value of --max-readers.",
                registry.limits.max_readers as u64,
            ),
            (
                "pinned_deleted_bytes",
                "Disk space held only by pins.",
                registry.deleted_bytes(),
            ),
            (
                "throttle_bytes_per_second",
                "The throttle's rate, or 0 if it is off.",
                rate,
            ),
            (
                "throttle_waiting",
                "Bodies waiting for the throttle.",
                throttle.waiting() as u64,
            ),
            (
                "disk_queue_depth",
                "File work waiting or running.",
                disk.depth() as u64,
            ),
            (
                "draining",
                "1 once the gateway is stopping.",
                disk.is_stopped().into(),
            ),
        ] {
            self.gauge(name, help, value as f64);
        }
    }

    fn stores(&self, seen: &[SeenSnapshot]) {
        let mut stores: Vec<_> = seen
            .chunk_by(|a, b| a.entry.store() == b.entry.store())
            .collect();
        self.gauge(
            "stores",
            "Stores under the root that hold a snapshot.",
            stores.len() as f64,
        );
        stores
            .sort_by_key(|snapshots| snapshots.last().and_then(|newest| newest.whole()?.taken_at));
        let [broken, index, size, age] = [
            (
                "store_broken",
                "1 if the store's newest snapshot cannot be served.",
            ),
            (
                "store_newest_index",
                "The last included index of the newest whole snapshot.",
            ),
            (
                "store_newest_size_bytes",
                "The size of the newest whole snapshot.",
            ),
            (
                "store_newest_age_seconds",
                "The time since the newest whole snapshot was taken.",
            ),
        ]
        .map(|(name, help)| self.gauges(name, help, &["store"]));
        for snapshots in stores.into_iter().take(MAX_STORES) {
            let store = [snapshots[0].entry.store().as_str()];
            let is_broken = snapshots.last().and_then(SeenSnapshot::whole).is_none();
            broken
                .with_label_values(&store)
                .set(u8::from(is_broken).into());
            if let Some((whole, since)) = snapshots
                .iter()
                .rev()
                .find_map(|seen| seen.whole().zip(seen.age()))
            {
                index
                    .with_label_values(&store)
                    .set(whole.last_included_index as f64);
                size.with_label_values(&store)
                    .set(whole.size.unwrap_or(0) as f64);
                age.with_label_values(&store).set(since.as_secs() as f64);
            }
        }
    }
}
