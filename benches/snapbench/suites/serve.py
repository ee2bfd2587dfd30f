"""Serving from the page cache beside nginx: the server on one core and wrk on another."""

from collections.abc import Callable
from functools import partial

from harness.credentials import Credentials

from ..case import Case
from ..datasets import MIB
from ..lab import Lab
from ..report import Row, Series, Target
from ..sampling import interleave
from ..servers import nginx, snapgate
from ..tools import NGINX, OPENSSL, WRK
from ..workloads import WORKLOADS, Workload
from ..wrk import Burst, Load

# wrk stops on a tenth of a second, so these become 0.4 s and 0.1 s.
BURST_SECONDS = 0.35
WARM_UP_SECONDS = 0.05
# Every burst begins with its connections' handshakes, which should be little of it.
EXTRA_SECONDS_WITH_TLS = 0.4
# The least rate that is wanted, as a multiple of nginx's.
LEADS = {"16k": 1, "128k": 1, "64m": 2}
LEAD_WITH_TLS = 1.2
UNREACHED = "100GiB"
"""A throttle that is on, and that loopback never reaches."""


def measure(workload: Workload, lead: float, lab: Lab, secure: bool = False) -> list[Row]:
    data = lab.dataset(workload.shape)
    tls = Credentials(lab.directory("tls")) if secure else None
    title = f"{workload.title} over TLS" if secure else workload.title
    extra = EXTRA_SECONDS_WITH_TLS if secure else 0
    core = lab.server_core
    with snapgate(lab, data, core, tls=tls) as gateway, nginx(lab, data, core, tls) as peer:
        loads = [Load(lab, server, workload) for server in (gateway, peer)]
        for load in loads:
            load.burst(WARM_UP_SECONDS + extra)
        bursts = [partial(load.burst, BURST_SECONDS + extra) for load in loads]
        ours, theirs = interleave(bursts, rounds=5 if lab.quick else 15)

    def row(what: str, unit: str, figure: Callable[[Burst], float], target: Target | None) -> Row:
        rival = Series("nginx", list(map(figure, theirs)))
        return Row(f"Serve {title}: {what}", unit, list(map(figure, ours)), target, rival)

    unit, size = ("MB/s", 10**6) if workload.body_size > MIB else ("req/s", workload.body_size)
    return [
        row("rate", unit, lambda burst: burst.bytes_per_second / size, Target("at least", lead)),
        row("server CPU", "ms/GB", _cpu_ms_per_gb, None),
    ]


def _cpu_ms_per_gb(burst: Burst) -> float:
    return burst.server_cpu_seconds * 1e3 / (burst.body_bytes / 1e9)


def measure_idle_throttle(lab: Lab) -> list[Row]:
    workload = WORKLOADS["16k"]
    start = partial(snapgate, lab, lab.dataset(workload.shape), lab.server_core)
    with start([f"--throttle={UNREACHED}"]) as throttled, start() as free:
        loads = [Load(lab, server, workload) for server in (throttled, free)]
        bursts = interleave([partial(load.burst, BURST_SECONDS) for load in loads], rounds=5)
    ours, theirs = ([b.bytes_per_second / workload.body_size for b in each] for each in bursts)
    work = f"Serve {workload.title}, throttle on but not reached"
    return [Row(work, "req/s", ours, None, Series("throttle off", theirs))]


CASES = (
    [
        Case(f"serve/{name}", partial(measure, workload, LEADS[name]), (WRK, NGINX))
        for name, workload in WORKLOADS.items()
    ]
    + [
        Case(
            f"tls/{name}",
            partial(measure, workload, LEAD_WITH_TLS, secure=True),
            (WRK, NGINX, OPENSSL),
        )
        for name, workload in WORKLOADS.items()
    ]
    + [Case("throttle/idle-serve", measure_idle_throttle, (WRK,))]
)
