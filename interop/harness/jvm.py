"""What /proc tells of a JVM that has the jar."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

GONE = (FileNotFoundError, ProcessLookupError)


def children(jvm: int) -> list[int]:
    """The ids of its live `snapgate child` processes."""
    found = []
    for pid in " ".join(_of_each_thread(jvm, "children")).split():
        with suppress(*GONE):
            if Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[1:2] == [b"child"]:
                found.append(int(pid))
    return found


def installs_under_way(jvm: int) -> int:
    """Each has a thread, whichever way it goes. Linux keeps 15 bytes of the name."""
    return list(_of_each_thread(jvm, "comm")).count("snapgate-install"[:15] + "\n")


def is_alive(pid: int) -> bool:
    """An orphan that has ended may wait a long time to be reaped."""
    with suppress(*GONE):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    return False


def peak_rss(pid: int) -> int:
    """In bytes."""
    (kib,) = re.findall(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kib) << 10


def _of_each_thread(pid: int, name: str) -> Iterator[str]:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(*GONE):
            yield (thread / name).read_text()
