"""From an empty disk to a voter that has applied every write, by seed, by jar and by neither.

Three counter nodes, the gateways and the replica share the cores and the disk.
"""

import time
from dataclasses import dataclass
from functools import partial

from harness.cluster import Cluster
from harness.node import Node

from ..case import Case
from ..datasets import snapshot_in
from ..lab import Lab
from ..live_cluster import BALLAST, TOOLS, joiner, live_cluster
from ..process import Command, run_logged
from ..report import Row, Series
from ..sampling import interleave
from ..servers import snapgate

WRITES_SINCE_SNAPSHOT = 100
POLL = 0.01


@dataclass(frozen=True)
class Wait:
    """Milliseconds until the replica has caught up."""

    in_all: float
    from_add_peer: float


def measure(lab: Lab) -> list[Row]:
    with live_cluster(lab) as cluster:
        count = cluster.increment(WRITES_SINCE_SNAPSHOT)
        ways = [
            partial(_seeded, lab, cluster, count),
            partial(_unseeded, cluster, count, jar=True),
            partial(_unseeded, cluster, count, jar=False),
        ]
        seeded, with_jar, stock = interleave(ways, lab.long_rounds)
    work = f"An empty replica catches up with {BALLAST}"
    return [
        Row(
            f"{work} through the jar, from `addPeer`",
            "ms",
            [wait.from_add_peer for wait in with_jar],
            None,
            Series("JRaft, default", [wait.from_add_peer for wait in stock]),
        ),
        Row(
            f"{work}, fetch and JVM start included",
            "ms",
            [wait.in_all for wait in seeded],
            None,
            Series("unseeded, JRaft default", [wait.in_all for wait in stock]),
        ),
    ]


def _seeded(lab: Lab, cluster: Cluster, count: int) -> Wait:
    source = snapshot_in(cluster.followers()[0].store)
    source.warm()
    with (
        snapgate(lab, source, core=None) as gateway,
        joiner(cluster, jar=False, seeded=True) as node,
    ):
        start = time.perf_counter()
        command: Command = [lab.binary, "fetch", gateway.url, node.store, "--node", node.address]
        run_logged("fetch", command, node.home)
        return _join(cluster, node, count, start)


def _unseeded(cluster: Cluster, count: int, *, jar: bool) -> Wait:
    with joiner(cluster, jar=jar) as node:
        return _join(cluster, node, count, time.perf_counter())


def _join(cluster: Cluster, node: Node, count: int, start: float) -> Wait:
    node.start()
    asked = time.perf_counter()
    cluster.add(node)
    node.process.wait_for(lambda: node.status().value == count, f"{node} to catch up", POLL)
    end = time.perf_counter()
    return Wait((end - start) * 1e3, (end - asked) * 1e3)


CASES = [Case("cluster/catch-up", measure, TOOLS)]
