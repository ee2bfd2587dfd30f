"""Whole snapshots of other shapes than the targets name."""

from collections.abc import Sequence
from functools import partial

from ..case import Case
from ..contents import islands, records
from ..copiers import CP, rclone, rsync
from ..copying import Job
from ..datasets import KIB, MIB, Shape, describe
from ..lab import Lab
from ..race import Rival, race, tools_of
from ..report import Row
from .fetch import PARALLEL_CURL

ROCKSDB = (
    # Tables from three levels and from small flushes, none of a round size.
    Shape(3, 67_391_113),
    Shape(9, 8_912_407),
    Shape(40, 713_209),
    Shape(70, 37_501),
    # The log, the manifest and options, and CURRENT.
    Shape(1, 5_301_977, records),
    Shape(2, 7_211, records),
    Shape(1, 16),
)
VERY_MANY = Shape(15_000, 5 * KIB)
SPARSE = Shape(1, 512 * MIB, islands)
ONE_BYTE = Shape(1, 1)

RSYNC, CURL, FLOOR = Rival(rsync("-W")), Rival(PARALLEL_CURL), Rival(CP)
RACES = (
    ("rocksdb", f"RocksDB's shape, {describe(ROCKSDB)}", ROCKSDB, [Rival(rclone()), FLOOR], 5),
    ("15000", str(VERY_MANY), [VERY_MANY], [CURL, RSYNC], 3),
    ("sparse", f"{SPARSE}, 1/16 of it data", [SPARSE], [Rival(rsync("-S", "-W")), FLOOR], 5),
    ("1-byte", "a 1-byte snapshot", [ONE_BYTE], [CURL], 15),
)


def measure(
    title: str, shapes: Sequence[Shape], rivals: Sequence[Rival], rounds: int, lab: Lab
) -> list[Row]:
    job = Job(lab, lab.dataset(*shapes))
    return race(f"Fetch {title}", job, rivals, rounds // 3 if lab.quick else rounds)


CASES = [
    Case(f"shape/{name}", partial(measure, title, shapes, rivals, rounds), tools_of(rivals))
    for name, title, shapes, rivals, rounds in RACES
]
