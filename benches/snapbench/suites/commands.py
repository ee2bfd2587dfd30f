"""The other subcommands and the routes that read a whole snapshot, each beside a local tool."""

import shlex
from collections.abc import Callable, Sequence
from functools import partial

from ..case import Case
from ..copiers import CP, QUIET_CURL, Copier, from_new_gateways, local, synced
from ..copying import Job
from ..datasets import KIB, LARGE_FILES, Dataset, Shape
from ..errors import BenchError
from ..lab import Lab
from ..process import Command, run_timed
from ..race import milliseconds, sample
from ..report import Row, Series
from ..sampling import interleave
from ..servers import snapgate
from ..tools import B3SUM, CURL
from .fetch import MANY_FILES

FEW_FILES = Shape(4, 16 * KIB)
BY_BYTES = (FEW_FILES, LARGE_FILES)
BY_FILES = (FEW_FILES, MANY_FILES)

Timing = Callable[[Lab, Dataset], float]


def _into_tar(job: Job, archiver: Command, *flags: str) -> Sequence[Command]:
    unpack: Command = ["tar", "-x", "-b128", "-C", job.store, *flags]
    pipeline = " | ".join(shlex.join(map(str, side)) for side in (archiver, unpack))
    return synced(job, ["bash", "-o", "pipefail", "-c", pipeline])


def _archive(job: Job, port: int) -> Sequence[Command]:
    return _into_tar(job, [*QUIET_CURL, f"{job.url(port)}/archive"], "--strip-components=1")


def _tar(job: Job) -> Sequence[Command]:
    return _into_tar(job, ["tar", "-c", "-b128", "-C", job.source.store, job.snapshot.name])


def _create(job: Job) -> Sequence[Command]:
    # The application's files alone, without the meta.
    files = job.lab.directory("checkpoint")
    for name in job.source.names:
        (files / name).hardlink_to(job.source.snapshot / name)
    position = [f"--index={job.source.index}", "--term=1"]
    return [[job.lab.binary, "create", job.store, "--from", files, *position]]


def _restore(job: Job) -> Sequence[Command]:
    return [[job.lab.binary, "restore", job.source.store, job.store]]


def measure_copy(work: str, ours: Copier, peer: Copier, lab: Lab) -> list[Row]:
    rows = []
    for shape in BY_BYTES:
        job = Job(lab, lab.dataset(shape))
        mine, theirs = map(milliseconds, sample([(ours, job), (peer, job)], job.rounds))
        rows.append(Row(work, "ms", mine, None, Series(peer.name, theirs), str(shape)))
    return rows


def _read(lab: Lab, data: Dataset, command: Command) -> tuple[float, str]:
    data.warm()
    return run_timed("command", command, lab.scratch)


def _hashes(lab: Lab, data: Dataset) -> tuple[float, str]:
    return _read(lab, data, ["b3sum", *(data.snapshot / name for name in data.entries)])


def _b3sum(lab: Lab, data: Dataset) -> float:
    return _hashes(lab, data)[0]


def _checksums(lab: Lab, data: Dataset) -> float:
    with snapgate(lab, data, core=None) as gateway:
        reader = gateway.open_files().replace("/files/", "/readers/")
        elapsed, listing = _read(lab, data, [*QUIET_CURL, f"{gateway.url}{reader}/checksums"])
    if set(listing.split()[::2]) != set(_hashes(lab, data)[1].split()[::2]):
        raise BenchError("/checksums disagrees with b3sum")
    return elapsed


def _verify_against(lab: Lab, data: Dataset) -> float:
    with snapgate(lab, data, core=None) as gateway:
        return _read(lab, data, [lab.binary, "verify", data.store, "--against", gateway.url])[0]


def _subcommand(name: str, lab: Lab, data: Dataset) -> float:
    return _read(lab, data, [lab.binary, name, data.store])[0]


def _list(lab: Lab, data: Dataset) -> float:
    return _read(lab, data, ["du", "--summarize", data.store])[0]


def measure_read(
    work: str, ours: Timing, peer: tuple[str, Timing], shapes: Sequence[Shape], lab: Lab
) -> list[Row]:
    rows = []
    for shape in shapes:
        timings = [partial(timing, lab, lab.dataset(shape)) for timing in (ours, peer[1])]
        mine, theirs = interleave(timings, rounds=5)
        rows.append(Row(work, "ms", mine, None, Series(peer[0], theirs), str(shape)))
    return rows


HASHER, LISTER = ("`b3sum`", _b3sum), ("`du`", _list)
COPIES = (
    ("archive", "`/archive` into tar", from_new_gateways("", _archive), local("tar", _tar)),
    ("create", "`create`", local("create", _create, rewrites_meta=True), CP),
    ("restore", "`restore`", local("restore", _restore, rewrites_meta=True), CP),
)
READS: Sequence[tuple[str, str, Timing, tuple[str, Timing], Sequence[Shape]]] = (
    ("checksums", "`/checksums` with curl", _checksums, HASHER, BY_BYTES),
    ("verify-against", "`verify --against`", _verify_against, HASHER, BY_BYTES),
    ("verify", "`verify`", partial(_subcommand, "verify"), LISTER, BY_FILES),
    ("inspect", "`inspect`", partial(_subcommand, "inspect"), LISTER, BY_FILES),
)

CASES = [
    Case(f"command/{name}", partial(measure_copy, work, ours, peer), (CURL,))
    for name, work, ours, peer in COPIES
] + [
    Case(f"command/{name}", partial(measure_read, work, ours, peer, shapes), (CURL, B3SUM))
    for name, work, ours, peer, shapes in READS
]
