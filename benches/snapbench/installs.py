"""JRaft's own install, from a lone leader to a new node, with the jar or without it."""

import re
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from harness.cluster import Cluster
from harness.node import Node, Options
from harness.process import free_port

from .datasets import Shape, size_text
from .errors import BenchError
from .lab import Lab
from .live_cluster import empty_cluster, joiner, node_options
from .process import failure
from .proxy import Link, Proxy, proxy
from .servers import HOST

# Each log line then starts with the JVM's age in milliseconds. JRaft itself writes both of these.
TIMED_LOG = "-Dorg.slf4j.simpleLogger.showDateTime=true"
REQUESTED = re.compile(r"^(\d+) .* received InstallSnapshotRequest ", re.MULTILINE)
PUBLISHED = re.compile(r"^(\d+) .* Renaming .* to .*/snapshot_\d+\.$", re.MULTILINE)

# A follower takes the leader's host from its Raft address. To put a link between them, that host
# is a name, which means HOST to the leader and the proxies' address to the follower.
LEADER_NAME = "localhost"
PROXY_HOST = "127.0.0.2"


@dataclass(frozen=True)
class Setup:
    """What both nodes have."""

    jar: bool = False
    request_size: int = 0
    """Of JRaft's copier, if it is tuned."""

    def __str__(self) -> str:
        tuning = f"tuned to {size_text(self.request_size)}" if self.request_size else "default"
        return "the jar" if self.jar else f"JRaft, {tuning}"


@contextmanager
def installer(
    lab: Lab, setup: Setup, shape: Shape, link: Link | None
) -> Iterator[Callable[[], float]]:
    """Each call starts a new follower, and returns the milliseconds that its install took."""
    options = replace(
        _with_flags(node_options(lab, shape, jar=setup.jar), TIMED_LOG),
        copier_chunk_bytes=setup.request_size,
        # While the follower installs, the leader's majority depends on its heartbeats.
        election_timeout_ms=5000,
    )
    if setup.request_size:
        # The leader's buffer grows in steps of this size, which JRaft reads as its classes load.
        options = _with_flags(options, f"-Djraft.byte_buf.size={setup.request_size}")
    with empty_cluster(lab) as cluster, ExitStack() as stack:
        cluster.options = options
        leader = cluster.new_node()
        wires = []
        if link:
            raft_port, child_port = int(leader.address.partition(":")[2]), free_port()
            leader.address = f"{LEADER_NAME}:{raft_port}"
            leader.options = _with_flags(
                options, f"-Dsnapgate.port={child_port}", _finding_leader_at(lab, HOST)
            )
            cluster.options = _with_flags(options, _finding_leader_at(lab, PROXY_HOST))
            for port in (raft_port, child_port):
                wires.append(stack.enter_context(proxy(link, port, (PROXY_HOST, port))))
        cluster.members = [leader]
        cluster.start_members(leader)
        yield partial(_install, cluster, cluster.compact(), shape, wires)


def _install(cluster: Cluster, count: int, shape: Shape, wires: list[Proxy]) -> float:
    before = [wire.carried for wire in wires]
    with joiner(cluster, jar=cluster.options.jar) as node:
        node.start()
        cluster.add(node)
        node.wait_value(count)
        milliseconds = _logged_at(node, PUBLISHED) - _logged_at(node, REQUESTED)
    if wires:
        raft, child = (wire.carried - old for wire, old in zip(wires, before, strict=True))
        if not raft or (child if cluster.options.jar else raft) < shape.files * shape.file_size:
            raise BenchError(f"the install went around the link, which carried {raft + child} B")
    return milliseconds


def _logged_at(node: Node, line: re.Pattern[str]) -> int:
    if found := line.search(node.process.output()):
        return int(found[1])
    raise failure(node.process, f"logged nothing like {line.pattern}")


def _with_flags(options: Options, *flags: str) -> Options:
    return replace(options, jvm=(*options.jvm, *flags))


def _finding_leader_at(lab: Lab, address: str) -> str:
    """A flag for a JVM."""
    hosts = lab.directory("names") / "hosts"
    hosts.write_text(f"{address} {LEADER_NAME}\n{HOST} {socket.gethostname()}\n")
    return f"-Djdk.net.hosts.file={hosts}"
