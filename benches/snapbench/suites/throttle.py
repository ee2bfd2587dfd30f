"""How closely the throttle keeps its rate, and how evenly unequal readers share it.

Three readers have 1, 4 and 16 connections.
"""

import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

from ..case import Case
from ..datasets import LARGE_FILES, MIB
from ..downloads import Download, downloading
from ..lab import Lab
from ..process import failure, pinned
from ..report import Row, Target
from ..servers import snapgate

CONNECTIONS_BY_READER = (1, 4, 16)
# Readers that connect first are briefly alone, which is not unfairness.
SETTLE_SECONDS = 0.5


def measure(mib_per_second: int, lab: Lab) -> list[Row]:
    data = lab.dataset(LARGE_FILES)
    data.warm()
    rate = mib_per_second * MIB
    window = 2 if lab.quick else 5
    with snapgate(lab, data, lab.server_core, ["--throttle", str(rate)]) as gateway:
        paths: list[str] = []
        for connections in CONNECTIONS_BY_READER:
            paths += [f"{gateway.open_files()}/{data.names[0]}"] * connections
        with pinned(lab.client_core), downloading(gateway, paths) as downloads:
            time.sleep(SETTLE_SECONDS)
            start, before = time.monotonic(), _bytes_by_reader(downloads)
            time.sleep(window)
            end, after = time.monotonic(), _bytes_by_reader(downloads)
        shares = [after[reader] - before[reader] for reader in after]
        if not min(shares):
            raise failure(gateway.process, f"starved a reader for {window} s: {shares} bytes")

    error = abs(sum(shares) / (end - start) / rate - 1)
    spread = max(shares) / min(shares) - 1
    work = f"Throttle at {mib_per_second} MiB/s for {window} s"
    return [
        Row(f"{work}: error from the set rate", "%", [100 * error], Target("at most", 2)),
        Row(f"{work}: fastest reader over slowest", "%", [100 * spread], Target("at most", 10)),
    ]


def _bytes_by_reader(downloads: Sequence[Download]) -> Counter[str]:
    """A reader's connections all fetch one path, and no other reader's do."""
    totals: Counter[str] = Counter()
    for download in downloads:
        totals[download.path] += download.received
    return totals


CASES = [Case(f"throttle/{rate}", partial(measure, rate)) for rate in (1, 20, 500)]
