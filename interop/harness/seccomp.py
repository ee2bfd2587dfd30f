"""Runs a command under a systemd unit's SystemCallFilter, where no systemd is running.

    python seccomp.py UNIT COMMAND...

Stricter than the unit: a filtered call kills, so that none goes unnoticed. Only cachestat gets the
unit's SystemCallErrorNumber, as it does under a systemd that has not heard of it.
"""

import ctypes
import errno
import os
import re
import subprocess
import sys
from pathlib import Path

KILL_PROCESS, ERRNO, ALLOW = 0x8000_0000, 0x0005_0000, 0x7FFF_0000
CACHESTAT = 451


def expand(name: str) -> set[str]:
    if not name.startswith("@"):
        return {name}
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True)
    return set().union(*map(expand, re.findall(r"^ +([@\w-]+)$", listing, re.M)))


def allowed_by(unit: str) -> set[str]:
    allowed: set[str] = set()
    for denied, names in re.findall(r"^SystemCallFilter=(~?)(.*)$", unit, re.M):
        calls = set().union(*map(expand, names.split()))
        allowed = allowed - calls if denied else allowed | calls
    return allowed


def confine(unit: str) -> None:
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(KILL_PROCESS))
    numbers = (library.seccomp_syscall_resolve_name(name.encode()) for name in allowed_by(unit))
    actions = {number: ALLOW for number in numbers if number >= 0 and number != CACHESTAT}
    if error := re.search(r"^SystemCallErrorNumber=(\w+)$", unit, re.M):
        actions[CACHESTAT] = ERRNO | getattr(errno, error[1])
    for number, action in actions.items():
        assert library.seccomp_rule_add(rules, action, number, 0) == 0
    assert library.seccomp_load(rules) == 0


if __name__ == "__main__":
    confine(Path(sys.argv[1]).read_text())
    os.execvp(sys.argv[2], sys.argv[2:])
