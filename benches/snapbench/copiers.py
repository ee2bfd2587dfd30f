"""The programs that copy a snapshot, each with its server and its best settings."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from . import servers
from .copying import Copy, Job
from .datasets import BACKED_UP, EXACT, Form
from .process import Command
from .servers import HOST, RSYNC_MODULE, Snapgate
from .tools import CURL, NGINX, RCLONE, RSYNC, Tool

Sampler = Callable[[], Copy]


@dataclass(frozen=True)
class Copier:
    """`start` brings up what the copier needs for a job, and gives a way to copy once."""

    name: str
    start: Callable[[Job], AbstractContextManager[Sampler]]
    tools: tuple[Tool, ...] = ()


def _credentials(job: Job) -> list[str]:
    return [f"--token-file={job.tls.token_file}"] if job.tls else []


def gateway_for(job: Job) -> AbstractContextManager[Snapgate]:
    flags = [f"--throttle={job.throttle}", *_credentials(job)]
    return servers.snapgate(job.lab, job.source, None, flags, job.tls)


def fetch_command(job: Job, port: int) -> Command:
    trust = [f"--tls-ca={job.tls.ca}"] if job.tls else []
    return [job.lab.binary, "fetch", job.url(port), job.store, *trust, *_credentials(job)]


def _fetch(job: Job, port: int) -> Sequence[Command]:
    return [fetch_command(job, port)]


def from_new_gateways(
    name: str, commands: Callable[[Job, int], Sequence[Command]], form: Form
) -> Copier:
    """A client that always meets a gateway which has hashed nothing yet."""

    @contextmanager
    def start(job: Job) -> Iterator[Sampler]:
        def copy() -> Copy:
            with gateway_for(job) as gateway:
                return job.time_from(gateway.port, "snapgate", commands, form)

        yield copy

    return Copier(name, start)


@contextmanager
def _from_used_gateway(job: Job) -> Iterator[Sampler]:
    with gateway_for(job) as gateway:
        replace(job, replicas=1).time_from(gateway.port, "snapgate", _fetch, BACKED_UP)
        yield partial(job.time_from, gateway.port, "snapgate", _fetch, BACKED_UP)


FIRST_FETCH = from_new_gateways("first", _fetch, BACKED_UP)
SNAPGATE = (FIRST_FETCH, Copier("later", _from_used_gateway))


def synced(job: Job, command: Command) -> list[Command]:
    """One sync at the end, which costs a peer far less than its own option of one a file."""
    return [command, ["sync", "--file-system", job.store]]


def _from_nginx(
    name: str, tool: Tool, label: str, command: Callable[[Job, int], Command]
) -> Copier:
    @contextmanager
    def start(job: Job) -> Iterator[Sampler]:
        with servers.nginx(job.lab, job.source, None, job.tls) as server:
            yield partial(
                job.time_from, server.port, name, lambda job, port: synced(job, command(job, port))
            )

    return Copier(label, start, (tool, NGINX))


def rclone(*flags: str) -> Copier:
    def command(job: Job, port: int) -> Command:
        return [
            *(RCLONE.install(), "copy", ":http:", job.snapshot, f"--http-url={job.url(port)}"),
            *("--config=", "--inplace", "--no-check-dest", "--ignore-checksum"),
            *("--local-no-set-modtime", *flags),
            *([f"--ca-cert={job.tls.ca}"] if job.tls else []),
        ]

    return _from_nginx("rclone", RCLONE, "rclone", command)


def rsync_command(port: int, destination: Path, *flags: str) -> Command:
    return ["rsync", "--recursive", *flags, f"rsync://{HOST}:{port}/{RSYNC_MODULE}/", destination]


def rsync(*flags: str) -> Copier:
    """With an old snapshot, rsync links to its files or takes them as the basis of its delta."""

    def commands(job: Job, port: int) -> Sequence[Command]:
        basis = f"--link-dest=../{job.old.snapshot.name}" if job.old else "--inplace"
        return synced(job, rsync_command(port, job.snapshot, *flags, basis))

    @contextmanager
    def start(job: Job) -> Iterator[Sampler]:
        with servers.rsync_daemon(job.lab, job.source.snapshot) as port:
            yield partial(job.time_from, port, "rsync", commands)

    return Copier(f"`{' '.join(['rsync', *flags])}`", start, (RSYNC,))


QUIET_CURL = ("curl", "--disable", "--fail", "--no-progress-meter", "--noproxy", HOST)


def curl(connections: int) -> Copier:
    def command(job: Job, port: int) -> Command:
        config = job.lab.directory("curl") / "urls"
        config.write_text("".join(f'url = "{job.url(port)}/{n}"\n' for n in job.source.entries))
        return [
            *(*QUIET_CURL, "--create-dirs", "--output-dir", job.snapshot, "--remote-name-all"),
            *("--parallel", "--parallel-immediate", "--parallel-max", str(connections)),
            *("--config", config),
        ]

    return _from_nginx("curl", CURL, "`curl -Z`", command)


def local(name: str, commands: Callable[[Job], Sequence[Command]], form: Form = EXACT) -> Copier:
    """A copier that needs no server."""

    @contextmanager
    def start(job: Job) -> Iterator[Sampler]:
        yield partial(job.time, name, commands, form)

    return Copier(f"`{name}`", start)


def _cp(job: Job) -> Sequence[Command]:
    # A file system that shares extents would write nothing, and that is no floor for a copy.
    return synced(job, ["cp", "--recursive", "--reflink=never", job.source.snapshot, job.snapshot])


CP = local("cp", _cp)
