"""Peak resident memory: the gateway's under many downloads, and fetch's at three sizes."""

import time
from itertools import cycle, islice

from ..case import Case
from ..contents import looped_noise
from ..copiers import CP, fetch_command, from_new_gateways
from ..copying import Job
from ..datasets import GIB, KIB, LARGE_FILES, MIB, Shape, write_store
from ..downloads import downloading
from ..lab import Lab
from ..race import milliseconds, sample
from ..report import Row, Series, Target
from ..servers import snapgate
from ..tools import TIME
from .fetch import NEAR_CP
from .scale import BYTES

HUGE = Shape(1, 8 * GIB, looped_noise)
DOWNLOADS = 256
TARGET = Target("under", 64)


def measure_gateway(lab: Lab) -> list[Row]:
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
    return [Row(work, "MiB", [peak / MIB], TARGET)]


def measure_fetch(lab: Lab) -> list[Row]:
    rows = []
    for shape in BYTES:
        fetch = WeighedFetch(lab)
        sample([(fetch.copier, Job(lab, lab.dataset(shape)))], lab.long_rounds)
        rows.append(fetch.row(shape))
    return rows


def measure_huge(lab: Lab) -> list[Row]:
    """One run gives the time and the memory, since each sample takes many seconds."""
    fetch = WeighedFetch(lab)
    with lab.passing_directory("store") as store:
        job = Job(lab, write_store(store, [HUGE]))
        copies = sample([(fetch.copier, job), (CP, job)], lab.long_rounds)
    ours, floor = map(milliseconds, copies)
    timed = Row(f"Fetch {HUGE}", "ms", ours, NEAR_CP.target, Series(CP.name, floor), "first")
    return [timed, fetch.row(HUGE)]


class WeighedFetch:
    """First fetches that note their peak memory."""

    def __init__(self, lab: Lab) -> None:
        self._peaks = lab.directory("time") / "peaks"
        # A child's peak starts from its parent's size, so a small parent must do the asking.
        weigh = ["time", "--format=%M", "--append", f"--output={self._peaks}"]
        self.copier = from_new_gateways(
            "first", lambda job, port: [[*weigh, *fetch_command(job, port)]]
        )

    def row(self, shape: Shape) -> Row:
        peaks = [int(line) * KIB / MIB for line in self._peaks.read_text().split()]
        return Row(f"Peak resident memory, fetching {shape}", "MiB", peaks, TARGET)


CASES = [
    Case(f"memory/{DOWNLOADS}", measure_gateway),
    Case("memory/fetch", measure_fetch, (TIME,)),
    Case("memory/8g", measure_huge, (TIME,)),
]
