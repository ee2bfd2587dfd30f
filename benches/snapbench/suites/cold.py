"""A snapshot that starts outside the page cache: the time, and how much of it stays cached.

The source is evicted before each sample, and `fincore` measures what is cached after it.
"""

from functools import partial

from ..case import Case
from ..copiers import CP, SNAPGATE
from ..copying import Job
from ..datasets import Shape
from ..lab import Lab
from ..race import Rival, sample, time_rows, tools_of
from ..report import Row, Series
from ..tools import FINCORE
from .fetch import AHEAD_OF_RCLONE, EIGHT_FILES, MANY_FILES, NEAR_CP, PARALLEL_CURL


def measure(shape: Shape, from_nginx: Rival, cp: Rival, lab: Lab) -> list[Row]:
    job = Job(lab, lab.dataset(shape), cold=True)
    copiers = (*SNAPGATE, from_nginx.copier, cp.copier)
    copies = sample([(copier, job) for copier in copiers], lab.long_rounds)
    ours, _, theirs, _ = ([100 * copy.left_cached for copy in each] for each in copies)
    share = f"Share of a cold {shape} left in the page cache by a fetch"
    return [
        *time_rows(f"Fetch {shape}, cold", copies, [from_nginx, cp]),
        Row(share, "%", ours, None, Series("nginx", theirs)),
    ]


CASES = [
    Case(f"cold/{name}", partial(measure, shape, *rivals), (FINCORE, *tools_of(rivals)))
    for name, shape, rivals in (
        ("8x64m", EIGHT_FILES, (AHEAD_OF_RCLONE, NEAR_CP)),
        ("5000x16k", MANY_FILES, (Rival(PARALLEL_CURL), Rival(CP))),
    )
]
