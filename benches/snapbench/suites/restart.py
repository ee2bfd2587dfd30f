"""A fetch that lacks only part of a snapshot, from a cold, throttled gateway that has just started.

Such a gateway remembers no hash, and reading a file to hash it again counts against the throttle.
The peer is no program, but the time that the missing bytes take at the throttle's rate. What DEST
already holds comes from a real fetch before each sample, and is in the page cache.
"""

import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.process import Process
from harness.snapgate import outcome

from ..case import Case
from ..copiers import fetch_command, from_new_gateways, gateway_for
from ..copying import Copy, Job
from ..datasets import BACKED_UP, MIB, Dataset, seal, write_store
from ..errors import BenchError
from ..lab import Lab
from ..process import json_report, run_logged
from ..race import sample
from ..report import Row, Series, Target
from ..tools import FINCORE
from .fetch import EIGHT_FILES

RATE = 200 * MIB
"""Well under the disk's, and high enough to keep the rows short."""
TARGET = Target("at most", 1.5)
SIZE = EIGHT_FILES.files * EIGHT_FILES.file_size
KILLED_AT = 3 / 4
MOST_MISSING = 1 / 3
"""The last quarter, and what was in flight. To lose more would earn a longer allowance."""
POLL = 0.01
"""Seconds, in which the throttle lets 2 MiB through."""
AGE_SECONDS = 2
"""A database's tables are not brand new, and a time this recent says little about a file."""

REPORTING_FETCH = from_new_gateways(
    "first", lambda job, port: [[*fetch_command(job, port), "--json"]], BACKED_UP
)

Scenario = Callable[[Lab, Dataset, Path], tuple[Copy, int]]
"""Given a database and a store for its snapshots: the timed fetch, and the bytes missing."""


def measure(title: str, scenario: Scenario, lab: Lab) -> list[Row]:
    with lab.passing_directory("node") as home:
        database = write_store(home / "db", [replace(EIGHT_FILES, files=EIGHT_FILES.files + 1)])
        time.sleep(AGE_SECONDS)
        rounds = range(Job(lab, database).rounds)
        samples = [scenario(lab, database, home / "snapshot") for _ in rounds]
    work = f"{title}, from a cold, restarted gateway at {RATE // MIB} MiB/s"
    floor = Series("the missing bytes", [missing / RATE * 1e3 for _, missing in samples])
    return [Row(work, "ms", [copy.milliseconds for copy, _ in samples], TARGET, floor)]


def _incremental(lab: Lab, database: Dataset, store: Path) -> tuple[Copy, int]:
    earlier = Job(lab, _checkpoint(database, store, 1, database.names[:-1]))
    with gateway_for(earlier) as gateway:
        run_logged("fetch", fetch_command(earlier, gateway.port), lab.scratch)
    later = _checkpoint(database, store, 2, database.names[1:])
    return _after_restart(lab, later), EIGHT_FILES.file_size


def _resume(lab: Lab, database: Dataset, store: Path) -> tuple[Copy, int]:
    job = Job(lab, _checkpoint(database, store, 1, database.names[:-1]), throttle=str(RATE))
    with (
        gateway_for(job) as gateway,
        Process(fetch_command(job, gateway.port), lab.scratch / "killed.log") as fetch,
    ):
        fetch.wait_for(lambda: gateway.sent_bytes() >= KILLED_AT * SIZE, "most of its bytes", POLL)
    copy = _after_restart(lab, job.source)
    missing: int = outcome(json_report(copy.output))["bytes_downloaded"]
    if not 0 < missing <= MOST_MISSING * SIZE:
        raise BenchError(f"a fetch killed at {KILLED_AT:.0%} then downloaded {missing / SIZE:.0%}")
    return copy, missing


def _checkpoint(database: Dataset, store: Path, index: int, names: tuple[str, ...]) -> Dataset:
    """Replace the store's snapshot with hard links to the database's files, as RocksDB does."""
    shutil.rmtree(store, ignore_errors=True)
    data = Dataset(store, index, names)
    data.snapshot.mkdir(parents=True)
    for name in names:
        (data.snapshot / name).hardlink_to(database.snapshot / name)
    return seal(data)


def _after_restart(lab: Lab, source: Dataset) -> Copy:
    job = Job(lab, source, cold=True, throttle=str(RATE))
    return sample([(REPORTING_FETCH, job)], rounds=1)[0][0]


CASES = [
    Case(f"restart/{name}", partial(measure, title, scenario), (FINCORE,))
    for name, title, scenario in (
        ("incremental", f"Back up {EIGHT_FILES}, one of them new", _incremental),
        ("resume", f"Resume {EIGHT_FILES} after `kill -9` at {KILLED_AT:.0%}", _resume),
    )
]
