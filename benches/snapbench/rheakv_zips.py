"""Two successive snapshots that a real RheaKV writes, each of them one `kv.zip`."""

import os
import random
from base64 import urlsafe_b64encode
from pathlib import Path

from harness.process import free_port
from harness.rheakv import RheaKV

from .datasets import KIB, Dataset, snapshot_in
from .lab import Lab

KEYS = 300_000
VALUE_SIZE = KIB
CHANGED_EVERY = 100
BATCH = 1000
"""Keys in one write. A megabyte at a time suits the node's small heap."""


def write_zips(lab: Lab, home: Path) -> tuple[Dataset, Dataset]:
    """Stores under `home`, from before and after every hundredth key was overwritten."""
    source = random.Random(0)
    with (
        lab.passing_directory("rheakv") as node_home,
        RheaKV(node_home, free_port(), "RocksDB", "serial", splits=()) as node,
    ):

        def snapshot_after(keys: range, copy: Path) -> Dataset:
            for start in range(0, len(keys), BATCH):
                node.put({f"key{key:08}": _value(source) for key in keys[start : start + BATCH]})
            node.snapshot()
            (store,) = node_home.glob("raft/*/snapshot")
            return _keep(snapshot_in(store), copy)

        old = snapshot_after(range(KEYS), home / "old")
        new = snapshot_after(range(0, KEYS, CHANGED_EVERY), home / "new")
    os.sync()
    return old, new


def _keep(taken: Dataset, store: Path) -> Dataset:
    """The node deletes a snapshot when it takes the next.

    It leaves the directory that it zipped beside the zip. The meta does not list that, so only
    rsync would copy it.
    """
    kept = Dataset(store, taken.index, ("kv.zip",))
    kept.snapshot.mkdir(parents=True)
    for name in kept.entries:
        (kept.snapshot / name).hardlink_to(taken.snapshot / name)
    return kept


def _value(source: random.Random) -> str:
    """Random text, which deflates to three quarters."""
    return urlsafe_b64encode(source.randbytes(VALUE_SIZE * 3 // 4)).decode()
