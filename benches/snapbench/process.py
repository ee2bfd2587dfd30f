"""Child processes: where they run, what they cost, and that none outlives the benchmark."""

import os
import select
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .errors import BenchError

Command = Sequence[str | Path]

PATIENCE = 30.0
"""Seconds to wait for something that normally takes milliseconds."""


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


@dataclass(frozen=True)
class Process:
    """A running child, whose stdout and stderr go to `log`."""

    child: subprocess.Popen[bytes]
    name: str
    log: Path

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def failure(self, what: str) -> BenchError:
        return BenchError(f"{self.name} {what}. Its output ends:\n{self.output()[-2000:]}")

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if self.child.poll() is not None:
                raise self.failure(f"exited with status {self.child.returncode} before it {what}")
            if time.monotonic() > deadline:
                raise self.failure(f"had not {what} after {PATIENCE:.0f} s")
            time.sleep(0.002)

    def finish(self, seconds: float) -> None:
        """Wait for a clean exit. Popen's own timeout polls, which would blur a timing."""
        handle = os.pidfd_open(self.child.pid)
        try:
            exited = select.poll()
            exited.register(handle, select.POLLIN)
            if not exited.poll(seconds * 1e3):
                raise self.failure(f"had not finished after {seconds:.0f} s")
        finally:
            os.close(handle)
        if status := self.child.wait():
            raise self.failure(f"exited with status {status}")

    def counter(self, file: str, key: str) -> int:
        """The number after `key:` in /proc/PID/`file`."""
        for line in Path(f"/proc/{self.child.pid}/{file}").read_text().splitlines():
            if line.startswith(f"{key}:"):
                return int(line.split()[1])
        raise self.failure(f"has no {key} in /proc")

    def cpu_timer(self) -> Callable[[], float]:
        """Start a stopwatch of CPU seconds, user and kernel, over all threads.

        schedstat counts nanoseconds, where stat's 10 ms ticks would drown a short burst. Threads
        are compared one by one, so that one which exits cannot subtract its past from the rest.
        """
        start = self._nanoseconds_by_thread()
        return lambda: (
            sum(now - start.get(tid, 0) for tid, now in self._nanoseconds_by_thread().items()) / 1e9
        )

    def _nanoseconds_by_thread(self) -> dict[str, int]:
        spent = {}
        for task in Path(f"/proc/{self.child.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                spent[task.name] = int((task / "schedstat").read_text().split()[0])
        return spent


def run_timed(name: str, command: Command, directory: Path) -> tuple[float, str]:
    """The milliseconds from a command's start to its clean exit, and what it printed."""
    start = time.perf_counter()
    with spawn(name, command, directory, core=None) as process:
        process.finish(PATIENCE)
        return (time.perf_counter() - start) * 1e3, process.output()


@contextmanager
def spawn(name: str, command: Command, directory: Path, core: int | None) -> Iterator[Process]:
    """Run `command` for the length of the block, then kill it and whatever it started."""
    log = directory / f"{name}.log"
    # snapgate takes flags from the environment too, and the figures are for its defaults.
    env = {key: value for key, value in os.environ.items() if not key.startswith("SNAPGATE_")}
    with log.open("wb") as sink, pinned(core):
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink, env=env, process_group=0
        )
    try:
        yield Process(child, name, log)
    finally:
        if child.returncode is None:
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()
