"""JRaft's own install with the jar and without it, on loopback and over a 20 ms round trip.

A proxy on loopback adds the delay. docs/performance.md has the rest of the method.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from ..case import Case
from ..datasets import KIB, MIB, Shape
from ..installs import Setup, installer
from ..lab import Lab
from ..live_cluster import TOOLS
from ..proxy import Link
from ..report import Row, Series, Target
from ..sampling import interleave
from .fetch import EIGHT_FILES, MANY_FILES

FAR = Link(round_trip_seconds=0.02)
JAR, DEFAULT = Setup(jar=True), Setup()

# JRaft waits a round trip for each file however it is tuned, and by default for each 128 KiB.
# The full data sets would take it over three minutes, so both contenders copy half.
CUT_FROM = {Shape(4, 64 * MIB): EIGHT_FILES, Shape(2500, 16 * KIB): MANY_FILES}
FOUR_FILES, FEWER_FILES = CUT_FROM

ROUNDS = 5
QUICK_ROUNDS = 2
# Strides. A JRaft sample lasts seconds, so it runs in three of the rounds, or in one where its
# time is a fixed count of round trips.
THRICE, ONCE = 2, ROUNDS


@dataclass(frozen=True)
class Peer:
    setup: Setup
    stride: int
    times: float | None = None
    """How many times as fast the jar should be."""

    @property
    def target(self) -> Target | None:
        return Target("at most", 1 / self.times) if self.times else None


def tuned(request_size: int) -> Setup:
    return Setup(request_size=request_size)


RACES = (
    ("8x64m", EIGHT_FILES, None, [Peer(DEFAULT, THRICE, 15), Peer(tuned(4 * MIB), THRICE, 4)]),
    ("5000x16k", MANY_FILES, None, [Peer(DEFAULT, THRICE, 40)]),
    ("4x64m-20ms", FOUR_FILES, FAR, [Peer(DEFAULT, ONCE, 50), Peer(tuned(16 * MIB), THRICE)]),
    ("2500x16k-20ms", FEWER_FILES, FAR, [Peer(DEFAULT, ONCE, 50)]),
)


def measure(shape: Shape, link: Link | None, peers: Sequence[Peer], lab: Lab) -> list[Row]:
    work = f"Install {shape} through the jar"
    if shape in CUT_FROM:
        work += f" (cut from {CUT_FROM[shape]} for both)"
    if link:
        work += f", {link.round_trip_seconds * 1e3:g} ms round trip"
    with ExitStack() as stack:
        setups = [JAR, *(peer.setup for peer in peers)]
        samplers = [stack.enter_context(installer(lab, each, shape, link)) for each in setups]
        strides = [1, *(peer.stride for peer in peers)]
        ours, *theirs = interleave(samplers, QUICK_ROUNDS if lab.quick else ROUNDS, strides)
    return [
        Row(work, "ms", ours, peer.target, Series(str(peer.setup), samples))
        for peer, samples in zip(peers, theirs, strict=True)
    ]


CASES = [
    Case(f"jraft/{name}", partial(measure, shape, link, peers), TOOLS)
    for name, shape, link, peers in RACES
]
