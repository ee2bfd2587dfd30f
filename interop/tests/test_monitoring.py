"""The metrics, the alert rules and the dashboard, against promtool and a real Prometheus."""

import json
import os
import re
import time
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from harness.process import REPOSITORY
from harness.prometheus import ALERTS, Prometheus, promtool
from harness.snapgate import Gateway, fetch
from harness.wait import PATIENCE

STORE = 'a "quoted" \\ store\n{x="y"} 1'
METRIC = re.compile(r"snapgate_\w+")
LABEL = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*")')
TAKEN = 1_700_000_000


class Backup:
    """A backup of one store, which `fetch --metrics-file` keeps."""

    def __init__(self, home, gateway, credentials):
        self.dest, self.file = home / 'a "quoted" backup', home / "backup.prom"
        self.original = gateway.publish(STORE, 4, {"data": 1000})
        os.utime(self.original / "__raft_snapshot_meta", (TAKEN, TAKEN))
        self.copy = self.dest / STORE / self.original.name
        self.source = (gateway.url, f"--token-file={credentials.token_file}", "--timeout=2s")

    def round(self, status=0):
        """Fetch once. Return the outcome, and the gauges by their names without the prefix."""
        outcome = fetch(*self.source, self.dest, f"--metrics-file={self.file}", status=status)
        promtool("check", "metrics", stdin=self.file.read_bytes())
        samples = re.findall(
            r"^snapgate_backup_(\w+)\{(.*)\} (\S+)$", self.file.read_text(), re.MULTILINE
        )
        for name, labels, _ in samples:
            store = {"store": STORE} if name.startswith(("snapshot_", "last_repair_")) else {}
            found = {key: json.loads(text) for key, text in LABEL.findall(labels)}
            assert found == {"backup": str(self.dest), **store}
        return outcome, {name: float(value) for name, _, value in samples}


def rot(snapshot):
    data = snapshot / "data"
    data.write_bytes(bytes(data.stat().st_size))


def is_since(start, timestamp):
    # The file's times are cut to milliseconds.
    return start - 0.001 <= timestamp <= time.time()


@pytest.fixture
def backup(tmp_path, watched, credentials):
    return Backup(tmp_path, watched, credentials)


@pytest.fixture
def scrape(watched, backup):
    """The gateway's metrics, while it has the store that `backup` published."""
    # Listing the stores also renews what the metrics know of them.
    watched.call("/snapshots")
    return watched.call("/metrics")


def test_alert_rules_pass_their_unit_tests():
    promtool("check", "rules", "--lint-fatal", ALERTS)
    promtool("test", "rules", ALERTS.with_suffix(".test.yaml"))


def test_a_live_scrape_passes_promtool(scrape):
    promtool("check", "metrics", stdin=scrape)


def test_the_manual_and_the_alerts_name_real_metrics(scrape, backup):
    # Only a backup that has been mended has every metric.
    backup.round()
    rot(backup.copy)
    backup.round()
    text = scrape.decode() + backup.file.read_text()
    served = set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE))
    assert set(METRIC.findall((REPOSITORY / "docs/monitoring.md").read_text())) == served
    assert set(METRIC.findall(ALERTS.read_text())) <= served


def test_the_manual_lists_every_alert():
    manual = (REPOSITORY / "docs/monitoring.md").read_text()
    listed = re.findall(r"^\| `(Snapgate\w+)`", manual, re.MULTILINE)
    assert listed == re.findall(r"alert: (\w+)", ALERTS.read_text())


def test_a_backups_metrics_tell_of_a_success(backup):
    start = time.time()
    _, gauges = backup.round()
    assert is_since(start, gauges.pop("last_success_timestamp_seconds"))
    assert gauges == {
        "round_failed": 0,
        "damaged": 0,
        "last_drop_timestamp_seconds": 0,
        "snapshot_index": 4,
        "snapshot_timestamp_seconds": TAKEN,
    }


def test_a_backups_metrics_remember_a_repair(backup):
    backup.round()
    rot(backup.copy)
    start = time.time()
    outcome, mended = backup.round()
    assert outcome["status"] == "repaired"
    assert is_since(start, mended["last_repair_timestamp_seconds"])
    assert is_since(start, mended["last_success_timestamp_seconds"])
    assert (mended["round_failed"], mended["damaged"]) == (0, 0)

    _, later = backup.round()
    assert later["last_repair_timestamp_seconds"] == mended["last_repair_timestamp_seconds"]


def test_a_backups_metrics_tell_of_damage_that_the_source_cannot_mend(backup):
    _, before = backup.round()
    rot(backup.copy)
    rot(backup.original)
    _, gauges = backup.round(status=1)
    assert gauges == before | {"round_failed": 1, "damaged": 1}


def test_a_backups_metrics_keep_their_times_while_the_source_is_unreachable(backup, watched):
    _, before = backup.round()
    watched.kill()
    outcome, gauges = backup.round(status=1)
    assert outcome["code"] == "unreachable"
    assert gauges == before | {"round_failed": 1}


def test_a_backup_that_has_never_succeeded_says_so(backup, watched):
    watched.kill()
    _, gauges = backup.round(status=1)
    assert gauges == {
        "last_success_timestamp_seconds": 0,
        "round_failed": 1,
        "damaged": 0,
        "last_drop_timestamp_seconds": 0,
    }


def test_a_gateway_on_a_backup_counts_a_snapshots_age_from_when_it_was_taken(backup, tmp_path):
    backup.round()
    os.utime(backup.copy / "__raft_snapshot_meta")
    with Gateway(backup.dest, tmp_path / "second.log") as gateway:
        for path in ("/snapshots", "/metrics"):
            with urlopen(gateway.url + path, timeout=PATIENCE) as answer:
                text = answer.read().decode()
    (age,) = re.findall(r"^snapgate_store_newest_age_seconds.* (\S+)$", text, re.MULTILINE)
    assert float(age) == pytest.approx(time.time() - TAKEN, abs=PATIENCE)


def test_prometheus_answers_every_dashboard_query_and_raises_alerts(watched, credentials, tmp_path):
    dashboard = json.loads((REPOSITORY / "deploy/grafana/dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert queries
    watched.publish(STORE, 4, {"data": 1000})
    (watched.publish("damaged", 5, {"data": 1}) / "__raft_snapshot_meta").write_text("not a meta")

    with Prometheus(tmp_path, watched.url, credentials.token_file) as prometheus:
        (gateway,) = prometheus.series("snapgate_readers")
        watched.call(f"{watched.open(STORE)}/data")
        with pytest.raises(HTTPError, match="500"):
            watched.open("damaged")

        for query in queries:
            query = query.replace("$instance", gateway["metric"]["instance"])
            assert prometheus.series(query.replace("$__rate_interval", "1m"))
        assert prometheus.series("snapgate_sent_bytes_total == 1000")
        (index,) = prometheus.series("snapgate_store_newest_index == 4")
        assert index["metric"]["store"] == STORE
        assert prometheus.series('ALERTS{alertname="SnapgateStoreBroken", store="damaged"}')
        assert prometheus.series('ALERTS{alertname="SnapgateErrors", alertstate="firing"}')
