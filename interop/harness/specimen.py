"""A snapshot that is awkward to carry over HTTP."""

import hashlib
import random
from pathlib import Path

from .backup import RECORD
from .snapgate import snapgate

MIB = 1 << 20
BIG = "big.sst"
ODD_NAMES = (
    "with space",
    "a+b",
    "100%",
    "not%20a%2Fspace",
    "what?offset=1&count=2",
    "#fragment",
    "semi;colon,comma:colon@",
    "[1-3]{a,b}*",
    "quote\"s'",
    "back\\slash",
    "line\nbreak",
    "-dash",
    "dots..",
    "快照-é-🦀",
    "deep/er/.hidden",
)


def create_specimen(home: Path) -> Path:
    """Return the snapshot's directory, the only one in its store."""
    contents = {name: name.encode() for name in ODD_NAMES}
    contents |= {"empty": b"", BIG: random.Random(1).randbytes(6 * MIB + 1)}
    for name, content in contents.items():
        path = home / "files" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    snapgate("create", home / "store", "--from", home / "files", "--index=7", "--term=2")
    return home / "store/snapshot_7"


def digests(directory: Path) -> dict[str, str]:
    """The SHA-256 of each file but a backup's record, by name, for pytest to compare and print."""
    return {
        str(path.relative_to(directory)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in directory.rglob("*")
        if path.is_file() and path != directory / RECORD
    }
