"""A whole snapshot into an empty store over loopback, with its sync.

A first fetch meets a gateway that has hashed nothing yet, and a later one a gateway that has
served the snapshot before.
"""

from collections.abc import Sequence
from functools import partial

from ..case import Case
from ..copiers import CP, curl, rclone, rsync
from ..copying import Job
from ..datasets import KIB, MIB, Shape
from ..lab import Lab
from ..race import Rival, outrun, race, tools_of
from ..report import Row, Target

EIGHT_FILES = Shape(8, 64 * MIB)
ONE_FILE = Shape(1, 512 * MIB)
MANY_FILES = Shape(5000, 16 * KIB)

NEAR_CP = Rival(CP, Target("at most", 1.25))
PARALLEL_CURL = curl(connections=8)
AHEAD_OF_RCLONE = outrun(rclone(), 1.5)
LARGE_RIVALS = (AHEAD_OF_RCLONE, outrun(rsync("-W"), 2.5), NEAR_CP)
SMALL_RIVALS = (
    outrun(PARALLEL_CURL, 2),
    outrun(rclone("--transfers=8", "--http-no-head", "--buffer-size=0"), 2),
    outrun(rsync("-W"), 2),
)


def measure(shape: Shape, rivals: Sequence[Rival], lab: Lab) -> list[Row]:
    return race(f"Fetch {shape}", Job(lab, lab.dataset(shape)), rivals)


CASES = [
    Case(f"fetch/{name}", partial(measure, shape, rivals), tools_of(rivals))
    for name, shape, rivals in (
        ("8x64m", EIGHT_FILES, LARGE_RIVALS),
        ("512m", ONE_FILE, LARGE_RIVALS),
        ("5000x16k", MANY_FILES, SMALL_RIVALS),
    )
]
