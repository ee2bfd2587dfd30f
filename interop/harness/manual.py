"""Runs the commands of a page in docs/, so that the page cannot drift from what is tested."""

import re
import shlex
from pathlib import Path

from .process import REPOSITORY
from .snapgate import BINARY


def code_block(page: str, heading: str, language: str) -> str:
    """The first block in this language under `heading`."""
    text = (REPOSITORY / "docs" / page).read_text()
    pattern = rf"^#+ {re.escape(heading)}\n.*?^```{language}\n(.*?)^```"
    block = re.search(pattern, text, re.M | re.S)
    assert block, f"{page} has no {language} under {heading!r}"
    return block[1]


def documented(page: str, heading: str, **variables: str | Path) -> list[str]:
    """A command that runs the first code block under `heading`, with these variables set."""
    script = code_block(page, heading, "bash")
    prelude = f'set -u; snapgate() {{ {shlex.quote(str(BINARY))} "$@"; }}\n'
    settings = [f"{name}={value}" for name, value in variables.items()]
    return ["env", "no_proxy=*", *settings, "bash", "-c", prelude + script]
