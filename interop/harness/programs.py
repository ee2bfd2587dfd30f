"""The one-shot programs in interop/java, which call JRaft directly."""

import os
import subprocess
from pathlib import Path

from .java import classpath, discard_bulk, java
from .process import REPOSITORY
from .wait import PATIENCE


def run_jraft(version: str, scratch: Path, program: str, *args: str | Path, stdin: str = "") -> str:
    """Run a program to its end, and return what it printed."""
    jvm = java(classpath(REPOSITORY / "interop/java", version), scratch)
    done = subprocess.run(
        [*jvm, f"snapgate.interop.{program}", *args],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        # In the C locale, Java cannot open a file whose name is not ASCII.
        env={**os.environ, "LC_ALL": "C.UTF-8"},
        timeout=PATIENCE,
        check=False,
    )
    discard_bulk(scratch)
    assert done.returncode == 0, done.stderr
    return done.stdout
