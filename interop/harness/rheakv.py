"""A RheaKV member: the program in interop/rheakv."""

import select
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .jar import jar
from .java import QUICK_JVM, classpath, discard_bulk, java
from .process import REPOSITORY
from .snapgate import BINARY
from .wait import PATIENCE

VERSION = "1.3.15.bugfix"


class RheaKV:
    """Every region has a leader inside a `with`. Their stores are under `home`/raft.

    `ports` are all the members', if there are several. None is ready until most have started.
    `splits` are the keys between its regions. With a `jar_throttle`, it has snapgate's jar.
    """

    def __init__(
        self,
        home: Path,
        port: int,
        storage: str,
        zipper: str,
        ports: Sequence[int] = (),
        splits: Sequence[str] = ("h", "q"),
        jar_throttle: str | None = None,
    ) -> None:
        members = ",".join(f"127.0.0.1:{member}" for member in ports or [port])
        home.mkdir(exist_ok=True)
        self.log = home / "rheakv.log"
        jars = classpath(REPOSITORY / "interop/rheakv", VERSION)
        flags: tuple[str, ...] = (*QUICK_JVM, f"-Drheakv.splits={','.join(splits)}")
        if jar_throttle:
            jars += f":{jar()}"
            flags += (f"-Dsnapgate.binary={BINARY}", f"-Dsnapgate.throttle={jar_throttle}")
        jvm = java(jars, home, flags)
        with self.log.open("wb") as log:
            self.child = subprocess.Popen(
                [*jvm, "snapgate.rheakv.RheaNode", home, str(port), storage, zipper, members],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )

    def __enter__(self) -> "RheaKV":
        try:
            self.wait_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        discard_bulk(self.log.parent)

    def kill(self) -> None:
        """kill -9, leaving its data whole."""
        with self.child:
            self.child.kill()

    def wait_ready(self) -> None:
        # Its libraries print a banner first.
        while self._read_line() != "ready":
            pass

    def put(self, pairs: dict[str, str]) -> None:
        answer = self._ask("put " + " ".join(f"{key}={value}" for key, value in pairs.items()))
        assert answer == "ok", answer

    def delete(self, key: str) -> None:
        answer = self._ask(f"delete {key}")
        assert answer == "ok", answer

    def local(self) -> dict[str, int]:
        """The CRC-32 of each value in its own database, whatever the other members hold."""
        pairs = (pair.split("=") for pair in self._ask("local").split())
        return {key: int(crc) for key, crc in pairs}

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
