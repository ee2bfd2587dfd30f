"""Backups of data sets, as a real fetch makes them, and the commands that read one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from .datasets import BACKED_UP, Dataset
from .errors import BenchError
from .lab import Lab
from .process import json_report, run_logged, run_timed
from .servers import snapgate


@contextmanager
def backup_of(lab: Lab, data: Dataset) -> Iterator[Dataset]:
    """The same snapshot with its record, in a store that lasts as long as the block."""
    with lab.passing_directory("backup") as store:
        with snapgate(lab, data, core=None) as gateway:
            run_logged("fetch", [lab.binary, "fetch", gateway.url, store], lab.scratch)
        data.check_copy(store, "snapgate", BACKED_UP)
        os.sync()
        yield replace(data, store=store)


def time_check(lab: Lab, subcommand: str, backup: Dataset, launcher: Sequence[str] = ()) -> float:
    """Milliseconds for `verify` or `plan-restore`. Either would also pass with no record."""
    command = [*launcher, str(lab.binary), subcommand, str(backup.store), "--json"]
    elapsed, output = run_timed(subcommand, command, lab.scratch)
    report = json_report(output)
    if [each["checked"] for each in report.get("snapshots") or report["stores"]] != [True]:
        raise BenchError(f"{subcommand} did not check the bytes against a record: {output}")
    return elapsed
