"""The latency of /readyz while wrk loads the gateway, or a fetch does beside a busy node.

Each probe opens a new connection. The cold row keeps evicting the files that wrk asks for.
"""

import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from statistics import quantiles

from harness.process import Process

from ..busy import busy_machine
from ..case import Case
from ..copiers import fetch_command, gateway_for
from ..copying import Job
from ..datasets import BACKED_UP, MIB, Dataset
from ..errors import BenchError
from ..lab import Lab
from ..process import counter, pinned, succeed
from ..report import Row, Target
from ..servers import Server, snapgate
from ..tools import WRK
from ..workloads import WORKLOADS, Workload
from ..wrk import Load
from .fetch import EIGHT_FILES

PROBE_PAUSE_SECONDS = 0.003
EVICTION_PAUSE_SECONDS = 0.02
BUSY_SECONDS, QUICK_BUSY_SECONDS = 6, 2
"""At idle priority a fetch may get only a few MB/s, so it is stopped and not waited for."""


def measure(workload: Workload, lab: Lab, *, cold: bool) -> list[Row]:
    data = lab.dataset(workload.shape)
    latencies: list[float] = []
    with snapgate(lab, data, lab.server_core) as gateway, pinned(lab.client_core):
        load = Load(lab, gateway, workload)
        disk_bytes = partial(counter, gateway.process, "io", "read_bytes")
        before = disk_bytes()
        with _evicting(data) if cold else nullcontext():
            burst = load.during(lambda: latencies.extend(_probe(gateway, 1.5 if lab.quick else 4)))
        from_disk = disk_bytes() - before

    work = f"`/readyz` p99 under load, {workload.title}"
    if cold:
        if from_disk < MIB:
            raise BenchError(f"no read was cold; is {lab.scratch.parent} on a disk?")
        work += f", cold ({from_disk / burst.seconds / 1e6:,.0f} MB/s from disk)"
    return [_p99_row(work, latencies)]


def measure_busy(lab: Lab) -> list[Row]:
    """The source is cold. A fetch that ends in time is run again, and the pause is not counted."""
    job = Job(lab, lab.dataset(EIGHT_FILES))
    window = QUICK_BUSY_SECONDS if lab.quick else BUSY_SECONDS
    latencies: list[float] = []
    seconds = 0.0
    with gateway_for(job) as gateway, busy_machine(lab):
        while seconds < window:
            job.source.evict()
            with Process(fetch_command(job, gateway.port), lab.scratch / "fetch.log") as fetch:
                start = time.monotonic()
                latencies += _probe(gateway, window - seconds, lambda: fetch.running)
                sent = gateway.sent_bytes()
                seconds += time.monotonic() - start
                if not fetch.running:
                    succeed(fetch)
                    job.source.check_copy(job.store, "snapgate", BACKED_UP)
                    shutil.rmtree(job.store)
    beside = "beside a node that uses every core and the disk"
    return [
        _p99_row(f"`/readyz` p99 during a fetch, {beside}", latencies),
        Row(f"A fetch's rate {beside}", "MB/s", [sent / seconds / 1e6], None),
    ]


def _p99_row(work: str, latencies: Sequence[float]) -> Row:
    if len(latencies) < 2:
        raise BenchError(f"one probe took the whole run, {latencies[0]:.0f} ms")
    p99 = quantiles(latencies, n=100, method="inclusive")[-1]
    return Row(work, "ms", [p99], Target("under", 10))


def _probe(
    server: Server, seconds: float, wanted: Callable[[], bool] = lambda: True
) -> Iterator[float]:
    """Milliseconds for each probe. Like a kubelet's, each makes its own connection.

    The prober shares a core with the load, so its own wait for it is counted against the gateway.
    """
    end = time.monotonic() + seconds
    while wanted() and (start := time.monotonic()) < end:
        server.request("GET", "/readyz")
        yield (time.monotonic() - start) * 1e3
        time.sleep(PROBE_PAUSE_SECONDS)


@contextmanager
def _evicting(data: Dataset) -> Iterator[None]:
    """Keep the data set out of the page cache: evicted once, it would be warm within a second."""
    done = threading.Event()

    def evict() -> None:
        while not done.wait(EVICTION_PAUSE_SECONDS):
            data.evict()

    data.evict()
    thread = threading.Thread(target=evict)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


CASES = [
    *(Case(f"probe/{n}", partial(measure, w, cold=False), (WRK,)) for n, w in WORKLOADS.items()),
    Case("probe/cold", partial(measure, WORKLOADS["128k"], cold=True), (WRK,)),
    Case("probe/busy", measure_busy),
]
