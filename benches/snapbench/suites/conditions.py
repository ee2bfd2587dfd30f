"""A whole snapshot with TLS and a token, under an idle throttle, and to many replicas at once.

With TLS, only snapgate checks a token. A crowd's clients start together, and the time runs until
the last has synced.
"""

from dataclasses import replace

from harness.credentials import Credentials

from ..case import Case
from ..copiers import FIRST_FETCH, rclone
from ..copying import Job
from ..datasets import LARGE_FILES, MIB, Shape
from ..lab import Lab
from ..race import Rival, milliseconds, race, sample, tools_of
from ..report import Row, Series
from ..tools import OPENSSL
from .fetch import PARALLEL_CURL
from .serve import UNREACHED

RCLONE = Rival(rclone())
REPLICAS = 16
CROWD_SHAPE = Shape(8, 8 * MIB)
CROWD_RIVALS = (RCLONE, Rival(PARALLEL_CURL))


def measure_secure(lab: Lab) -> list[Row]:
    job = Job(lab, lab.dataset(LARGE_FILES), tls=Credentials(lab.directory("tls")))
    return race(f"Fetch {LARGE_FILES} with TLS and a token", job, [RCLONE])


def measure_idle_throttle(lab: Lab) -> list[Row]:
    free = Job(lab, lab.dataset(LARGE_FILES))
    entries = [(FIRST_FETCH, job) for job in (replace(free, throttle=UNREACHED), free)]
    ours, theirs = map(milliseconds, sample(entries, free.rounds))
    work = f"Fetch {LARGE_FILES}, throttle on but not reached"
    return [Row(work, "ms", ours, None, Series("throttle off", theirs), FIRST_FETCH.name)]


def measure_crowd(lab: Lab) -> list[Row]:
    job = Job(lab, lab.dataset(CROWD_SHAPE), replicas=REPLICAS)
    work = f"{REPLICAS} replicas fetch {CROWD_SHAPE} at once"
    return race(work, job, CROWD_RIVALS, lab.long_rounds)


CASES = [
    Case("tls/fetch", measure_secure, (OPENSSL, *RCLONE.copier.tools)),
    Case("throttle/idle-fetch", measure_idle_throttle),
    Case(f"crowd/{REPLICAS}", measure_crowd, tools_of(CROWD_RIVALS)),
]
