"""Rows of results, as a Markdown table and as JSON."""

import json
import operator
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Literal

TIMES = "\N{MULTIPLICATION SIGN}"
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

    @property
    def figure(self) -> float:
        return median(self.samples)

    @property
    def ratio(self) -> float | None:
        return self.figure / self.peer.figure if self.peer else None

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        judged = self.figure if self.ratio is None else self.ratio
        return bool(RELATIONS[self.target.relation](judged, self.target.bound))

    def cells(self) -> list[str]:
        comparison = verdict = ["", ""]
        if self.peer:
            peer = f"{self.peer.name} {self._show(self.peer.figure)}"
            comparison = [peer, f"{self.ratio:.3f}{TIMES}"]
        if self.target:
            unit = TIMES if self.peer else f" {self.unit}"
            target = f"{self.target.relation} {self.target.bound:.3g}{unit}"
            verdict = [target, "met" if self.met else "missed"]
        return [self.work, self._show(self.figure), *comparison, *verdict]

    def _show(self, value: float) -> str:
        return f"{value:,.{0 if value >= 100 else 2}f} {self.unit}"


def table(rows: Sequence[Row]) -> str:
    lines = [["Work", "snapgate", "Peer", "Ratio", "Target", "Result"], *(r.cells() for r in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def save(rows: Sequence[Row], directory: Path, quick: bool) -> Path:
    """Write the rows with all their samples to a file named after the time."""
    now = datetime.now(UTC)
    document = {
        "time": now.isoformat(timespec="seconds"),
        "quick": quick,
        "machine": {"platform": platform.platform(), "cores": len(os.sched_getaffinity(0))},
        "rows": [asdict(r) | {"figure": r.figure, "ratio": r.ratio, "met": r.met} for r in rows],
    }
    path = directory / f"results-{now:%Y%m%dT%H%M%SZ}.json"
    path.write_text(json.dumps(document, indent=2) + "\n")
    return path
