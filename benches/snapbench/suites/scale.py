"""How a fetch's time grows with ten times the files, or ten times the bytes."""

from functools import partial

from ..case import Case
from ..copiers import SNAPGATE
from ..copying import Job
from ..datasets import KIB, MIB, Shape
from ..lab import Lab
from ..race import milliseconds, sample
from ..report import Row, Series, Target

# The gateway pins each file with a descriptor, and some hosts allow a process only 20,000.
FILES = (Shape(1000, 16 * KIB), Shape(10_000, 16 * KIB))
BYTES = (Shape(8, 16 * MIB), Shape(8, 160 * MIB))


def measure(small: Shape, large: Shape, lab: Lab) -> list[Row]:
    jobs = [Job(lab, lab.dataset(shape)) for shape in (small, large)]
    rows = []
    for copier in SNAPGATE:
        base, grown = map(milliseconds, sample([(copier, job) for job in jobs], jobs[0].rounds))
        peer = Series(str(small), base)
        rows.append(Row(f"Fetch {large}", "ms", grown, Target("at most", 12), peer, copier.name))
    return rows


CASES = [
    Case("scale/files", partial(measure, *FILES)),
    Case("scale/bytes", partial(measure, *BYTES)),
]
