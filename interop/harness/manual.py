"""Runs the commands of a page in docs/, so that the page cannot drift from what is tested."""

import re
import shlex
import subprocess
from pathlib import Path

from .process import REPOSITORY
from .snapgate import BINARY
from .wait import PATIENCE


def code_block(page: str, heading: str, language: str, position: int = 0) -> str:
    """A block in this language after `heading`, by default the first."""
    text = (REPOSITORY / "docs" / page).read_text()
    start = re.search(rf"^#+ {re.escape(heading)}\n", text, re.M)
    assert start, f"{page} has no heading {heading!r}"
    blocks: list[str] = re.findall(rf"^```{language}\n(.*?)^```", text[start.end() :], re.M | re.S)
    assert position < len(blocks), f"{page} has {len(blocks)} {language} blocks after {heading!r}"
    return blocks[position]


def documented(page: str, heading: str, position: int = 0, /, **variables: str | Path) -> list[str]:
    """A command that runs a code block under `heading`, with these variables set."""
    script = code_block(page, heading, "bash", position)
    prelude = f'set -u; snapgate() {{ {shlex.quote(str(BINARY))} "$@"; }}\n'
    settings = [f"{name}={value}" for name, value in variables.items()]
    return ["env", "no_proxy=*", *settings, "bash", "-c", prelude + script]


def run_documented(
    page: str, heading: str, position: int = 0, /, *, status: int = 0, **variables: str | Path
) -> str:
    """Run a code block to its end, which must be this exit status, and return what it printed."""
    command = documented(page, heading, position, **variables)
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == status, f"exit status {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout
