"""A client of the counter that records what was acknowledged, and notices when any of it is lost.

Each write adds a random 48-bit amount, so a count stands for one set of writes. With increments
of one, a node that had lost three writes and kept three others would pass for a healthy one.
"""

import itertools
import random
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPException

from .cluster import Cluster
from .node import Node, RefusedError
from .wait import POLL, wait_for

WRITE_TIMEOUT = 2.0
"""Seconds. A leader whose followers answer but store nothing holds a write for ever."""


class Ledger:
    """Writes one at a time, to a cluster that must start from the count `value`."""

    def __init__(self, cluster: Cluster, value: int = 0) -> None:
        self.cluster = cluster
        self.value = value
        """The count that the last acknowledged write left."""
        self.acknowledged = 0
        self._in_doubt: list[int] = []
        """The amounts of writes that got no clear answer. Each may take effect, once."""

    def rewind(self, value: int) -> None:
        """Give up the writes after the count `value`, as a restore is meant to."""
        self.value = value
        self._in_doubt.clear()

    def offer(self) -> bool:
        """Offer a write to each running member, whatever its role, until one acknowledges it."""
        return any(self._write_to(node) for node in self.cluster.running())

    def write(self, times: int = 10) -> int:
        """Have this many writes acknowledged, and return the count."""
        for _ in range(times):
            wait_for(self.offer, "a write to be acknowledged")
        return self.value

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keep writing from another thread. Do not use the ledger meanwhile."""
        done = threading.Event()

        def write_until_done() -> None:
            while not done.wait(POLL):
                self.offer()

        with ThreadPoolExecutor(1) as pool:
            writer = pool.submit(write_until_done)
            try:
                yield
            finally:
                done.set()
                writer.result()

    def check(self, *nodes: Node) -> int:
        """See that these, or all running members, hold the acknowledged writes and no others.

        Returns the count, after one more write that settles those in doubt.
        """
        self.write(1)
        applied = max(node.status().applied for node in nodes or self.cluster.running())
        for node in nodes or self.cluster.running():
            self._check_at(node, applied)
        return self.value

    def _check_at(self, node: Node, index: int) -> None:
        node.process.wait_for(lambda: node.status().applied >= index, f"{node} to apply {index}")
        assert node.status().value == self.value, f"{node} has diverged: {node.status()}"

    def _write_to(self, node: Node) -> bool:
        amount = random.getrandbits(48)
        try:
            value = node.increment(amount, WRITE_TIMEOUT)
        except ConnectionRefusedError:
            return False
        except (RefusedError, OSError, HTTPException) as error:
            # Any other refusal may come after the entry has reached a log.
            if "Is not leader" not in str(error):
                self._in_doubt.append(amount)
            return False
        self._account_for(value - amount, node)
        self.value = value
        self.acknowledged += 1
        return True

    def _account_for(self, found: int, node: Node) -> None:
        """The count that a write found must be the last one, plus some of the writes in doubt."""
        for size in range(len(self._in_doubt) + 1):
            for applied in itertools.combinations(self._in_doubt, size):
                if self.value + sum(applied) == found:
                    for amount in applied:
                        self._in_doubt.remove(amount)
                    return
        raise AssertionError(
            f"{node} lost or revived writes: after {self.acknowledged} were acknowledged, "
            f"it counted {found} in place of {self.value}"
        )
