"""Runs the commands of a page in docs/, so that the page cannot drift from what is tested."""

import re
import shlex
from pathlib import Path

from .process import REPOSITORY
from .snapgate import BINARY


def documented(page: str, heading: str, **variables: str | Path) -> list[str]:
    """A command that runs the first code block under `heading`, with these variables set."""
    text = (REPOSITORY / "docs" / page).read_text()
    block = re.search(rf"^#+ {re.escape(heading)}\n.*?^```bash\n(.*?)^```", text, re.M | re.S)
    assert block, f"{page} has no commands under {heading!r}"
    prelude = f'set -u; snapgate() {{ {shlex.quote(str(BINARY))} "$@"; }}\n'
    settings = [f"{name}={value}" for name, value in variables.items()]
    return ["env", "no_proxy=*", *settings, "bash", "-c", prelude + block[1]]
