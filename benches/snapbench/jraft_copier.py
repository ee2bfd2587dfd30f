"""JRaft's own snapshot copier as a contender, by way of the program in benches/jraft."""

import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from harness.java import classpath, java
from harness.process import REPOSITORY, Process

from .copiers import Copier, Sampler
from .copying import Job
from .datasets import KIB, MIB, REWRITTEN, Shape, size_text
from .live_cluster import JRAFT_VERSION
from .process import COPY_PATIENCE, failure
from .servers import HOST
from .tools import JAVA, MAVEN

PROJECT = REPOSITORY / "benches" / "jraft"
WARM_UP = (Shape(2, 32 * MIB), Shape(300, 16 * KIB))


def jraft(request_size: int | None = None) -> Copier:
    """With default settings, or tuned to move `request_size` bytes a request."""
    # The request size alone makes it slower: the server's buffer grows a KiB at a time.
    settings = ("maxByteCountPerRpc", "jraft.byte_buf.size") if request_size else ()
    flags = tuple(f"-D{setting}={request_size}" for setting in settings)

    @contextmanager
    def start(job: Job) -> Iterator[Sampler]:
        home = job.lab.directory("jraft")
        command = [*java(classpath(PROJECT, JRAFT_VERSION), home, flags), "snapgate.bench.Copier"]
        with Process(command, home / "JRaft.log") as jvm:
            ports = jvm.wait_for(
                lambda: re.search(r"ports (\d+) (\d+)\.", jvm.output()), "its ports"
            )
            files, control = map(int, ports.groups())

            def sampler(of: Job) -> Sampler:
                copy = partial(_copy, jvm, control, of)
                return partial(of.time_call, files, "JRaft", copy, REWRITTEN)

            sampler(Job(job.lab, job.lab.dataset(*WARM_UP)))()
            yield sampler(job)

    tuning = f"tuned to {size_text(request_size)}" if request_size else "default"
    return Copier(f"JRaft, {tuning}", start, (JAVA, MAVEN))


def _copy(jvm: Process, control: int, job: Job, port: int) -> None:
    with suppress(OSError), socket.create_connection((HOST, control), COPY_PATIENCE) as caller:
        caller.sendall(f"{job.source.store}\n{job.store}\n{port}\n".encode())
        if caller.recv(2, socket.MSG_WAITALL) == b"ok":
            return
    raise failure(jvm, "did not finish its copy")
