"""Thousands of stores under one root, beside a million files that belong to none."""

import json
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..case import Case
from ..copiers import rsync_command
from ..datasets import BACKED_UP, EXACT, KIB, META, Dataset, Form, Shape
from ..lab import Lab
from ..process import Command, failure, run_timed
from ..report import Row, Series, Target
from ..sampling import interleave
from ..servers import rsync_daemon, snapgate
from ..tools import RSYNC

STORES = 2000
EACH = Shape(2, 4 * KIB)
UNRELATED_DIRECTORIES, FILES_IN_EACH = 1000, 1000
TITLE = f"{STORES:,} stores beside {UNRELATED_DIRECTORIES * FILES_IN_EACH:,} other files"
GROUPS = "groups"


def measure(lab: Lab) -> list[Row]:
    with lab.passing_directory("tree") as root:
        stores = _write_tree(root, lab.dataset(EACH))
        starts = [partial(way, lab, root) for way in (_start, _find)]
        started, found = interleave(starts, lab.long_rounds)
        # rsync is pointed at the stores, so it never meets the other files.
        with snapgate(lab, root, core=None) as gateway, rsync_daemon(lab, root / GROUPS) as port:
            fetch: list[Command] = [[lab.binary, "fetch", gateway.url, lab.destinations]]
            rsync: list[Command] = [
                rsync_command(port, lab.destinations / GROUPS, "-W", "--inplace"),
                ["sync", "--file-system", lab.destinations],
            ]
            copies = [
                partial(_copy, lab, stores, *way) for way in ((fetch, BACKED_UP), (rsync, EXACT))
            ]
            fetched, synced = interleave(copies, lab.long_rounds)
    return [
        Row(f"Start and list {TITLE}", "ms", started, None, Series("`find`", found)),
        Row(f"Fetch {TITLE}", "ms", fetched, Target("at most", 1), Series("`rsync -W`", synced)),
    ]


def _write_tree(root: Path, model: Dataset) -> list[Dataset]:
    stores = [replace(model, store=root / GROUPS / str(n) / "snapshot") for n in range(STORES)]
    for data in stores:
        shutil.copytree(model.snapshot, data.snapshot, copy_function=shutil.copyfile)
    for number in range(UNRELATED_DIRECTORIES):
        directory = root / "unrelated" / str(number)
        directory.mkdir(parents=True)
        (directory / "0").touch()
        # Links need no inodes, and a walk of the tree cannot tell them from files.
        handle = os.open(directory, os.O_DIRECTORY)
        for name in range(1, FILES_IN_EACH):
            os.link("0", str(name), src_dir_fd=handle, dst_dir_fd=handle)
        os.close(handle)
    os.sync()
    return stores


def _start(lab: Lab, root: Path) -> float:
    """From no process to a list of every store."""
    start = time.perf_counter()
    with snapgate(lab, root, core=None) as gateway:
        listed = len(json.loads(gateway.request("GET", "/snapshots"))["snapshots"])
        if listed != STORES:
            raise failure(gateway.process, f"listed {listed} snapshots, not {STORES}")
        return (time.perf_counter() - start) * 1e3


def _find(lab: Lab, root: Path) -> float:
    return run_timed("find", ["find", root, "-name", META], lab.scratch)[0]


def _copy(lab: Lab, stores: Sequence[Dataset], script: Sequence[Command], form: Form) -> float:
    lab.destinations.mkdir()
    os.sync()
    for data in stores:
        data.warm()
    elapsed = sum(run_timed("copy", command, lab.scratch)[0] for command in script)
    for data in stores:
        copied = lab.destinations.joinpath(*data.store.parts[-3:])
        data.check_copy(copied, str(script[0][0]), form)
    shutil.rmtree(lab.destinations)
    return elapsed


CASES = [Case(f"tree/{STORES}", measure, (RSYNC,))]
