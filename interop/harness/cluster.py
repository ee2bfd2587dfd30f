"""A cluster of counter nodes, and what its operator does to it."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .java import JRAFT_VERSIONS
from .node import Node, Options, RefusedError
from .wait import wait_for

WITH_JAR = Options(ballast_files=24, ballast_bytes=128 << 10, jar=True)
BALLAST = WITH_JAR.ballast_files * WITH_JAR.ballast_bytes
"""The bytes of such a node's snapshot, but for the count's few digits."""


class Cluster:
    """Owns every node that it makes, and kills them at the end of a `with`."""

    def __init__(self, home: Path, version: str) -> None:
        self.home = home
        self.version = version
        self.options = Options()
        self.nodes: list[Node] = []
        self.members: list[Node] = []

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        for node in self.nodes:
            node.close()

    def new_node(self) -> Node:
        """A node with an address and an empty directory, neither started nor a member."""
        node = Node(self.home / f"node{len(self.nodes) + 1}", self.version, self.options)
        self.nodes.append(node)
        return node

    def copy_members(self, original: "Cluster") -> None:
        """Take over the addresses of a stopped cluster's members, with copies of their data."""
        assert not original.running()
        self.options = original.options
        for member in original.members:
            node = self.new_node()
            node.address = member.address
            shutil.copytree(member.dir, node.dir, dirs_exist_ok=True)
            self.members.append(node)

    def start(self, size: int = 3, options: Options | None = None) -> Node:
        """Found the cluster, and return its leader. Later nodes get the same options."""
        self.options = options or self.options
        self.members = [self.new_node() for _ in range(size)]
        self.start_members(*self.members)
        return self.leader()

    def start_members(self, *nodes: Node) -> None:
        """Start these side by side, with `members` as their initial configuration."""
        for node in nodes:
            node.launch(self.members)
        for node in nodes:
            node.wait_ready()

    def kill(self) -> None:
        for node in self.members:
            node.kill()

    def running(self) -> list[Node]:
        return [node for node in self.members if node.running]

    def leader(self) -> Node:
        def elected() -> Node | None:
            leaders = [node for node in self.running() if node.status().role == "leader"]
            return leaders[0] if len(leaders) == 1 else None

        return wait_for(elected, "a leader")

    def followers(self) -> list[Node]:
        leader = self.leader()
        return [node for node in self.running() if node is not leader]

    def increment(self, times: int = 1) -> int:
        """Commit `times` log entries, and return the acknowledged count.

        A write that an election interrupts is sent again and may count twice, so compare nodes
        with the result, not with a constant.
        """
        acknowledged: list[int] = []

        def write(leader: Node) -> bool:
            while len(acknowledged) < times:
                acknowledged.append(leader.increment())
            return True

        self._insist(write, f"{times} increments")
        return acknowledged[-1]

    def wait_value(self, value: int) -> None:
        for node in self.running():
            node.wait_value(value)

    def compact(self) -> int:
        """Make every running member drop the start of its log, and return the count.

        That takes two snapshots, because JRaft keeps the log since the one before the last.
        """
        self.advance()
        return self.advance()

    def advance(self, times: int = 5) -> int:
        """Increment, have every running member take a snapshot, and return the count."""
        value = self.increment(times)
        self.wait_value(value)
        for node in self.running():
            node.snapshot()
        return value

    def add(self, node: Node) -> None:
        """Make a running node a voter. The leader first waits for it to catch up."""
        self._change(node, Node.add_peer, member=True)
        if node not in self.members:
            self.members.append(node)

    def remove(self, node: Node) -> None:
        self._change(node, Node.remove_peer, member=False)
        self.members.remove(node)

    @contextmanager
    def learner(self, options: Options | None = None, start: bool = True) -> Iterator[Node]:
        """A new node that the leader sends its snapshot to. Without `start`, start and add it.

        It has no vote, so whatever befalls it, the cluster is fit for the next test.
        """
        node = self.new_node()
        node.options = options or self.options
        try:
            if start:
                node.start()
                self.leader().add_learner(node)
            yield node
        finally:
            node.close()
        self.leader().remove_learner(node)

    def transfer(self, node: Node) -> None:
        """Hold an election that `node` wins."""

        def hand_over(leader: Node) -> bool:
            if leader is not node:
                leader.transfer_to(node)
            return leader is node

        self._insist(hand_over, f"{node} to lead")

    def _change(self, node: Node, request: Callable[[Node, Node], None], member: bool) -> None:
        def change(leader: Node) -> bool:
            if (node.address in leader.status().peers) != member:
                request(leader, node)
            return (node.address in leader.status().peers) == member

        self._insist(change, f"{request.__name__} {node}")

    def _insist(self, attempt: Callable[[Node], bool], what: str) -> None:
        """Repeat on whichever node leads, since a busy machine causes elections."""

        def once() -> bool:
            with suppress(RefusedError):
                return attempt(self.leader())
            return False

        wait_for(once, what)


@contextmanager
def lone_leader(
    home: Path, options: Options = WITH_JAR, version: str = JRAFT_VERSIONS[0]
) -> Iterator[Cluster]:
    """A cluster of one, which can bring a new node up to date only with its snapshot."""
    with Cluster(home, version) as cluster:
        cluster.start(size=1, options=options)
        cluster.compact()
        cluster.options = WITH_JAR
        yield cluster
