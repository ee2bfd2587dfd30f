"""Data sets: JRaft stores that hold one snapshot of seeded files."""

import os
import random
import struct
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .contents import HOLE, Content, noise
from .errors import BenchError

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30
TIB = 1 << 40
META = "__raft_snapshot_meta"
RECORD = ".snapgate-record.json"
VOTER = "127.0.0.1:8081"
"""The one member that a data set's meta names."""


def size_text(size: int) -> str:
    units = ((TIB, "TiB"), (GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB"))
    unit, name = next((each for each in units if size >= each[0]), (1, "B"))
    return f"{size / unit:g} {name}"


@dataclass(frozen=True)
class Shape:
    """Files of one size and kind. A data set mixes any number of shapes."""

    files: int
    file_size: int
    content: Content = noise

    def __str__(self) -> str:
        return f"{self.files:,} \N{MULTIPLICATION SIGN} {size_text(self.file_size)}"


SMALL_FILES = Shape(1000, 16 * KIB)
LARGE_FILES = Shape(4, 64 * MIB)


@dataclass(frozen=True)
class Form:
    """How a right copy of a snapshot differs from it."""

    added: tuple[str, ...] = ()
    rewrites_meta: bool = False
    index: int | None = None


EXACT = Form()
BACKED_UP = Form(added=(RECORD,))
REWRITTEN = Form(rewrites_meta=True)
"""JRaft and `create` write the meta anew, with the files in an order of their own."""
RESTORED = Form(rewrites_meta=True, index=1 << 40)


@dataclass(frozen=True)
class Dataset:
    store: Path
    index: int
    names: tuple[str, ...]

    @property
    def snapshot(self) -> Path:
        return self.store / f"snapshot_{self.index}"

    @property
    def entries(self) -> tuple[str, ...]:
        """Everything in the snapshot's directory, but for a backup's record."""
        return (*self.names, META)

    def read(self, name: str, offset: int, count: int) -> bytes:
        with (self.snapshot / name).open("rb") as file:
            return os.pread(file.fileno(), count, offset)

    def evict(self) -> None:
        """Drop the files from the page cache, which needs no privilege."""
        for name in self.names:
            with (self.snapshot / name).open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def warm(self) -> None:
        """Bring the files into the page cache."""
        with Path(os.devnull).open("wb") as sink:
            for name in self.names:
                with (self.snapshot / name).open("rb", buffering=0) as file:
                    while os.sendfile(sink.fileno(), file.fileno(), None, 1 << 30):
                        pass

    def touch(self) -> None:
        """Make the files new to a process that remembers their hashes."""
        for name in self.names:
            os.utime(self.snapshot / name)

    def cached_share(self) -> float:
        """How much of the files is in the page cache, from 0 to 1."""
        command = ["fincore", "--bytes", "--noheadings", "--output=RES,SIZE", *self.names]
        columns = subprocess.check_output(command, cwd=self.snapshot).split()
        return sum(map(int, columns[::2])) / sum(map(int, columns[1::2]))

    def check_copy(self, store: Path, maker: str, form: Form) -> None:
        """Fail unless `store` has this snapshot, byte for byte and with nothing else added."""
        copy = replace(self, store=store, index=form.index or self.index).snapshot
        found = {path.name for path in copy.glob("*")}
        if odd := found.symmetric_difference((*self.entries, *form.added)):
            raise BenchError(f"{maker} lost or added {len(odd)} files, such as {min(odd)}")
        for name in self.names if form.rewrites_meta else self.entries:
            if not self.same_bytes(self.snapshot / name, copy / name):
                raise BenchError(f"{maker} left the wrong bytes in {copy.name}/{name}")

    @staticmethod
    def same_bytes(one: Path, other: Path) -> bool:
        """filecmp reads too little at a time for gigabytes, and remembers old answers."""
        with one.open("rb") as left, other.open("rb") as right:
            while piece := left.read(64 * KIB):
                if piece != right.read(64 * KIB):
                    return False
            return not right.read(1)


def snapshot_in(store: Path) -> Dataset:
    """The one snapshot of a store that a real node has written."""
    (snapshot,) = store.glob("snapshot_*")
    names = sorted(path.name for path in snapshot.iterdir() if path.name != META)
    return Dataset(store, int(snapshot.name.removeprefix("snapshot_")), tuple(names))


def describe(shapes: Sequence[Shape]) -> str:
    size = sum(shape.files * shape.file_size for shape in shapes)
    return f"{size // MIB} MiB in {sum(shape.files for shape in shapes)} files"


def write_store(store: Path, shapes: Sequence[Shape], index: int = 1) -> Dataset:
    """Each index has bytes of its own."""
    files = [shape for shape in shapes for _ in range(shape.files)]
    data = Dataset(store, index, tuple(f"{number:06}.sst" for number in range(len(files))))
    data.snapshot.mkdir(parents=True)
    source = random.Random(" ".join(map(str, (index, *shapes))))
    for name, shape in zip(data.names, files, strict=True):
        pieces, left = shape.content(source), shape.file_size
        with (data.snapshot / name).open("wb", buffering=4 * MIB if left > MIB else -1) as file:
            while left:
                piece = next(pieces)
                count = min(left, len(piece))
                if piece is HOLE:
                    file.seek(count, os.SEEK_CUR)
                else:
                    file.write(piece[:count])
                left -= count
            file.truncate()
    return seal(data)


def seal(data: Dataset) -> Dataset:
    """Give the files their meta, which makes them a snapshot."""
    (data.snapshot / META).write_bytes(_meta_file(data.index, data.names))
    # Dirty pages cannot be evicted, and their write-back would land in somebody's burst.
    os.sync()
    return data


def _meta_file(index: int, names: Iterable[str]) -> bytes:
    """A `LocalSnapshotPbMeta` in JRaft's framing: term 1, one peer, empty file metas."""
    header = _field(1, index) + _field(2, 1) + _field(3, VOTER.encode())
    files = b"".join(_field(2, _field(1, name.encode()) + _field(2, b"")) for name in names)
    parts = (b"jraft.LocalSnapshotPbMeta", _field(1, header) + files)
    return b"".join(struct.pack(">I", len(part)) + part for part in parts)


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
