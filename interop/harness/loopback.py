"""A network namespace that has only loopback, and whose links can be cut. It takes no root."""

import ctypes
import multiprocessing
import os
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

CLONE_NEWUSER, CLONE_NEWNET = 0x1000_0000, 0x4000_0000

_isolated = False


def run_isolated(work: Callable[[], T]) -> T:
    """Call `work` in a fork that has a network of its own. Maven must have run before."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        pool.submit(_isolate).result()
        return pool.submit(work).result()


@contextmanager
def cut(*hosts: str, one_way: bool = False) -> Iterator[None]:
    """Meanwhile, no packet comes from these addresses, nor goes to them unless it is `one_way`.

    Open connections stall. A new one is refused by the routing table, or stalls if it is `one_way`.
    """
    assert _isolated, "this would change the machine's own network"
    directions = ["from"] if one_way else ["from", "to"]
    rules = [f"priority 1 {way} {host} unreachable" for way in directions for host in hosts]
    _ip(*(f"rule add {rule}" for rule in rules))
    try:
        yield
    finally:
        _ip(*(f"rule delete {rule}" for rule in rules))


def _isolate() -> None:
    global _isolated
    uid, gid = os.getuid(), os.getgid()
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a user and a network namespace")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {uid} 1")
    Path("/proc/self/gid_map").write_text(f"0 {gid} 1")
    _isolated = True
    # The rule for local addresses comes first, so it must make room for a cut.
    _ip("link set lo up", "rule add priority 2 lookup local", "rule delete priority 0")


def _ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
