"""A snapshot that starts outside the page cache: the time, and how much of it stays cached."""

from functools import partial

from ..case import Case
from ..copiers import CP, SNAPGATE, Copier, rclone
from ..copying import Job
from ..datasets import Shape
from ..lab import Lab
from ..race import Rival, sample, time_rows
from ..report import Row, Series
from ..tools import FINCORE
from .fetch import EIGHT_FILES, MANY_FILES, PARALLEL_CURL


def measure(shape: Shape, from_nginx: Copier, lab: Lab) -> list[Row]:
    job = Job(lab, lab.dataset(shape), cold=True)
    copies = sample([(copier, job) for copier in (*SNAPGATE, from_nginx, CP)], lab.long_rounds)
    ours, _, theirs, _ = ([100 * copy.left_cached for copy in each] for each in copies)
    share = f"Share of a cold {shape} left in the page cache by a fetch"
    return [
        *time_rows(f"Fetch {shape}, cold", copies, [Rival(from_nginx), Rival(CP)]),
        Row(share, "%", ours, None, Series("nginx", theirs)),
    ]


CASES = [
    Case(f"cold/{name}", partial(measure, shape, copier), (FINCORE, *copier.tools))
    for name, shape, copier in (
        ("8x64m", EIGHT_FILES, rclone()),
        ("5000x16k", MANY_FILES, PARALLEL_CURL),
    )
]
