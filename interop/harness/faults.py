"""Seeded faults at random moments of the jar's installs, on three counters under steady writes."""

import hashlib
import itertools
import os
import random
import re
import signal
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from . import jvm
from .cluster import Cluster
from .java import QUICK_JVM
from .ledger import Ledger
from .loopback import cut
from .node import Node, Options
from .wait import wait_for

KINDS = ("leader", "follower", "leader's child", "follower's child", "link", "rotation")
META = "__raft_snapshot_meta"

OPTIONS = Options(
    ballast_files=12,
    ballast_bytes=512 << 10,
    ballast_churn=8,
    jvm=(*QUICK_JVM, "-Dsnapgate.throttle=2MiB"),
    jar=True,
)
INSTALL_SECONDS = 2.0
"""What that throttle makes of the files that churn."""
LONG_CUT_SECONDS = 12.0
"""The follower's child gives up on a silent leader after ten."""
SPARE_ROUNDS = 12
"""For kinds whose faults have all come too late."""

REQUEST = re.compile(r"received InstallSnapshotRequest from ([\d.]+:\d+)")
ENDING = re.compile(r"snapgate: (installed|the install into) .* through (snapgate|JRaft's copier)")
OUTCOMES = {
    ("installed", "snapgate"): "installed by snapgate",
    ("installed", "JRaft's copier"): "installed by JRaft's copier",
    ("the install into", "snapgate"): "failed in snapgate",
    ("the install into", "JRaft's copier"): "failed in JRaft's copier",
}
KILLED = "killed with its node"


@dataclass(frozen=True)
class Fault:
    kind: str
    delay: float
    """Seconds from when an install is seen to be under way."""
    cut_seconds: float
    one_way: bool

    @staticmethod
    def draw(dice: random.Random, kind: str, within: float) -> "Fault":
        seconds = LONG_CUT_SECONDS if dice.random() < 0.25 else dice.uniform(0.1, 3)
        return Fault(kind, dice.uniform(0, within), seconds, dice.random() < 0.5)


@dataclass
class Tally:
    rounds: int = 0
    acknowledged: int = 0
    hits: dict[str, Counter[str]] = field(default_factory=lambda: {k: Counter() for k in KINDS})
    """For each kind, how the installs that it hit ended."""
    installs: Counter[str] = field(default_factory=Counter)
    """How every install ended, hit or not."""

    def __str__(self) -> str:
        def listed(counts: Counter[str]) -> str:
            return ", ".join(f"{name} {count}" for name, count in counts.most_common())

        kinds = Counter({kind: ends.total() for kind, ends in self.hits.items()})
        summary = (
            f"faults={kinds.total()} ({listed(kinds)}) in {self.rounds} rounds, "
            f"under {self.acknowledged} acknowledged writes; outcomes: {listed(self.installs)}"
        )
        return "\n".join([summary, *(f"  {k}: {listed(ends)}" for k, ends in self.hits.items())])


def run(home: Path, version: str, seed: int, seconds: float) -> Tally:
    """Play rounds for this long, and until every kind has hit. It needs `run_isolated`."""
    with Cluster(home, version) as cluster:
        cluster.options = OPTIONS
        cluster.members = [cluster.new_node() for _ in range(3)]
        for number, node in enumerate(cluster.members, 2):
            node.address = node.address.replace("127.0.0.1", f"127.0.0.{number}")
        cluster.start_members(*cluster.members)

        dice, ledger, tally = random.Random(seed), Ledger(cluster), Tally()
        deadline, spare = time.monotonic() + seconds, SPARE_ROUNDS
        kinds = itertools.cycle(dice.sample(KINDS, len(KINDS)))
        while (early := time.monotonic() < deadline) or (spare and not all(tally.hits.values())):
            kind = next(kinds)
            if early or not tally.hits[kind]:
                spare -= not early
                Round(cluster, ledger, dice).play(kind, tally)
        return tally


