"""One timed copy of a snapshot, with its preparation and its check outside the timing."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .datasets import Dataset
from .errors import BenchError
from .lab import Lab
from .process import Command, spawn
from .proxy import Link, proxy

COPY_PATIENCE = 600.0


@dataclass(frozen=True)
class Copy:
    milliseconds: float
    wire_bytes: int | None = None
    """Known only when the copy crossed a link."""
    left_cached: float = 1
    """The share of the source that was in the page cache when the copy ended."""


@dataclass(frozen=True)
class Job:
    """Copy `source` into a store that is empty or holds `old`, directly or over `link`."""

    lab: Lab
    source: Dataset
    old: Dataset | None = None
    link: Link | None = None
    cold: bool = False
    """Whether the source starts outside the page cache."""

    @property
    def rounds(self) -> int:
        return 3 if self.lab.quick else 7

    @property
    def store(self) -> Path:
        return self.lab.scratch / "destination"

    @property
    def snapshot(self) -> Path:
        return self.store / self.source.snapshot.name

    def time_from(self, port: int, name: str, commands: Callable[[int], Sequence[Command]]) -> Copy:
        """Time a client of the server on `port`. `commands` is given the port to connect to."""
        with self._route(port) as (near, carried):
            return replace(self.time(name, commands(near)), wire_bytes=carried())

    def time_call(
        self, port: int, name: str, call: Callable[[int], None], *, rewrites_meta: bool
    ) -> Copy:
        """The same for a client that is already running."""
        with self._route(port) as (near, carried):
            copy = self._time(name, partial(call, near), rewrites_meta=rewrites_meta)
            return replace(copy, wire_bytes=carried())

    def time(self, name: str, commands: Sequence[Command]) -> Copy:
        def run_all() -> None:
            for command in commands:
                with spawn("copy", command, self.lab.scratch, core=None) as process:
                    replace(process, name=name).finish(COPY_PATIENCE)

        return self._time(name, run_all, rewrites_meta=False)

    @contextmanager
    def _route(self, port: int) -> Iterator[tuple[int, Callable[[], int | None]]]:
        """The port by which to reach `port`, and a count of the bytes that crossed the link."""
        if self.link is None:
            yield port, lambda: None
        else:
            with proxy(self.link, port) as wire:
                yield wire.port, lambda: wire.carried

    def _time(self, name: str, copy: Callable[[], None], *, rewrites_meta: bool) -> Copy:
        self._prepare()
        start = time.perf_counter()
        copy()
        seconds = time.perf_counter() - start
        # Before the check, which reads the source.
        left_cached = self.source.cached_share() if self.cold else 1
        for data in filter(None, (self.source, self.old)):
            data.check_copy(self.store, name, rewrites_meta=rewrites_meta)
        shutil.rmtree(self.store)
        return Copy(seconds * 1e3, left_cached=left_cached)

    def _prepare(self) -> None:
        self.store.mkdir()
        if self.old:
            # A real copy: through links, a contender could change the original unnoticed.
            shutil.copytree(self.old.snapshot, self.store / self.old.snapshot.name)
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
