"""The other subcommands and the routes that read a whole snapshot, each beside a local tool.

Times include starting the process, and each sample has a new gateway. `cp`, `tar`, `b3sum` and
`du` are floors: they do less, with no second process to ask. `verify --against` hashes two copies
and `b3sum` one. `verify` and `plan-restore` stand beside the fastest of three settings of
`b3sum --check`.
"""

import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import replace
from functools import partial

from ..backups import backup_of, time_check
from ..case import Case
from ..copiers import (
    CP,
    FIRST_FETCH,
    QUIET_CURL,
    Copier,
    Sampler,
    fetch_command,
    from_new_gateways,
    local,
    synced,
)
from ..copying import Copy, Job
from ..datasets import EXACT, KIB, LARGE_FILES, RESTORED, REWRITTEN, VOTER, Dataset, Shape
from ..errors import BenchError
from ..lab import Lab
from ..process import Command, run_timed
from ..race import milliseconds, sample
from ..report import Row, Series, Target
from ..sampling import interleave
from ..servers import snapgate
from ..tools import B3SUM, CURL
from .fetch import EIGHT_FILES, MANY_FILES, ONE_FILE

FEW_FILES = Shape(4, 16 * KIB)
BY_BYTES = (FEW_FILES, LARGE_FILES)
BY_FILES = (FEW_FILES, MANY_FILES)
BACKUPS = (EIGHT_FILES, ONE_FILE, MANY_FILES, FEW_FILES)

NO_VOTER = "127.0.0.1:8084"
RECORD_ROUNDS = 60
"""Single fetches differ by a tenth or more, and the medians must show a twentieth."""
CHECK_ROUNDS = 16
B3SUM_SETTINGS = ((), ("--num-threads=1",), ("--no-mmap", "--num-threads=1"))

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


@contextmanager
def _restoring(job: Job) -> Iterator[Sampler]:
    raft_meta = job.store.with_name("raft_meta")
    flags = [f"--peers={VOTER}", f"--raft-meta={raft_meta.name}"]
    with backup_of(job.lab, job.source) as backup:
        command: Command = [job.lab.binary, "restore", backup.store, job.store, *flags]

        def restore() -> Copy:
            copy = replace(job, source=backup).time("restore", lambda _: [command], RESTORED)
            # It lies beside the store, where the next restore would find it.
            shutil.rmtree(raft_meta)
            return copy

        yield restore


def _seed(job: Job, port: int) -> Sequence[Command]:
    return [[*fetch_command(job, port), f"--node={NO_VOTER}"]]


def measure_record(lab: Lab) -> list[Row]:
    """A seed is the same fetch with no record."""
    seed = from_new_gateways("a seed", _seed, EXACT)
    rows = []
    for shape in (EIGHT_FILES, MANY_FILES):
        job = Job(lab, lab.dataset(shape))
        rounds = job.rounds if lab.quick else RECORD_ROUNDS
        ours, theirs = map(milliseconds, sample([(FIRST_FETCH, job), (seed, job)], rounds))
        work = f"Fetch {shape} as a backup, with its record"
        rows.append(Row(work, "ms", ours, Target("at most", 1.05), Series(seed.name, theirs)))
    return rows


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


def _inspect(lab: Lab, data: Dataset) -> float:
    return _read(lab, data, [lab.binary, "inspect", data.store])[0]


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


def measure_check(subcommand: str, target: Target | None, lab: Lab) -> list[Row]:
    """Which of b3sum's settings is best depends on the files' sizes, so all of them run."""
    rows = []
    for shape in BACKUPS:
        with backup_of(lab, lab.dataset(shape)) as backup:
            ours, *theirs = _race_b3sum(subcommand, lab, backup)
        work = f"`{subcommand}` of a backup of {shape}"
        rows.append(Row(work, "ms", ours.samples, target, min(theirs, key=lambda s: s.figure)))
    return rows


def _race_b3sum(subcommand: str, lab: Lab, backup: Dataset) -> list[Series]:
    sums = lab.directory("b3sum") / "sums"
    sums.write_bytes(subprocess.check_output(["b3sum", *backup.entries], cwd=backup.snapshot))

    def ours() -> float:
        backup.warm()
        return time_check(lab, subcommand, backup)

    def theirs(*flags: str) -> float:
        return _read(lab, backup, ["b3sum", "--check", "--quiet", *flags, sums])[0]

    contenders: dict[str, Callable[[], float]] = {subcommand: ours}
    for flags in B3SUM_SETTINGS:
        contenders[f"`{' '.join(['b3sum --check', *flags])}`"] = partial(theirs, *flags)
    # From the snapshot's directory, b3sum has the shortest paths to resolve.
    with chdir(backup.snapshot):
        samples = interleave(list(contenders.values()), 3 if lab.quick else CHECK_ROUNDS)
    return list(map(Series, contenders, samples))


HASHER, LISTER = ("`b3sum`", _b3sum), ("`du`", _list)
COPIES = (
    ("archive", "`/archive` into tar", from_new_gateways("", _archive, EXACT), local("tar", _tar)),
    ("create", "`create`", local("create", _create, REWRITTEN), CP),
    ("restore", "`restore`", Copier("`restore`", _restoring), CP),
)
READS: Sequence[tuple[str, str, Timing, tuple[str, Timing], Sequence[Shape]]] = (
    ("checksums", "`/checksums` with curl", _checksums, HASHER, BY_BYTES),
    ("verify-against", "`verify --against`", _verify_against, HASHER, BY_BYTES),
    ("inspect", "`inspect`", _inspect, LISTER, BY_FILES),
)

CASES = [
    Case(f"command/{name}", partial(measure_copy, work, ours, peer), (CURL,))
    for name, work, ours, peer in COPIES
] + [
    Case(f"command/{name}", partial(measure_read, work, ours, peer, shapes), (CURL, B3SUM))
    for name, work, ours, peer, shapes in READS
]
CASES += [
    Case("command/verify", partial(measure_check, "verify", Target("at most", 1)), (B3SUM,)),
    Case("command/plan-restore", partial(measure_check, "plan-restore", None), (B3SUM,)),
    Case("command/record", measure_record),
]
