"""Peak resident memory: the gateway's under many fast or slow clients, fetch's and verify's.

The 256 downloads start from a cold cache. A slow client sends one request, on a connection with
tiny buffers, and reads one byte.
"""

import json
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice

from harness.credentials import Credentials
from harness.wait import PATIENCE

from ..backups import backup_of, time_check
from ..case import Case
from ..contents import looped_noise
from ..copiers import CP, fetch_command, from_new_gateways
from ..copying import Job
from ..datasets import BACKED_UP, GIB, KIB, LARGE_FILES, MIB, Shape, write_store
from ..downloads import downloading
from ..lab import Lab
from ..process import counter
from ..race import milliseconds, sample
from ..report import Row, Series, Target
from ..servers import HOST, Server, snapgate
from ..tools import OPENSSL, TIME
from .fetch import NEAR_CP
from .scale import BYTES

HUGE = Shape(1, 8 * GIB, looped_noise)
DOWNLOADS = 256
TARGET = Target("under", 64)
MANY_FILES = Shape(14_000, 16)
MOST_FILES = Shape(250_000, 16)


def target_for(shape: Shape) -> Target:
    return Target("under", 64 + 500 * shape.files // MIB)


@dataclass(frozen=True)
class SlowClients:
    """Clients that send one request and then read nothing. `{id}` is an open reader's."""

    name: str
    count: int
    shape: Shape
    request: str
    body: str = ""
    tls: bool = False

    def measure(self, lab: Lab) -> list[Row]:
        tls = Credentials(lab.directory("tls")) if self.tls else None
        with snapgate(lab, lab.dataset(self.shape), None, tls=tls) as gateway, ExitStack() as held:
            line = self.request.format(id=gateway.open_files().rpartition("/")[2])
            head = f"{line} HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {len(self.body)}\r\n\r\n"
            clients = []
            # Past its limits the gateway closes connections.
            for _ in range(self.count):
                with suppress(ConnectionError):
                    clients.append(held.enter_context(narrow_connection(gateway)))
                    clients[-1].sendall((head + self.body).encode())
            for client in clients:
                with suppress(ConnectionError):
                    client.recv(1)
            # Time for the responses to fill their sockets.
            time.sleep(1)
            peak = counter(gateway.process, "status", "VmHWM") * KIB
        work = f"Peak resident memory, {self.count:,} slow clients: {self.name} of {self.shape}"
        return [Row(work, "MiB", [peak / MIB], target_for(self.shape))]


def narrow_connection(gateway: Server) -> socket.socket:
    """A connection whose kernel buffers are full after a few KiB, as on a slow network."""
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2 * KIB)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
    client.settimeout(PATIENCE)
    client.connect((HOST, gateway.port))
    return gateway.trust.wrap_socket(client, server_hostname=HOST) if gateway.tls else client


def blocks(zstd: int) -> str:
    whole = {"file": 0, "offset": 0, "count": LARGE_FILES.file_size, "block": 256 * KIB}
    return json.dumps({"ranges": [whole], "zstd": zstd})


SLOW_CLIENTS = [
    SlowClients("manifests", 120, MANY_FILES, "POST /readers"),
    SlowClients("tars", 120, MANY_FILES, "GET /archive"),
    SlowClients("checksums", 120, MANY_FILES, "GET /readers/{id}/checksums"),
    SlowClients("listings", 16, MOST_FILES, "GET /snapshots"),
    SlowClients("metas", 120, MOST_FILES, "GET /readers/{id}/meta"),
    SlowClients("files", 4000, LARGE_FILES, "GET /files/{id}/000000.sst"),
    SlowClients("tls", 1000, LARGE_FILES, "GET /files/{id}/000000.sst", tls=True),
    SlowClients("blocks", 1000, LARGE_FILES, "POST /readers/{id}/blocks", blocks(zstd=0)),
    SlowClients("zstd", 1000, LARGE_FILES, "POST /readers/{id}/blocks", blocks(zstd=3)),
]


def measure_gateway(lab: Lab) -> list[Row]:
    data = lab.dataset(LARGE_FILES)
    # Not pinned: the gateway starts as many threads as it would for an operator.
    with snapgate(lab, data, core=None) as gateway:
        paths = [f"{gateway.open_files()}/{name}" for name in islice(cycle(data.names), DOWNLOADS)]
        # Cached bytes need no buffer, so a warm start would miss the costly path.
        data.evict()
        with downloading(gateway, paths):
            time.sleep(1 if lab.quick else 3)
            peak = counter(gateway.process, "status", "VmHWM") * KIB
    work = f"Peak resident memory, {DOWNLOADS} downloads"
    return [Row(work, "MiB", [peak / MIB], TARGET)]


def measure_fetch(lab: Lab) -> list[Row]:
    rows = []
    for shape in BYTES:
        fetch = WeighedFetch(lab)
        sample([(fetch.copier, Job(lab, lab.dataset(shape)))], lab.long_rounds)
        rows.append(fetch.row(shape))
    return rows


def measure_most_files(lab: Lab) -> list[Row]:
    fetch = WeighedFetch(lab)
    sample([(fetch.copier, Job(lab, lab.dataset(MOST_FILES)))], lab.long_rounds)
    return [fetch.row(MOST_FILES)]


def measure_huge(lab: Lab) -> list[Row]:
    """One run gives the time and the memory, since each sample takes many seconds."""
    fetch = WeighedFetch(lab)
    with lab.passing_directory("store") as store:
        job = Job(lab, write_store(store, [HUGE]))
        copies = sample([(fetch.copier, job), (CP, job)], lab.long_rounds)
    ours, floor = map(milliseconds, copies)
    timed = Row(f"Fetch {HUGE}", "ms", ours, NEAR_CP.target, Series(CP.name, floor), "first")
    return [timed, fetch.row(HUGE)]


def measure_verify(shape: Shape, lab: Lab) -> list[Row]:
    scales = Scales(lab, "verifying a backup of")
    with (
        lab.passing_directory("store") as store,
        backup_of(lab, write_store(store, [shape])) as backup,
    ):
        for _ in range(lab.long_rounds):
            time_check(lab, "verify", backup, scales.launcher)
    return [scales.row(shape)]


class Scales:
    """Notes the peak memory of each command that `launcher` starts."""

    def __init__(self, lab: Lab, doing: str) -> None:
        self._doing = doing
        self._peaks = lab.directory("time") / "peaks"
        # A child's peak starts from its parent's size, so a small parent must do the asking.
        self.launcher = ["time", "--format=%M", "--append", f"--output={self._peaks}"]

    def row(self, shape: Shape) -> Row:
        peaks = [int(line) * KIB / MIB for line in self._peaks.read_text().split()]
        return Row(f"Peak resident memory, {self._doing} {shape}", "MiB", peaks, target_for(shape))


class WeighedFetch(Scales):
    """First fetches that note their peak memory."""

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab, "fetching")
        self.copier = from_new_gateways(
            "first", lambda job, port: [[*self.launcher, *fetch_command(job, port)]], BACKED_UP
        )


CASES = [
    Case(f"memory/{DOWNLOADS}", measure_gateway),
    *(Case(f"memory/{slow.name}", slow.measure, (OPENSSL,)) for slow in SLOW_CLIENTS),
    Case("memory/250k", measure_most_files, (TIME,)),
    Case("memory/fetch", measure_fetch, (TIME,)),
    Case("memory/8g", measure_huge, (TIME,)),
    Case("memory/verify-8g", partial(measure_verify, HUGE), (TIME,)),
    Case("memory/verify-250k", partial(measure_verify, MOST_FILES), (TIME,)),
]
