"""Thousands of stores under one root, beside a million files that belong to none.

Each store has two 4 KiB files, and the other files are hard links.
"""

import json
import os
import time
from functools import partial
from pathlib import Path

from ..case import Case
from ..copiers import rsync_command
from ..datasets import BACKED_UP, EXACT, META
from ..lab import Lab
from ..process import Command, failure, run_timed
from ..report import Row, Series, Target
from ..sampling import interleave
from ..servers import rsync_daemon, snapgate
from ..tools import RSYNC
from ..trees import GROUPS, STORES, time_copy, write_stores

UNRELATED_DIRECTORIES, FILES_IN_EACH = 1000, 1000
TITLE = f"{STORES:,} stores beside {UNRELATED_DIRECTORIES * FILES_IN_EACH:,} other files"


def measure(lab: Lab) -> list[Row]:
    with lab.passing_directory("tree") as root:
        stores = write_stores(lab, root, STORES)
        _write_unrelated(root)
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
                partial(time_copy, lab, stores, *way)
                for way in ((fetch, BACKED_UP), (rsync, EXACT))
            ]
            fetched, synced = interleave(copies, lab.long_rounds)
    return [
        Row(f"Start and list {TITLE}", "ms", started, None, Series("`find`", found)),
        Row(f"Fetch {TITLE}", "ms", fetched, Target("at most", 1), Series("`rsync -W`", synced)),
    ]


def _write_unrelated(root: Path) -> None:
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


CASES = [Case(f"tree/{STORES}", measure, (RSYNC,))]
