"""A data set that is nearly all holes, too large for anything here to read them."""

import errno
import os
import random
from collections.abc import Iterator
from pathlib import Path

from .datasets import MIB, Dataset, seal
from .errors import BenchError

MOST_DATA = 16 * MIB
"""A file system or a copier may round each piece up to a block, but no block is near this."""


class SparseDataset(Dataset):
    def warm(self) -> None:
        """The few pages of data have been cached since they were written."""

    @staticmethod
    def same_bytes(one: Path, other: Path) -> bool:
        """Where neither file has data, both read as zeros."""
        if one.stat().st_size != other.stat().st_size:
            return False
        with one.open("rb") as left, other.open("rb") as right:
            files = (left.fileno(), right.fileno())
            extents = [extent for file in files for extent in _data_extents(file)]
            if sum(count for _, count in extents) > MOST_DATA:
                raise BenchError(f"the holes of {one} or {other} are filled")
            return all(
                os.pread(files[0], count, offset) == os.pread(files[1], count, offset)
                for offset, count in extents
            )


def write_sparse_store(store: Path, size: int, pieces: int, piece_size: int) -> Dataset:
    """One file with a piece of data at its start, and the others at seeded byte offsets."""
    data = SparseDataset(store, 1, ("sparse",))
    data.snapshot.mkdir(parents=True)
    source = random.Random(0)
    with (data.snapshot / data.names[0]).open("wb") as file:
        file.truncate(size)
        for offset in (0, *(source.randrange(size - piece_size) for _ in range(pieces - 1))):
            os.pwrite(file.fileno(), source.randbytes(piece_size), offset)
    return seal(data)


def _data_extents(file: int) -> Iterator[tuple[int, int]]:
    """Each one's offset and length."""
    end = 0
    while True:
        try:
            start = os.lseek(file, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        end = os.lseek(file, start, os.SEEK_HOLE)
        yield start, end - start
