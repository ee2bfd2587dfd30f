"""Whole snapshots of other shapes, into an empty store.

Files are random bytes, but for RocksDB's log and manifest and the sparse files' holes.
"""

from collections.abc import Sequence
from functools import partial

from ..case import Case
from ..contents import islands, records
from ..copiers import CP, FIRST_FETCH, rclone, rsync
from ..copying import Job
from ..datasets import KIB, MIB, TIB, Shape, describe, size_text
from ..lab import Lab
from ..process import children_cpu_seconds
from ..proxy import Link
from ..race import Rival, race, tools_of
from ..report import Row, Target
from ..sparse import write_sparse_store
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
HOLES_SIZE = TIB
# Apart, so that a copier must find each one.
PIECES, PIECE_SIZE = 5, 1000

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


def measure_holes(lab: Lab) -> list[Row]:
    """A sample's only children are a new gateway and a fetch, and it outlives both."""
    wire, cpu = [], []
    with lab.passing_directory("store") as store:
        job = Job(lab, write_sparse_store(store, HOLES_SIZE, PIECES, PIECE_SIZE), link=Link())
        with FIRST_FETCH.start(job) as fetch:
            for _ in range(lab.long_rounds):
                before = children_cpu_seconds()
                carried = fetch().wire_bytes
                cpu.append((children_cpu_seconds() - before) * 1e3)
                assert carried
                wire.append(carried / MIB)
    work = f"Fetch {PIECES * PIECE_SIZE / 1e3:g} KB in a {size_text(HOLES_SIZE)} sparse file"
    return [
        Row(f"{work}, bytes on the wire", "MiB", wire, Target("under", 1)),
        Row(f"{work}, CPU of both sides", "ms", cpu, Target("under", 1000)),
    ]


CASES = [
    *(
        Case(f"shape/{name}", partial(measure, title, shapes, rivals, rounds), tools_of(rivals))
        for name, title, shapes, rivals, rounds in RACES
    ),
    Case("shape/holes", measure_holes),
]
