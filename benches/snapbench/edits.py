"""Seeded changes to a file at arbitrary byte offsets, and the snapshot that results from one."""

import math
import random
import shutil
from collections.abc import Callable
from pathlib import Path

from .datasets import Dataset, seal

Edit = Callable[[bytearray], None]
Sizes = tuple[int, int]
"""The least and the most bytes that one change affects."""


def write_successor(store: Path, old: Dataset, edit: Edit, renamed: str | None = None) -> Dataset:
    """The next snapshot: the same but for the first file, which may also get a new name."""
    first, *others = old.names
    data = Dataset(store, old.index + 1, (renamed or first, *others))
    data.snapshot.mkdir(parents=True)
    for name in others:
        shutil.copy(old.snapshot / name, data.snapshot)
    content = bytearray((old.snapshot / first).read_bytes())
    edit(content)
    (data.snapshot / data.names[0]).write_bytes(content)
    return seal(data)


def overwrite(count: int, size: int, content: bytearray) -> None:
    source = random.Random(f"{count} {size}")
    for _ in range(count):
        at = source.randint(0, len(content) - size)
        content[at : at + size] = source.randbytes(size)


def insert(count: int, sizes: Sizes, content: bytearray) -> None:
    source = random.Random("insert")
    for _ in range(count):
        _put(source, source.randbytes(_size(source, sizes)), content)


def delete(count: int, sizes: Sizes, content: bytearray) -> None:
    source = random.Random("delete")
    for _ in range(count):
        _take(source, _size(source, sizes), content)


def move(count: int, sizes: Sizes, content: bytearray) -> None:
    source = random.Random("move")
    for _ in range(count):
        _put(source, _take(source, _size(source, sizes), content), content)


def _size(source: random.Random, sizes: Sizes) -> int:
    """Log-uniform, so that every order of magnitude occurs and no block size is favoured."""
    return round(math.exp(source.uniform(*map(math.log, sizes))))


def _put(source: random.Random, piece: bytes, content: bytearray) -> None:
    at = source.randint(0, len(content))
    content[at:at] = piece


def _take(source: random.Random, size: int, content: bytearray) -> bytes:
    at = source.randint(0, len(content) - size)
    piece = bytes(content[at : at + size])
    del content[at : at + size]
    return piece
