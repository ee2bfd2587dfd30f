"""The jar, and what it logs."""

import functools
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .process import REPOSITORY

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
