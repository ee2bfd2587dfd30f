"""One timed copy of a snapshot, with its preparation and its check outside the timing."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from harness.credentials import Credentials
from harness.process import Process

from .datasets import BACKED_UP, EXACT, Dataset, Form
from .errors import BenchError
from .lab import Lab
from .process import Command, run_logged
from .proxy import Link, proxy
from .servers import HOST


@dataclass(frozen=True)
class Copy:
    milliseconds: float
    wire_bytes: int | None = None
    """Known only when the copy crossed a link."""
    left_cached: float = 1
    """The share of the source that was in the page cache when the copy ended."""
    output: str = ""
    """What the first replica's last command printed."""


@dataclass(frozen=True)
class Job:
    """Copy `source` into an empty store or a copy of the backup `old`, directly or over `link`."""

    lab: Lab
    source: Dataset
    old: Dataset | None = None
    link: Link | None = None
    cold: bool = False
    """Whether the source starts outside the page cache."""
    tls: Credentials | None = None
    """With these the gateway also demands their token."""
    throttle: str = "off"
    replicas: int = 1
    """How many copies are made at once, each by its own client into its own store."""
    replica: int = 0
    destinations: Path | None = None
    """Where the stores go, if not to the lab's disk."""

    @property
    def rounds(self) -> int:
        return 3 if self.lab.quick else 5

    @property
    def store(self) -> Path:
        return (self.destinations or self.lab.destinations) / str(self.replica)

    @property
    def snapshot(self) -> Path:
        return self.store / self.source.snapshot.name

    def url(self, port: int) -> str:
        return f"{'https' if self.tls else 'http'}://{HOST}:{port}"

    def time_from(
        self,
        port: int,
        name: str,
        commands: Callable[["Job", int], Sequence[Command]],
        form: Form = EXACT,
    ) -> Copy:
        """Time a client of the server on `port`. `commands` is given the port to connect to."""
        with self._route(port) as (near, carried):
            copy = self.time(name, lambda job: commands(job, near), form)
            return replace(copy, wire_bytes=carried())

    def time(
        self, name: str, commands: Callable[["Job"], Sequence[Command]], form: Form = EXACT
    ) -> Copy:
        """Time each replica's commands, one after another, until the last replica is done."""
        scripts = [(self.lab.directory("copy"), commands(job)) for job in self._each_replica()]

        def run(home: Path, script: Sequence[Command]) -> list[Process]:
            return [run_logged(name, command, home) for command in script]

        def run_all() -> Process:
            with ThreadPoolExecutor(self.replicas) as pool:
                others = [pool.submit(run, *script) for script in scripts[1:]]
                last = run(*scripts[0])[-1]
                for other in others:
                    other.result()
            return last

        return self._time(name, run_all, form)

    def _each_replica(self) -> list["Job"]:
        return [replace(self, replica=number) for number in range(self.replicas)]

    @contextmanager
    def _route(self, port: int) -> Iterator[tuple[int, Callable[[], int | None]]]:
        """The port by which to reach `port`, and a count of the bytes that crossed the link."""
        if self.link is None:
            yield port, lambda: None
        else:
            with proxy(self.link, port) as wire:
                yield wire.port, lambda: wire.carried

    def _time(self, name: str, copy: Callable[[], Process], form: Form) -> Copy:
        self._prepare()
        start = time.perf_counter()
        last = copy()
        seconds = time.perf_counter() - start
        # Before the check, which reads the source.
        left_cached = self.source.cached_share() if self.cold else 1
        for job in self._each_replica():
            self.source.check_copy(job.store, name, form)
            if self.old:
                self.old.check_copy(job.store, name, BACKED_UP)
            shutil.rmtree(job.store)
        return Copy(seconds * 1e3, left_cached=left_cached, output=last.output())

    def _prepare(self) -> None:
        for job in self._each_replica():
            # A case may have left an earlier fetch's work there.
            job.store.mkdir(parents=True, exist_ok=True)
        if self.old:
            # A real copy: through links, a contender could change the original unnoticed.
            shutil.copytree(self.old.store, self.store, dirs_exist_ok=True)
        # Otherwise this copy's sync would pay for the last one's removal.
        os.sync()
        if self.cold:
            self.source.evict()
            if self.source.cached_share() > 0.01:
                raise BenchError(f"the source stays cached; is {self.lab.scratch} on a disk?")
        else:
            self.source.warm()
        if self.old:
            replace(self.old, store=self.store).warm()
