"""What a benchmark needs of a child process beyond the harness: its core, and what it costs."""

import json
import os
import resource
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness.process import Process

from .errors import BenchError

Command = Sequence[str | Path]

COPY_PATIENCE = 600.0
"""Seconds. JRaft's copier and the 8 GiB row can take minutes on a slow disk."""


@contextmanager
def pinned(core: int | None) -> Iterator[None]:
    """Keep this thread on `core`. Threads and processes started meanwhile stay there for good."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, before if core is None else {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def run(command: Command, cwd: Path | None = None) -> None:
    """Run a preparation step, with its output on stderr so that stdout is the table alone."""
    if status := subprocess.run(command, cwd=cwd, stdout=2, check=False).returncode:
        raise BenchError(f"`{shlex.join(map(str, command))}` exited with status {status}")


def failure(process: Process, what: str) -> BenchError:
    return BenchError(f"{process.log.stem} {what}. Its output ends:\n{process.output()[-2000:]}")


def succeed(process: Process) -> None:
    """Wait for a clean exit."""
    if status := process.finish(COPY_PATIENCE):
        raise failure(process, f"exited with status {status}")


def run_timed(name: str, command: Command, directory: Path) -> tuple[float, str]:
    """The milliseconds from a command's start to its clean exit, and what it printed."""
    start = time.perf_counter()
    with Process(command, directory / f"{name}.log") as process:
        succeed(process)
        return (time.perf_counter() - start) * 1e3, process.output()


def run_logged(name: str, command: Command, directory: Path) -> Process:
    """Run a command to its clean exit, with its output in `directory`."""
    with Process(command, directory / f"{name}.log") as process:
        succeed(process)
        return process


def json_report(output: str) -> dict[str, Any]:
    """What a command printed with `--json`. A long one prints its progress first."""
    return dict(json.loads(output[output.index("{") :]))


def counter(process: Process, file: str, key: str) -> int:
    """The number after `key:` in /proc/PID/`file`."""
    for line in Path(f"/proc/{process.child.pid}/{file}").read_text().splitlines():
        if line.startswith(f"{key}:"):
            return int(line.split()[1])
    raise failure(process, f"has no {key} in /proc")


def children_cpu_seconds() -> float:
    """User and kernel time, over all the children that have ended so far."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_timer(process: Process) -> Callable[[], float]:
    """Start a stopwatch of CPU seconds, user and kernel, over all threads.

    schedstat counts nanoseconds, where stat's 10 ms ticks would drown a short burst. Threads
    are compared one by one, so that one which exits cannot subtract its past from the rest.
    """
    start = _nanoseconds_by_thread(process)

    def seconds() -> float:
        threads = _nanoseconds_by_thread(process).items()
        return sum(now - start.get(thread, 0) for thread, now in threads) / 1e9

    return seconds


def _nanoseconds_by_thread(process: Process) -> dict[str, int]:
    spent = {}
    for task in Path(f"/proc/{process.child.pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            spent[task.name] = int((task / "schedstat").read_text().split()[0])
    return spent
