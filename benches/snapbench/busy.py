"""A stand-in for a node that uses every core and the whole disk, at normal priority."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from harness.process import Process

from .lab import Lab
from .process import failure, pinned

LIFETIME = "5m"
"""Far longer than a row. It ends the loops even if the benchmark is killed outright."""
SPIN = "while :; do :; done"
# Each megabyte is synced before the next is written, as a busy log's batches are.
WRITE = 'while dd if=/dev/zero of="$0" bs=1M count=64 oflag=sync status=none; do :; done'


@contextmanager
def busy_machine(lab: Lab) -> Iterator[None]:
    """The loops stay in our session, and so in the gateway's scheduler autogroup."""
    loops = [*((core, SPIN) for core in os.sched_getaffinity(0)), (None, WRITE)]
    with lab.passing_directory("busy") as home, ExitStack() as stack:
        running = []
        for number, (core, script) in enumerate(loops):
            command = ["timeout", LIFETIME, "sh", "-c", script, str(home / "written")]
            with pinned(core):
                running.append(stack.enter_context(Process(command, home / f"loop-{number}.log")))
        yield
        for process in running:
            if not process.running:
                raise failure(process, "stopped keeping the machine busy")
