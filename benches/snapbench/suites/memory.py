"""Peak resident memory: the gateway's under many downloads, and fetch's at two sizes."""

import time
from itertools import cycle, islice

from ..case import Case
from ..copiers import fetch_command
from ..copying import Job
from ..datasets import KIB, LARGE_FILES, MIB
from ..downloads import downloading
from ..lab import Lab
from ..report import Row, Target
from ..servers import snapgate
from ..tools import TIME
from .scale import BYTES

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
        job = Job(lab, lab.dataset(shape))
        peaks = [_fetch_peak(job) / MIB for _ in range(job.rounds)]
        rows.append(Row(f"Peak resident memory, fetching {shape}", "MiB", peaks, TARGET))
    return rows


def _fetch_peak(job: Job) -> int:
    # A child's peak starts from its parent's size, so a small parent must do the asking.
    report = job.lab.directory("time") / "peak"
    with snapgate(job.lab, job.source, core=None) as gateway:
        fetch = fetch_command(job, gateway.port)
        job.time("snapgate", [["time", "--format=%M", f"--output={report}", *fetch]])
    return int(report.read_text()) * KIB


CASES = [
    Case(f"memory/{DOWNLOADS}", measure_gateway),
    Case("memory/fetch", measure_fetch, (TIME,)),
]
