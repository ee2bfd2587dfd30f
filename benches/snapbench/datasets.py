"""Data sets: JRaft stores that hold one snapshot of seeded, incompressible files."""

import os
import random
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

KIB = 1 << 10
MIB = 1 << 20


@dataclass(frozen=True)
class Shape:
    files: int
    file_size: int


SMALL_FILES = Shape(1000, 16 * KIB)
LARGE_FILES = Shape(4, 64 * MIB)


@dataclass(frozen=True)
class Dataset:
    store: Path
    snapshot: Path
    names: tuple[str, ...]
    file_size: int

    def read(self, name: str, offset: int, count: int) -> bytes:
        with (self.snapshot / name).open("rb") as file:
            return os.pread(file.fileno(), count, offset)

    def evict(self) -> None:
        """Drop the files from the page cache, which needs no privilege."""
        for name in self.names:
            with (self.snapshot / name).open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_store(store: Path, shape: Shape, index: int = 1) -> Dataset:
    snapshot = store / f"snapshot_{index}"
    snapshot.mkdir(parents=True)
    names = tuple(f"{number:06}.sst" for number in range(shape.files))
    source = random.Random(f"{shape} {index}")
    for name in names:
        with (snapshot / name).open("wb") as file:
            for offset in range(0, shape.file_size, MIB):
                file.write(source.randbytes(min(MIB, shape.file_size - offset)))
    (snapshot / "__raft_snapshot_meta").write_bytes(_meta_file(index, names))
    # Dirty pages cannot be evicted, and their write-back would land in somebody's burst.
    os.sync()
    return Dataset(store, snapshot, names, shape.file_size)


def _meta_file(index: int, names: Iterable[str]) -> bytes:
    """A `LocalSnapshotPbMeta` in JRaft's framing: term 1, one peer, empty file metas."""
    header = _field(1, index) + _field(2, 1) + _field(3, b"127.0.0.1:8081")
    files = b"".join(_field(2, _field(1, name.encode()) + _field(2, b"")) for name in names)
    parts = (b"jraft.LocalSnapshotPbMeta", _field(1, header) + files)
    return b"".join(struct.pack(">I", len(part)) + part for part in parts)


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
