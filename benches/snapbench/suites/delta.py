"""The next snapshot into a backup whose old one is in the page cache: time, and bytes moved."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ..backups import backup_of
from ..case import Case
from ..copiers import SNAPGATE, rsync
from ..copying import Job
from ..datasets import KIB, Shape, write_successor
from ..lab import Lab
from ..proxy import Link
from ..race import Rival, outrun, race, sample, tools_of
from ..report import Row, Series, Target
from .fetch import EIGHT_FILES, ONE_FILE

# Its delta as it comes. Without -I it would trust an equal size and time.
DEFAULT_RSYNC = rsync("-I")


@dataclass(frozen=True)
class Change:
    title: str
    shape: Shape
    edits: int
    edit_size: int
    rivals: Sequence[Rival]


CHANGES = {
    "blocks": Change(
        f"{Shape(200, 16 * KIB)} of a 512 MiB file changed",
        ONE_FILE,
        edits=200,
        edit_size=16 * KIB,
        # -B trades rsync's time against its bytes.
        rivals=[outrun(DEFAULT_RSYNC, 2), outrun(rsync("-I", "-B4096"), 2)],
    ),
    "file": Change(
        f"One of {EIGHT_FILES} changed",
        EIGHT_FILES,
        edits=1,
        edit_size=EIGHT_FILES.file_size,
        rivals=[outrun(rsync("-c", "-W"), 2)],
    ),
}


def measure(change: Change, lab: Lab) -> list[Row]:
    old = lab.dataset(change.shape)
    new = write_successor(lab.directory("store"), old, change.edits, change.edit_size)
    with backup_of(lab, old) as backup:
        job = Job(lab, new, backup)
        rows = race(change.title, job, change.rivals) + _wire_rows(change, job)
    shutil.rmtree(new.store)
    return rows


def _wire_rows(change: Change, job: Job) -> list[Row]:
    """Counted in a run of its own, so that no timing includes the proxy."""
    others = [rival.copier for rival in change.rivals if rival.copier != DEFAULT_RSYNC]
    copiers = [SNAPGATE[0], DEFAULT_RSYNC, *others]
    counted = sample([(copier, replace(job, link=Link())) for copier in copiers], rounds=1)
    ours, default, *tuned = (
        Series(copier.name, [copy.wire_bytes / 1e6 for copy in copies if copy.wire_bytes])
        for copier, copies in zip(copiers, counted, strict=True)
    )
    work = f"{change.title}, bytes on the wire"
    judged = Row(work, "MB", ours.samples, Target("at most", 1), default)
    return [judged, *(Row(work, "MB", ours.samples, None, peer) for peer in tuned)]


CASES = [
    Case(f"delta/{name}", partial(measure, change), tools_of(change.rivals))
    for name, change in CHANGES.items()
]
