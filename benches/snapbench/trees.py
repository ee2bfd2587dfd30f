"""A tree of many small stores, and one timed copy of it."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .datasets import KIB, Dataset, Form, Shape
from .lab import Lab
from .process import Command, run_timed

STORES = 2000
EACH = Shape(2, 4 * KIB)
GROUPS = "groups"

# What braft leaves in a group's directory. Only the segment can show that the node has stopped:
# nobody has it open for writing. The other two say that the log starts at 1, and the term is 1.
STOPPED_BRAFT_NODE = {
    "log/log_inprogress_00000000000000000001": bytes(KIB),
    "log/log_meta": b"\0\0\0\x02\x08\x01",
    "raft_meta/raft_meta": b"\0\0\0\x04\x08\x01\x12\0",
}


def write_stores(lab: Lab, root: Path, count: int) -> list[Dataset]:
    model = lab.dataset(EACH)
    stores = [replace(model, store=root / GROUPS / str(n) / "snapshot") for n in range(count)]
    for data in stores:
        shutil.copytree(model.snapshot, data.snapshot, copy_function=shutil.copyfile)
    return stores


def write_stopped_nodes(lab: Lab, stores: Sequence[Dataset]) -> None:
    """One beside the place where each store's copy will go."""
    for data in stores:
        for name, content in STOPPED_BRAFT_NODE.items():
            path = _copy_of(lab, data).parent / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def time_copy(lab: Lab, stores: Sequence[Dataset], script: Sequence[Command], form: Form) -> float:
    """Milliseconds for `script` to copy the tree to the lab's destinations."""
    lab.destinations.mkdir(exist_ok=True)
    os.sync()
    for data in stores:
        data.warm()
    elapsed = sum(run_timed("copy", command, lab.scratch)[0] for command in script)
    for data in stores:
        data.check_copy(_copy_of(lab, data), str(script[0][0]), form)
    shutil.rmtree(lab.destinations)
    return elapsed


def _copy_of(lab: Lab, data: Dataset) -> Path:
    return lab.destinations.joinpath(*data.store.parts[-3:])
