"""A one-node RheaKV of three regions: the program in interop/rheakv."""

import select
import subprocess
from pathlib import Path

from .java import classpath, discard_bulk, java
from .process import REPOSITORY
from .wait import PATIENCE

VERSION = "1.3.15.bugfix"


class RheaKV:
    """Leads every region inside a `with`. The regions' stores are under `home`/raft."""

    def __init__(self, home: Path, port: int, storage: str, zipper: str) -> None:
        home.mkdir(exist_ok=True)
        self.log = home / "rheakv.log"
        jvm = java(classpath(REPOSITORY / "interop/rheakv", VERSION), home)
        with self.log.open("wb") as log:
            self.child = subprocess.Popen(
                [*jvm, "snapgate.rheakv.RheaNode", home, str(port), storage, zipper],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )

    def __enter__(self) -> "RheaKV":
        try:
            # Its libraries print a banner first.
            while self._read_line() != "ready":
                pass
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self.child:
            self.child.kill()
        discard_bulk(self.log.parent)

    def put(self, pairs: dict[str, str]) -> None:
        answer = self._ask("put " + " ".join(f"{key}={value}" for key, value in pairs.items()))
        assert answer == "ok", answer

    def scan(self) -> dict[str, str]:
        return dict(pair.split("=") for pair in self._ask("scan").split())

    def snapshot(self) -> None:
        answer = self._ask("snapshot")
        assert answer == "ok", answer

    def _ask(self, command: str) -> str:
        assert self.child.stdin
        self.child.stdin.write(f"{command}\n".encode())
        return self._read_line()

    def _read_line(self) -> str:
        assert self.child.stdout
        readable, _, _ = select.select([self.child.stdout], [], [], PATIENCE)
        line: bytes = self.child.stdout.readline() if readable else b""
        assert line, f"RheaKV gave no answer:\n{self.log.read_text()[-3000:]}"
        return line.decode().strip()
