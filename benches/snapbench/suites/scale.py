"""How a fetch's time grows with ten times the files, the bytes or the stores."""

from contextlib import ExitStack
from functools import partial

from ..case import Case
from ..copying import Job
from ..datasets import BACKED_UP, EXACT, KIB, MIB, Dataset, Shape
from ..lab import Lab
from ..process import Command
from ..race import race_itself
from ..report import Row, Series, Target
from ..sampling import interleave
from ..servers import snapgate
from ..trees import STORES, time_copy, write_stopped_nodes, write_stores

# The gateway pins each file with a descriptor, and some hosts allow a process only 20,000.
FILES = (Shape(1000, 16 * KIB), Shape(10_000, 16 * KIB))
BYTES = (Shape(8, 16 * MIB), Shape(8, 160 * MIB))
FEWER_STORES = STORES // 10
LINEAR = Target("at most", 12)


def measure(small: Shape, large: Shape, lab: Lab) -> list[Row]:
    base, grown = (Job(lab, lab.dataset(shape)) for shape in (small, large))
    return race_itself(f"Fetch {large}", grown, str(small), base, LINEAR)


def measure_stores(lab: Lab) -> list[Row]:
    """Beside a log, fetch must also find out whether each group's node is running."""
    with ExitStack() as stack:
        trees = []
        for count in (FEWER_STORES, STORES):
            root = stack.enter_context(lab.passing_directory("tree"))
            stores = write_stores(lab, root, count)
            trees.append((stores, stack.enter_context(snapgate(lab, root, core=None)).url))
        rows = []
        for how, fetch in (("as backups", _back_up), ("beside stopped braft nodes", _force)):
            base, grown = interleave([partial(fetch, lab, *t) for t in trees], lab.long_rounds)
            peer = Series(f"{FEWER_STORES} stores", base)
            rows.append(Row(f"Fetch {STORES:,} stores {how}", "ms", grown, LINEAR, peer))
    return rows


def _back_up(lab: Lab, stores: list[Dataset], url: str) -> float:
    return time_copy(lab, stores, [[lab.binary, "fetch", url, lab.destinations]], BACKED_UP)


def _force(lab: Lab, stores: list[Dataset], url: str) -> float:
    write_stopped_nodes(lab, stores)
    fetch: Command = [lab.binary, "fetch", url, lab.destinations, "--force"]
    return time_copy(lab, stores, [fetch], EXACT)


CASES = [
    Case("scale/files", partial(measure, *FILES)),
    Case("scale/bytes", partial(measure, *BYTES)),
    Case("scale/stores", measure_stores),
]
