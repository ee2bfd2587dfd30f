"""Real nodes of the example counter, with a large snapshot and a compacted log."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from harness.cluster import Cluster
from harness.node import Node, Options, RefusedError

from .datasets import MIB, REWRITTEN, Dataset, Shape, snapshot_in
from .errors import BenchError
from .lab import Lab
from .tools import JAVA, MAVEN

JRAFT_VERSION = "1.4.1"
BALLAST = Shape(8, 64 * MIB)
TOOLS = (JAVA, MAVEN)


def node_options(lab: Lab, shape: Shape, *, jar: bool) -> Options:
    # The tests' JVM flags stop the JIT early, which would slow JRaft's copier.
    jvm = ("-Xmx512m", f"-Dsnapgate.binary={lab.binary}")
    return Options(ballast_files=shape.files, ballast_bytes=shape.file_size, jvm=jvm, jar=jar)


@contextmanager
def empty_cluster(lab: Lab) -> Iterator[Cluster]:
    home = lab.directory("cluster")
    try:
        with Cluster(home, JRAFT_VERSION) as cluster:
            yield cluster
    except (RefusedError, TimeoutError, ChildProcessError, ConnectionError) as error:
        raise BenchError(f"the cluster failed: {error}") from error
    shutil.rmtree(home)


@contextmanager
def live_cluster(lab: Lab) -> Iterator[Cluster]:
    """Three members with the jar. A follower without it gets JRaft's own file service."""
    with empty_cluster(lab) as cluster:
        cluster.start(options=node_options(lab, BALLAST, jar=True))
        cluster.compact()
        os.sync()
        yield cluster


@contextmanager
def joiner(cluster: Cluster, *, jar: bool, seeded: bool = False) -> Iterator[Node]:
    """A node with an empty disk, for the block to start and add. It is then checked and removed.

    The leader's snapshot is in the page cache, and its child has no hash of it.
    """
    source = snapshot_in(cluster.leader().store)
    source.touch()
    source.warm()
    os.sync()
    node = cluster.new_node()
    node.options = replace(node.options, jar=jar)
    yield node
    if not seeded:
        _check_install(node, source)
    elif node.install_requests():
        raise BenchError("the leader sent its snapshot to a seeded replica")
    cluster.remove(node)
    node.kill()
    node.wipe()
    os.sync()


def _check_install(node: Node, source: Dataset) -> None:
    if (installs := node.status().installs) != 1:
        raise BenchError(f"an empty replica installed {installs} snapshots, not one")
    if node.options.jar and [each.fallback for each in node.jar_installs()] != [None]:
        raise BenchError(f"the install did not go through snapgate: {node.jar_installs()}")
    source.check_copy(node.store, "the install", REWRITTEN)
