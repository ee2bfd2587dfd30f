"""One timed copy of a snapshot, with its preparation and its check outside the timing."""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .datasets import Dataset
from .lab import Lab
from .process import Command, spawn
from .proxy import Link, proxy

COPY_PATIENCE = 600.0


@dataclass(frozen=True)
class Copy:
    milliseconds: float
    wire_bytes: int | None = None
    """Known only when the copy crossed a link."""


@dataclass(frozen=True)
class Job:
    """Copy `source` into a store that is empty or holds `old`, directly or over `link`."""

    lab: Lab
    source: Dataset
    old: Dataset | None = None
    link: Link | None = None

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
        if self.link is None:
            return self.time(name, commands(port))
        with proxy(self.link, port) as wire:
            return replace(self.time(name, commands(wire.port)), wire_bytes=wire.carried)

    def time(self, name: str, commands: Sequence[Command]) -> Copy:
        self._prepare()
        start = time.perf_counter()
        for command in commands:
            with spawn("copy", command, self.lab.scratch, core=None) as process:
                replace(process, name=name).finish(COPY_PATIENCE)
        seconds = time.perf_counter() - start
        for data in filter(None, (self.source, self.old)):
            data.check_copy(self.store, name)
        shutil.rmtree(self.store)
        return Copy(seconds * 1e3)

    def _prepare(self) -> None:
        self.store.mkdir()
        if self.old:
            # A real copy: through links, a contender could change the original unnoticed.
            shutil.copytree(self.old.snapshot, self.store / self.old.snapshot.name)
        # Otherwise this copy's sync would pay for the last one's removal.
        os.sync()
        self.source.warm()
        if self.old:
            replace(self.old, store=self.store).warm()
