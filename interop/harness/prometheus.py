"""A real Prometheus that scrapes one gateway, and promtool."""

import json
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit
from urllib.request import urlopen

from .process import REPOSITORY, Process, free_port
from .wait import PATIENCE

ALERTS = REPOSITORY / "deploy/prometheus/alerts.yaml"


def promtool(*args: str | Path, stdin: bytes = b"") -> None:
    done = subprocess.run(
        ["promtool", *args], input=stdin, capture_output=True, timeout=PATIENCE, check=False
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


class Prometheus(Process):
    def __init__(self, home: Path, gateway_url: str, token_file: Path) -> None:
        job = {
            "job_name": "snapgate",
            "authorization": {"credentials_file": str(token_file)},
            "static_configs": [{"targets": [urlsplit(gateway_url).netloc]}],
        }
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(ALERTS)],
            "scrape_configs": [job],
        }
        config = home / "prometheus.yaml"
        config.write_text(json.dumps(settings))
        self.address = f"127.0.0.1:{free_port()}"
        command = [
            "prometheus",
            f"--config.file={config}",
            f"--storage.tsdb.path={home / 'tsdb'}",
            f"--web.listen-address={self.address}",
        ]
        super().__init__(command, home / "prometheus.log")

    def __enter__(self) -> "Prometheus":
        return self

    def series(self, query: str) -> list[dict[str, Any]]:
        """Wait until the query returns data."""

        def ask() -> list[dict[str, Any]]:
            url = f"http://{self.address}/api/v1/query?{urlencode({'query': query})}"
            with urlopen(url, timeout=PATIENCE) as answer:
                return list(json.load(answer)["data"]["result"])

        self.wait_for(lambda: "ready to receive web requests" in self.output(), "its start")
        return self.wait_for(ask, f"data for {query}")
