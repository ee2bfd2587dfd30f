"""Rows of results, and how they are judged."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

TIMES = "\N{MULTIPLICATION SIGN}"
RATES = ("req/s", "MB/s")
"""The units in which more is better."""
RELATIONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


@dataclass(frozen=True)
class Target:
    relation: Literal["at least", "at most", "under"]
    bound: float


@dataclass(frozen=True)
class Series:
    """One contender's samples. Its figure is their median."""

    name: str
    samples: Sequence[float]

    @property
    def figure(self) -> float:
        return median(self.samples)


@dataclass(frozen=True)
class Row:
    """With a peer, the target bounds snapgate's figure over the peer's; without, the figure."""

    work: str
    unit: str
    samples: Sequence[float]
    target: Target | None
    peer: Series | None = None
    variant: str = ""
    """The variants of one work, such as a first and a later fetch, are shown side by side."""

    @property
    def figure(self) -> float:
        return median(self.samples)

    @property
    def ratio(self) -> float | None:
        return self.figure / self.peer.figure if self.peer and self.peer.figure else None

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        judged = self.figure if self.ratio is None else self.ratio
        return bool(RELATIONS[self.target.relation](judged, self.target.bound))

    @property
    def lead(self) -> float | None:
        """The ratio, turned so that above 1 means that snapgate is ahead."""
        if self.peer is None:
            return None
        ours, theirs = self.figure, self.peer.figure
        above, below = (ours, theirs) if self.unit in RATES else (theirs, ours)
        return above / below if below else None
