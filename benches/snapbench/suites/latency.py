"""What a copy from the leader costs a client that sends it one write after another.

Three counter nodes, the gateway and the receiver share the cores and the disk. A receiver that
writes to memory stands for one on another machine, though it still takes its share of the cores.
"""

import os
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory

from harness.cluster import Cluster
from harness.node import Node

from ..case import Case
from ..copiers import fetch_command, gateway_for
from ..copying import Job
from ..datasets import BACKED_UP, MIB, snapshot_in
from ..lab import Lab
from ..live_cluster import BALLAST, TOOLS, joiner, live_cluster
from ..process import run_logged
from ..report import Row, Series, Target
from ..sampling import interleave

WARM_UP_SECONDS = 8
IDLE_SECONDS = 1.5
INSTALL_PATIENCE = 60
THROTTLE = 100 * MIB
# One is over too soon for a 99th percentile.
FAST_COPIES = 3
MEMORY = "/dev/shm"
IDLE, STOCK = "idle", "JRaft's install"
# For the p99 of a copy with no throttle, by where its receiver writes.
ON_SAME_DISK = {IDLE: Target("at most", 4), STOCK: Target("at most", 1)}
ELSEWHERE = ON_SAME_DISK | {IDLE: Target("at most", 2)}


def measure(lab: Lab) -> list[Row]:
    with live_cluster(lab) as cluster, TemporaryDirectory(prefix="snapbench-", dir=MEMORY) as ram:
        leader = cluster.leader()
        job = Job(lab, snapshot_in(leader.store))
        to_memory = replace(job, destinations=Path(ram))
        _idle(leader, WARM_UP_SECONDS)
        phases: list[Callable[[], list[float]]] = [
            partial(_idle, leader, IDLE_SECONDS),
            partial(_install, leader, cluster, jar=False),
            lambda: [ms for _ in range(FAST_COPIES) for ms in _install(leader, cluster, jar=True)],
            lambda: [ms for _ in range(FAST_COPIES) for ms in _fetch(leader, job, "off")],
            lambda: [ms for _ in range(FAST_COPIES) for ms in _fetch(leader, to_memory, "off")],
            partial(_fetch, leader, job, str(THROTTLE)),
        ]
        rounds = interleave(phases, lab.long_rounds)
    idle, install, with_jar, full, remote, throttled = (list(chain(*phase)) for phase in rounds)

    def percentile(rank: int, writes: list[float]) -> list[float]:
        return [quantiles(writes, n=100, method="inclusive")[rank - 1]]

    rows = []
    for copy, ours, targets in (
        ("the jar's install", with_jar, ON_SAME_DISK),
        ("a fetch", full, ON_SAME_DISK),
        ("a fetch into memory", remote, ELSEWHERE),
        (f"a {THROTTLE // MIB} MiB/s fetch", throttled, {}),
    ):
        for rank in (50, 99):
            work = f"Write p{rank} during {copy} of {BALLAST} ({len(ours):,} writes)"
            for name, theirs in ((IDLE, idle), (STOCK, install)):
                target = targets.get(name) if rank == 99 else None
                peer = Series(name, percentile(rank, theirs))
                rows.append(Row(work, "ms", percentile(rank, ours), target, peer))
    return rows


def _writes_until(leader: Node, done: Callable[[], bool]) -> list[float]:
    """Milliseconds until each write is acknowledged."""
    latencies = []
    while not done():
        start = time.perf_counter()
        leader.increment()
        latencies.append((time.perf_counter() - start) * 1e3)
    return latencies


def _idle(leader: Node, seconds: float) -> list[float]:
    end = time.monotonic() + seconds
    return _writes_until(leader, lambda: time.monotonic() > end)


def _install(leader: Node, cluster: Cluster, *, jar: bool) -> list[float]:
    """Only the transfer counts, as for a fetch: not the JVM's start, nor loading the snapshot."""
    with joiner(cluster, jar=jar) as node, ThreadPoolExecutor(1) as operator:
        node.start()
        added = operator.submit(cluster.add, node)
        deadline = time.monotonic() + INSTALL_PATIENCE

        def over() -> bool:
            # The node can be a voter before it has the snapshot, so only a failed add ends this.
            failed = added.done() and added.exception() is not None
            return failed or any(node.store.glob("snapshot_*")) or time.monotonic() > deadline

        latencies = _writes_until(leader, over)
        added.result()
        node.wait_value(leader.status().value)
    return latencies


def _fetch(leader: Node, job: Job, throttle: str) -> list[float]:
    job.source.warm()
    with gateway_for(replace(job, throttle=throttle)) as gateway:
        command = fetch_command(job, gateway.port)
        with ThreadPoolExecutor(1) as waiter:
            finished = waiter.submit(run_logged, "fetch", command, job.lab.scratch)
            latencies = _writes_until(leader, finished.done)
        finished.result()
    job.source.check_copy(job.store, "snapgate", BACKED_UP)
    shutil.rmtree(job.store)
    os.sync()
    return latencies


CASES = [Case("cluster/latency", measure, TOOLS)]
