"""The commands of docs/backup.md, run from the page."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .manual import run_documented

RECORD = ".snapgate-record.json"
"""In each snapshot's directory of a backup."""
INDEX_STEP = 1 << 40
"""A restored snapshot's index is a multiple of this."""

_PAGE = "backup.md"
_RESTORING = "Restoring a cluster"


def back_up(url: str, backup: Path) -> None:
    run_documented(_PAGE, "Taking a backup", SOURCE=url, BACKUP=backup)


def make_ticket(backup: Path, peers: Iterable[str]) -> str:
    plan = run_documented(_PAGE, _RESTORING, BACKUP=backup, PEERS=",".join(peers))
    return str(json.loads(plan)["ticket"])


def restore_node(
    backup: Path, dest: Path, ticket: str, node: str, status: int = 0
) -> dict[str, Any]:
    """Return the `--json` report."""
    report = run_documented(
        _PAGE, _RESTORING, 1, status=status, BACKUP=backup, STORE=dest, TICKET=ticket, NODE=node
    )
    return dict(json.loads(report))
