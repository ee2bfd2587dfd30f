"""How much of a cold snapshot stays in the page cache once it has been copied away."""

from ..case import Case
from ..copiers import SNAPGATE, curl
from ..copying import Job
from ..lab import Lab
from ..race import sample
from ..report import Row, Series
from ..tools import FINCORE
from .fetch import EIGHT_FILES, MANY_FILES

FROM_NGINX = curl(connections=8)


def measure(lab: Lab) -> list[Row]:
    rows = []
    for shape in (EIGHT_FILES, MANY_FILES):
        job = Job(lab, lab.dataset(shape), cold=True)
        copies = sample([(SNAPGATE[0], job), (FROM_NGINX, job)], lab.long_rounds)
        ours, theirs = ([100 * copy.left_cached for copy in each] for each in copies)
        work = f"Share of a cold {shape} left in the page cache by a fetch"
        rows.append(Row(work, "%", ours, None, Series("nginx", theirs)))
    return rows


CASES = [Case("cluster/page-cache", measure, (FINCORE, *FROM_NGINX.tools))]