class Round:
    """A follower is down while the logs are compacted, and meets faults as it catches up."""

    def __init__(self, cluster: Cluster, ledger: Ledger, dice: random.Random) -> None:
        self.cluster, self.ledger, self.dice = cluster, ledger, dice
        self.follower = dice.choice(cluster.followers())
        self.others = [node for node in cluster.members if node is not self.follower]
        self.taken: dict[tuple[str, str], dict[str, str]] = {}
        """The others' snapshots, by address and name."""
        self.ended: list[str] = []
        """The outcomes of installs in the follower's earlier runs of this round."""

    def play(self, first: str, tally: Tally) -> None:
        emptied = self.dice.random() < 0.25
        faults = [Fault.draw(self.dice, first, INSTALL_SECONDS)]
        for kind in self.dice.choices(KINDS, k=self.dice.randrange(3)):
            faults.append(Fault.draw(self.dice, kind, INSTALL_SECONDS / 4))
        print(f"round {tally.rounds + 1}: {self.follower}, {emptied=}, {faults}", flush=True)

        with self.ledger.writing():
            self.follower.kill()
            if emptied:
                self.follower.wipe()
            self.rotate()
            self.rotate()
            self.cluster.start_members(self.follower)
            hits = [(fault.kind, self.strike(fault)) for fault in faults]
            self.follower.process.wait_for(self.has_caught_up, "the install")
        self.check()

        outcomes = self.outcomes()
        print(f"  {hits}: {outcomes}", flush=True)
        tally.rounds += 1
        tally.acknowledged = self.ledger.acknowledged
        tally.installs.update(outcomes)
        for kind, install in hits:
            if install is not None:
                tally.hits[kind][outcomes[install]] += 1

    def strike(self, fault: Fault) -> int | None:
        """Return the number of the install that it hit, or None if it came too late."""
        self.follower.process.wait_for(
            lambda: self.source() or self.has_caught_up(), "an install", poll=0.01
        )
        time.sleep(fault.delay)
        install = len(self.outcomes())
        leader = self.source()
        if leader is None:
            return None

        def has_not_ended() -> bool:
            return len(self.outcomes()) == install

        return install if self.inject(fault, leader, has_not_ended) else None

    def inject(self, fault: Fault, leader: Node, has_not_ended: Callable[[], bool]) -> bool:
        """Return whether the install was still under way once the fault was in place."""
        node = leader if fault.kind.startswith("leader") else self.follower
        match fault.kind:
            case "leader" | "follower":
                orphans = jvm.children(pid(node))
                # The JVM alone, since its child must end by itself.
                node.process.child.kill()
                hit = has_not_ended()
                node.process.child.wait()
                wait_for(lambda: not any(map(jvm.is_alive, orphans)), f"{node}'s child to end")
                if node is self.follower:
                    self.ended = self.outcomes() + [KILLED] * has_not_ended()
                    hit = self.ended[-1] == KILLED and hit
                self.cluster.start_members(node)
                return hit
            case "leader's child" | "follower's child":
                wait_for(lambda: jvm.children(pid(node)) or not has_not_ended(), "a child")
                children = jvm.children(pid(node))
                for child in children:
                    os.kill(child, signal.SIGKILL)
                return bool(children) and has_not_ended()
            case "link":
                # A leader opens the connections that it uses, so it keeps the third node.
                with cut(host(leader), host(self.follower), one_way=fault.one_way):
                    hit = has_not_ended()
                    time.sleep(fault.cut_seconds)
                return hit
            case _:
                self.snapshot(leader)
                hit = has_not_ended()
                self.rotate()
                return hit

    def source(self) -> Node | None:
        """The leader that an install is under way from."""
        if not jvm.installs_under_way(pid(self.follower)):
            return None
        address = REQUEST.findall(self.follower.process.output())[-1]
        (node,) = [node for node in self.others if node.address == address]
        return node if node.status().role == "leader" else None

    def has_caught_up(self) -> bool:
        newest = max(index(name) for _, name in self.taken)
        return self.follower.status().applied >= newest

    def outcomes(self) -> list[str]:
        return self.ended + [OUTCOMES[e] for e in ENDING.findall(self.follower.process.output())]

    def rotate(self) -> None:
        """Have the others take a snapshot, after one more write."""
        before = self.ledger.acknowledged
        wait_for(lambda: self.ledger.acknowledged > before + 1, "a write to be acknowledged")
        for node in self.others:
            self.snapshot(node)

    def snapshot(self, node: Node) -> None:
        name = f"snapshot_{node.snapshot()}"
        self.taken[node.address, name] = digests(node.store / name)

    def check(self) -> None:
        """No acknowledged write is lost, and every node has the same bytes."""
        self.ledger.rewind(self.ledger.check())

        installed = max(self.follower.store.glob("snapshot_*"), key=lambda it: index(it.name))
        originals = [files for (_, name), files in self.taken.items() if name == installed.name]
        assert digests(installed) in originals, f"{installed} is no snapshot of a leader's"

        latest = [node.store / f"snapshot_{node.snapshot()}" for node in self.cluster.members]
        first, *rest = map(digests, latest)
        assert len(first) == OPTIONS.ballast_files + 1
        assert rest == [first, first], f"{latest} differ"
        for node in self.cluster.members:
            assert not (node.store / ".snapgate-staging").exists(), f"{node} has kept its staging"
            assert len(jvm.children(pid(node))) <= 1, f"{node} has more than one child"


def digests(snapshot: Path) -> dict[str, str]:
    """Not of the meta, which lists the files in any order."""
    return {
        file.name: hashlib.sha256(file.read_bytes()).hexdigest()
        for file in snapshot.iterdir()
        if file.name != META
    }


def index(name: str) -> int:
    return int(name.removeprefix("snapshot_"))


def pid(node: Node) -> int:
    return node.process.child.pid


def host(node: Node) -> str:
    return node.address.partition(":")[0]
