"""The next snapshot into a backup whose old one is in the page cache: time, and bytes moved.

The old copy is a backup that a real fetch made. A proxy on loopback counts the bytes both ways.
The target for bytes is rsync's default delta, `rsync -I`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..backups import backup_of
from ..case import Case
from ..copiers import SNAPGATE, Copier, rsync
from ..copying import Job
from ..datasets import KIB, MIB, Dataset, Shape, write_store
from ..edits import Edit, delete, insert, move, overwrite, write_successor
from ..lab import Lab
from ..live_cluster import TOOLS as JAVA_TOOLS
from ..proxy import Link
from ..race import Rival, outrun, race, race_itself, sample, tools_of
from ..report import Row, Series, Target
from ..rheakv_zips import write_zips
from ..tools import Tool
from .fetch import EIGHT_FILES, ONE_FILE

# Its delta as it comes. Without -I it would trust an equal size and time.
DEFAULT_RSYNC = rsync("-I")
# Given once, --fuzzy looks only in the new directory, and not in the old snapshot.
FUZZY_RSYNC = rsync("-I", "--fuzzy", "--fuzzy")

NO_MORE_BYTES = Target("at most", 1)
SHIFTED_RIVALS = (outrun(DEFAULT_RSYNC, 1.5),)
SHIFTED_FILE = Shape(1, 256 * MIB)
# From far under to far over a block of either contender's.
EDIT_SIZES = (1, 64 * KIB)
MOVE_SIZES = (100 * KIB, 20 * MIB)

Snapshots = Callable[[Lab, Path], tuple[Dataset, Dataset]]
"""Gives the old snapshot and the new, and may write under the path."""


@dataclass(frozen=True)
class Change:
    title: str
    snapshots: Snapshots
    rivals: Sequence[Rival]
    bytes_target: Target | None = NO_MORE_BYTES
    bytes_peer: Copier = DEFAULT_RSYNC
    tools: tuple[Tool, ...] = ()


def edited(shape: Shape, edit: Edit, renamed: str | None = None) -> Snapshots:
    def snapshots(lab: Lab, home: Path) -> tuple[Dataset, Dataset]:
        old = lab.dataset(shape)
        return old, write_successor(home, old, edit, renamed)

    return snapshots


def shifted(what: str, edit: Edit) -> Change:
    title = f"{what} in a 256 MiB file"
    return Change(title, edited(SHIFTED_FILE, edit), SHIFTED_RIVALS, Target("at most", 1.4))


CHANGES = {
    "blocks": Change(
        f"{Shape(200, 16 * KIB)} of a 512 MiB file changed",
        edited(ONE_FILE, partial(overwrite, 200, 16 * KIB)),
        # -B trades rsync's time against its bytes.
        [outrun(DEFAULT_RSYNC, 2), outrun(rsync("-I", "-B4096"), 2)],
    ),
    "file": Change(
        f"One of {EIGHT_FILES} changed",
        edited(EIGHT_FILES, partial(overwrite, 1, EIGHT_FILES.file_size)),
        [outrun(rsync("-c", "-W"), 2)],
    ),
    "rheakv": Change(
        "RheaKV's zip after 1% of its keys changed", write_zips, SHIFTED_RIVALS, tools=JAVA_TOOLS
    ),
    "inserted": shifted("100 insertions", partial(insert, 100, EDIT_SIZES)),
    "deleted": shifted("100 deletions", partial(delete, 100, EDIT_SIZES)),
    "moved": shifted("10 moves", partial(move, 10, MOVE_SIZES)),
    "renamed": Change(
        "5 insertions in a 256 MiB file that was renamed",
        edited(SHIFTED_FILE, partial(insert, 5, EDIT_SIZES), renamed="000042.sst"),
        [Rival(FUZZY_RSYNC)],
        bytes_target=None,
        bytes_peer=FUZZY_RSYNC,
    ),
}


def measure(change: Change, lab: Lab) -> list[Row]:
    with lab.passing_directory("store") as home:
        old, new = change.snapshots(lab, home)
        with backup_of(lab, old) as backup:
            job = Job(lab, new, backup)
            return race(change.title, job, change.rivals) + _wire_rows(change, job)


def _wire_rows(change: Change, job: Job) -> list[Row]:
    """Counted in a run of its own, so that no timing includes the proxy."""
    others = [rival.copier for rival in change.rivals if rival.copier != change.bytes_peer]
    copiers = [SNAPGATE[0], change.bytes_peer, *others]
    counted = sample([(copier, replace(job, link=Link())) for copier in copiers], rounds=1)
    ours, default, *tuned = (
        Series(copier.name, [copy.wire_bytes / 1e6 for copy in copies if copy.wire_bytes])
        for copier, copies in zip(copiers, counted, strict=True)
    )
    work = f"{change.title}, bytes on the wire"
    judged = Row(work, "MB", ours.samples, change.bytes_target, default)
    return [judged, *(Row(work, "MB", ours.samples, None, peer) for peer in tuned)]


def measure_unrelated(lab: Lab) -> list[Row]:
    """What the search for old bytes costs when there are none to find."""
    with lab.passing_directory("store") as store, backup_of(lab, lab.dataset(ONE_FILE)) as backup:
        fresh = Job(lab, write_store(store, [ONE_FILE], index=backup.index + 1))
        work = "A 512 MiB file that shares nothing with the old one"
        target = Target("at most", 1.15)
        return race_itself(work, replace(fresh, old=backup), "into an empty store", fresh, target)


CASES = [
    *(
        Case(f"delta/{name}", partial(measure, change), (*change.tools, *tools_of(change.rivals)))
        for name, change in CHANGES.items()
    ),
    Case("delta/unrelated", measure_unrelated),
]
