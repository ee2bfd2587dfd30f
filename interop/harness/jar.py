"""The jar, its child, and what it logs."""

import functools
import os
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .process import REPOSITORY, Process
from .snapgate import BINARY

STAGING = ".snapgate-staging"
INSTALLED = re.compile(
    r"snapgate: installed (?P<path>.+) from (?P<leader>\S+) in (?P<ms>\d+) ms, through "
    r"(?:snapgate|JRaft's copier, because (?P<why>.*)): "
    r"(?P<downloaded>\d+) bytes downloaded, (?P<reused>\d+) reused"
)


@functools.cache
def jar() -> Path:
    """Build it, once a run. It has no binary in it."""
    project = REPOSITORY / "jraft"
    # To stderr, since a benchmark's stdout is its table.
    subprocess.run(
        ["mvn", "--batch-mode", "--quiet", f"--file={project}", "package"], stdout=2, check=True
    )
    return project / "target/snapgate-jraft.jar"


@dataclass(frozen=True)
class Install:
    """One that has succeeded."""

    path: Path
    leader: str
    ms: int
    fallback: str | None
    """Why it went through JRaft's copier, if it did."""
    downloaded: int
    reused: int


def installs(log: str) -> list[Install]:
    return [
        Install(
            Path(line["path"]),
            line["leader"],
            int(line["ms"]),
            line["why"],
            int(line["downloaded"]),
            int(line["reused"]),
        )
        for line in INSTALLED.finditer(log)
    ]


@dataclass(frozen=True)
class Child:
    """A JVM's `snapgate child`."""

    pid: int

    @property
    def running(self) -> bool:
        """A zombie has no command line."""
        return self._read("cmdline")[1:2] == ["child"]

    def environment(self) -> list[str]:
        return self._read("environ")

    def open_files(self, directory: Path) -> list[Path]:
        """Those under `directory`, deleted or not. A pin holds its snapshot's files open."""
        files = []
        for descriptor in Path(f"/proc/{self.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                files.append(descriptor.readlink())
        return [file for file in files if file.is_relative_to(directory)]

    def listening(self) -> list[str]:
        """Each as HOST:PORT."""
        sockets = subprocess.check_output(["ss", "-Hltunp"], text=True).splitlines()
        return [line.split()[4] for line in sockets if f"pid={self.pid}," in line]

    def _read(self, name: str) -> list[str]:
        with suppress(FileNotFoundError, ProcessLookupError):
            return os.fsdecode(Path(f"/proc/{self.pid}/{name}").read_bytes()).split("\0")[:-1]
        return []


def child_of(jvm: Process) -> Child | None:
    """It is in the JVM's process group, even if a script has started it."""
    # A script has the same arguments, but after its own name.
    for pid in (int(entry.name) for entry in Path("/proc").glob("[0-9]*")):
        with suppress(ProcessLookupError):
            if os.getpgid(pid) == jvm.child.pid and Child(pid).running:
                return Child(pid)
    return None


def stand_in(path: Path, script: str) -> Path:
    """Write a program for `-Dsnapgate.binary`. In `script`, $REAL is the tested binary."""
    path.write_text(f"#!/bin/sh\nREAL='{BINARY}'\n{script}\n")
    path.chmod(0o755)
    return path


def small_disk(directory: Path, size: int) -> tuple[str, ...]:
    """An `Options.prefix` under which `directory` is an empty filesystem of its own."""
    script = f'mkdir -p "$0" && mount -t tmpfs -o size={size} tmpfs "$0" && exec "$@"'
    return ("unshare", "-rm", "sh", "-c", script, str(directory))
