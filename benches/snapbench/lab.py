"""What the cases of one run share: the binary, the cores, scratch space and data sets."""

import os
import resource
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from .datasets import Dataset, Shape, write_store
from .errors import BenchError
from .process import run
from .tools import OUTPUT


@dataclass(frozen=True)
class Lab:
    binary: Path
    quick: bool
    scratch: Path
    server_core: int
    client_core: int
    _datasets: dict[tuple[Shape, ...], Dataset] = field(default_factory=dict)

    @property
    def long_rounds(self) -> int:
        """How many samples to take where one lasts many seconds."""
        return 1 if self.quick else 3

    @property
    def destinations(self) -> Path:
        """Where copies go. It is removed after each case, so a failed one spoils no other."""
        return self.scratch / "destinations"

    @contextmanager
    def passing_directory(self, label: str) -> Iterator[Path]:
        """A directory for data too large to keep until the run ends."""
        path = self.directory(label)
        try:
            yield path
        finally:
            run(["rm", "-rf", path])

    def directory(self, label: str) -> Path:
        """A new, empty directory that is removed when the run ends."""
        return Path(tempfile.mkdtemp(prefix=f"{label}-", dir=self.scratch))

    def dataset(self, *shapes: Shape) -> Dataset:
        """The store of these shapes, written on first use. Cases must not change it."""
        if shapes not in self._datasets:
            self._datasets[shapes] = write_store(self.directory("store"), shapes)
        return self._datasets[shapes]


@contextmanager
def open_lab(binary: Path, quick: bool) -> Iterator[Lab]:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise BenchError("two cores are needed: one for the server and one for its clients")
    # Children inherit the limit, and nginx's file cache keeps every file open.
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    # Not /tmp, which may be a tmpfs: there no read is cold and a sync is free.
    OUTPUT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=OUTPUT) as scratch:
        yield Lab(binary, quick, Path(scratch), server_core=cores[0], client_core=cores[-1])
