"""A run's rows with all their samples, saved as JSON and read back."""

import json
import os
import platform
import re
import subprocess
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from .datasets import GIB
from .errors import BenchError
from .report import Row, Series, Target


@dataclass
class Run:
    """Rows and failures are keyed by the name of their case."""

    machine: str
    quick: bool
    rows: dict[str, list[Row]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=2) + "\n")


def new_path(directory: Path) -> Path:
    return directory / f"results-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{os.getpid()}.json"


def describe_machine(scratch: Path) -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    mounts = subprocess.check_output(["findmnt", "-no", "FSTYPE", "--target", scratch], text=True)
    kernel = ".".join(platform.release().split(".")[:2])
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}), "
        f"{memory / GIB:.0f} GiB of memory, Linux {kernel}, {mounts.split()[-1]}"
    )


def merge(paths: Sequence[Path], order: Sequence[str]) -> Run:
    """Each case's last measured rows. Cases that `order` does not name are dropped."""
    runs = list(map(_load, paths))
    if len(machines := {run.machine for run in runs}) > 1:
        raise BenchError(f"the results are from different machines: {'; '.join(sorted(machines))}")
    merged = Run(runs[0].machine, quick=False)
    for name in order:
        if measured := [run for run in runs if name in run.rows]:
            merged.rows[name] = measured[-1].rows[name]
            merged.quick |= measured[-1].quick
        elif failed := [run for run in runs if name in run.failures]:
            merged.failures[name] = failed[-1].failures[name]
    return merged


def _load(path: Path) -> Run:
    try:
        saved = json.loads(path.read_text())
        rows = {name: list(map(_row, each)) for name, each in saved["rows"].items()}
        return Run(saved["machine"], saved["quick"], rows, saved["failures"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise BenchError(f"{path} holds no saved results: {error!r}") from error


def _row(saved: dict[str, Any]) -> Row:
    target, peer = saved["target"], saved["peer"]
    parts: dict[str, Any] = {"target": target and Target(**target), "peer": peer and Series(**peer)}
    return Row(**saved | parts)
