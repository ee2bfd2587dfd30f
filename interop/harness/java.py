"""Building the counter, and the JVM that runs it."""

import functools
import subprocess
from pathlib import Path

from .process import REPOSITORY

JRAFT_VERSIONS = ("1.4.1", "1.3.9")
COUNTER = REPOSITORY / "examples/jraft-counter"
QUICK_JVM = ("-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto")


@functools.cache
def counter_classpath(version: str) -> str:
    """Build the counter against this version of JRaft, once a run."""
    maven = ["mvn", "--batch-mode", "--quiet", f"--file={COUNTER}", f"-Djraft.version={version}"]
    subprocess.run([*maven, "compile"], check=True)
    built = COUNTER / "target" / version
    return f"{built}/classes:{built}/lib/*"


def java(classpath: str, scratch: Path, jvm: tuple[str, ...] = QUICK_JVM) -> list[str]:
    """A command up to the main class. kill -9 leaves the RocksDB library in `scratch`."""
    return [
        "java",
        *jvm,
        "-XX:-UsePerfData",
        f"-Djava.io.tmpdir={scratch}",
        f"-Dlogging.path={scratch}",
        "-cp",
        classpath,
    ]
