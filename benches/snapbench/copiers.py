"""The programs that copy a snapshot, each with its server and its best settings."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial

from . import servers
from .copying import Copy, Job
from .process import Command
from .servers import HOST, RSYNC_MODULE
from .tools import CURL, NGINX, RCLONE, RSYNC, Tool

Sampler = Callable[[], Copy]


@dataclass(frozen=True)
class Copier:
    """`start` brings up what the copier needs for a job, and gives a way to copy once."""

    name: str
    start: Callable[[Job], AbstractContextManager[Sampler]]
    tools: tuple[Tool, ...] = ()


def fetch_command(job: Job, port: int) -> Command:
    return [job.lab.binary, "fetch", f"http://{HOST}:{port}", job.store]


def _fetch(job: Job, port: int) -> Copy:
    return job.time_from(port, "snapgate", lambda near: [fetch_command(job, near)])


@contextmanager
def _from_new_gateways(job: Job) -> Iterator[Sampler]:
    def copy() -> Copy:
        with servers.snapgate(job.lab, job.source, core=None) as gateway:
            return _fetch(job, gateway.port)

    yield copy


@contextmanager
def _from_used_gateway(job: Job) -> Iterator[Sampler]:
    with servers.snapgate(job.lab, job.source, core=None) as gateway:
        _fetch(job, gateway.port)
        yield partial(_fetch, job, gateway.port)


SNAPGATE = (Copier("first fetch", _from_new_gateways), Copier("later fetch", _from_used_gateway))


def _synced(job: Job, command: Command) -> list[Command]:
    """One sync at the end, which costs a peer far less than its own option of one a file."""
    return [command, ["sync", "--file-system", job.store]]


def rclone(*flags: str) -> Copier:
    @contextmanager
    def start(job: Job) -> Iterator[Sampler]:
        command: Command = [RCLONE.install(), "copy", ":http:", job.snapshot, "--config="]
        command = [*command, "--inplace", "--no-check-dest", "--ignore-checksum"]
        command = [*command, "--local-no-set-modtime", *flags]

        def commands(port: int) -> Sequence[Command]:
            return _synced(job, [*command, f"--http-url=http://{HOST}:{port}"])

        with servers.nginx(job.lab, job.source, core=None) as server:
            yield partial(job.time_from, server.port, "rclone", commands)

    return Copier("rclone", start, (RCLONE, NGINX))


def rsync(*flags: str) -> Copier:
    """With an old snapshot, rsync links to its files or takes them as the basis of its delta."""

    @contextmanager
    def start(job: Job) -> Iterator[Sampler]:
        command = ["rsync", "--recursive", *flags]
        command += [f"--link-dest=../{job.old.snapshot.name}"] if job.old else ["--inplace"]

        def commands(port: int) -> Sequence[Command]:
            return _synced(job, [*command, f"rsync://{HOST}:{port}/{RSYNC_MODULE}/", job.snapshot])

        with servers.rsync_daemon(job.lab, job.source) as port:
            yield partial(job.time_from, port, "rsync", commands)

    return Copier(f"`{' '.join(['rsync', *flags])}`", start, (RSYNC,))


def curl(connections: int) -> Copier:
    @contextmanager
    def start(job: Job) -> Iterator[Sampler]:
        config = job.lab.directory("curl") / "urls"
        command: Command = [
            *("curl", "--disable", "--fail", "--no-progress-meter", "--noproxy", HOST),
            *("--create-dirs", "--output-dir", job.snapshot, "--remote-name-all"),
            *("--parallel", "--parallel-immediate", "--parallel-max", str(connections)),
            *("--config", config),
        ]

        def commands(port: int) -> Sequence[Command]:
            urls = (f'url = "http://{HOST}:{port}/{name}"\n' for name in job.source.entries)
            config.write_text("".join(urls))
            return _synced(job, command)

        with servers.nginx(job.lab, job.source, core=None) as server:
            yield partial(job.time_from, server.port, "curl", commands)

    return Copier("`curl -Z`", start, (CURL, NGINX))


@contextmanager
def _locally(job: Job) -> Iterator[Sampler]:
    # A file system that shares extents would write nothing, and that is no floor for a copy.
    command: Command = ["cp", "--recursive", "--reflink=never", job.source.snapshot, job.snapshot]
    yield partial(job.time, "cp", _synced(job, command))


CP = Copier("`cp`", _locally)
