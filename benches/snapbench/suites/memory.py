"""The gateway's peak resident memory while many readers download at once."""

import time
from itertools import cycle, islice

from ..case import Case
from ..datasets import KIB, LARGE_FILES, MIB
from ..downloads import downloading
from ..lab import Lab
from ..report import Row, Target
from ..servers import snapgate

DOWNLOADS = 256


def measure(lab: Lab) -> list[Row]:
    data = lab.dataset(LARGE_FILES)
    # Not pinned: the gateway starts as many threads as it would for an operator.
    with snapgate(lab, data, core=None) as gateway:
        paths = [f"{gateway.open_files()}/{name}" for name in islice(cycle(data.names), DOWNLOADS)]
        # Cached bytes need no buffer, so a warm start would miss the costly path.
        data.evict()
        with downloading(gateway, paths):
            time.sleep(1 if lab.quick else 3)
            peak = gateway.process.counter("status", "VmHWM") * KIB
    work = f"Peak resident memory, {DOWNLOADS} downloads"
    return [Row(work, "MiB", [peak / MIB], Target("under", 64))]


CASES = [Case(f"memory/{DOWNLOADS}", measure)]
