"""Compressible records over a link that is slower than either end.

A proxy on loopback sets the link's rate.
"""

from ..case import Case
from ..contents import records
from ..copiers import rclone, rsync
from ..copying import Job
from ..datasets import KIB, MIB, Shape
from ..lab import Lab
from ..proxy import Link
from ..race import outrun, race, tools_of
from ..report import Row

SHAPES = (Shape(3, 64 * MIB, records), Shape(14, 4 * MIB, records), Shape(128, 64 * KIB, records))
RATE = 100e6
RIVALS = (outrun(rclone(), 5), outrun(rsync("-z", "--zc=zstd", "--zl=1"), 1.2))


def measure(lab: Lab) -> list[Row]:
    size = sum(shape.files * shape.file_size for shape in SHAPES)
    work = f"Fetch {size // MIB} MiB of records at {RATE / 1e6:g} MB/s"
    return race(work, Job(lab, lab.dataset(*SHAPES), link=Link(RATE)), RIVALS)


CASES = [Case("link/compressible", measure, tools_of(RIVALS))]
