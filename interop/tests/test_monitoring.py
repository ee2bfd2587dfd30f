"""The metrics, the alert rules and the dashboard, against promtool and a real Prometheus."""

import json
import re
from urllib.error import HTTPError

import pytest

from harness.process import REPOSITORY
from harness.prometheus import ALERTS, Prometheus, promtool

STORE = 'a "quoted" \\ store\n{x="y"} 1'
METRIC = re.compile(r"snapgate_\w+")


@pytest.fixture
def scrape(watched):
    watched.publish(STORE, 4, {"data": 1000})
    # Listing the stores also renews what the metrics know of them.
    watched.call("/snapshots")
    return watched.call("/metrics")


def test_alert_rules_pass_their_unit_tests():
    promtool("check", "rules", "--lint-fatal", ALERTS)
    promtool("test", "rules", ALERTS.with_suffix(".test.yaml"))


def test_a_live_scrape_passes_promtool(scrape):
    promtool("check", "metrics", stdin=scrape)


def test_the_manual_and_the_alerts_name_real_metrics(scrape):
    served = set(re.findall(r"^# TYPE (\w+)", scrape.decode(), re.MULTILINE))
    assert set(METRIC.findall((REPOSITORY / "docs/monitoring.md").read_text())) == served
    assert set(METRIC.findall(ALERTS.read_text())) <= served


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
