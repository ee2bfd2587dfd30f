"""One counter node, and the gateway beside it."""

import http.client
import json
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from .jar import STAGING, Child, Install, child_of, installs, jar
from .java import QUICK_JVM, counter_classpath, java
from .process import Process, free_port
from .snapgate import BINARY, Gateway
from .specimen import digests
from .wait import FAST_POLL, PATIENCE

META = "__raft_snapshot_meta"


class RefusedError(Exception):
    """The node answered, with an error."""


@dataclass(frozen=True)
class Options:
    """The counter's flags, which docs/tutorial.md explains, and how its JVM is run."""

    ballast_files: int = 0
    ballast_bytes: int = 1 << 20
    ballast_churn: int = 0
    election_timeout_ms: int = 1500
    copier_chunk_bytes: int = 0
    snapshot_throttle_bytes: int = 0
    install_timeout_ms: int = 0
    snapshot_temp_dir: str = ""
    service_factory: str = ""
    jvm: tuple[str, ...] = QUICK_JVM
    classpath: str | None = None
    """In place of the counter's own."""
    jar: bool = False
    """Whether it has snapgate's jar. A `-Dsnapgate.binary` in `jvm` overrides the tested binary."""
    user: int | None = None
    """The uid and gid of the node and its data directory. Setting it takes root."""
    prefix: tuple[str, ...] = ()
    """A command, such as `env`, that ends by becoming the JVM."""

    def with_properties(self, **properties: object) -> "Options":
        """With these of the jar's system properties, each named without its `snapgate.`."""
        flags = (f"-Dsnapgate.{name}={value}" for name, value in properties.items())
        return replace(self, jvm=(*self.jvm, *flags))

    def flags(self) -> list[str]:
        return [
            f"--{name.replace('_', '-')}={value}"
            for name, value in vars(self).items()
            if name not in ("jvm", "classpath", "jar", "user", "prefix")
        ]

    def launcher(self) -> list[str]:
        if self.user is None:
            return []
        return ["setpriv", f"--reuid={self.user}", f"--regid={self.user}", "--clear-groups"]


@dataclass(frozen=True)
class Status:
    role: str
    leader: str | None
    term: int
    applied: int
    value: int
    installs: int
    peers: list[str]


class Node:
    """Keeps its address and its data, `dir`/{log,raft_meta,snapshot}, across restarts."""

    def __init__(self, home: Path, version: str, options: Options) -> None:
        self.home = home
        self.version = version
        self.options = options
        self.dir = home / "data"
        self.store = self.dir / "snapshot"
        self.staging = self.store / STAGING
        self.address = f"127.0.0.1:{free_port()}"
        self.control_port = free_port()
        self._process: Process | None = None
        self._gateway: Gateway | None = None
        self.dir.mkdir(parents=True)
        if options.user is not None:
            for directory in (home, self.dir):
                os.chown(directory, options.user, options.user)

    def __repr__(self) -> str:
        return f"<{self.home.name} at {self.address}>"

    @property
    def process(self) -> Process:
        assert self._process, f"{self} was never started"
        return self._process

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.running

    def launch(self, peers: Sequence["Node"] = ()) -> None:
        """Start without waiting. `peers` is the initial configuration: none, for a joiner."""
        assert not self.running
        classpath = self.options.classpath or counter_classpath(self.version)
        jvm = self.options.jvm
        if self.options.jar:
            classpath, jvm = f"{classpath}:{jar()}", (f"-Dsnapgate.binary={BINARY}", *jvm)
        command = [
            *self.options.prefix,
            *self.options.launcher(),
            *java(classpath, self.home, jvm),
            "snapgate.counter.Main",
            f"--dir={self.dir}",
            f"--address={self.address}",
            f"--control-port={self.control_port}",
            f"--peers={','.join(peer.address for peer in peers)}",
            *self.options.flags(),
        ]
        run = len(list(self.home.glob("node-*.log")))
        self._process = Process(command, self.home / f"node-{run}.log")

    def start(self, peers: Sequence["Node"] = ()) -> Status:
        self.launch(peers)
        return self.wait_ready()

    def wait_ready(self) -> Status:
        def answer() -> Status | None:
            try:
                return self.status()
            except ConnectionError:
                return None

        return self.process.wait_for(answer, f"{self} to answer")

    def wait_value(self, value: int) -> None:
        self.process.wait_for(lambda: self.status().value == value, f"{self} to count {value}")

    def kill(self) -> None:
        """kill -9 the node. Its gateway goes on."""
        if self._process:
            self._process.kill()

    def wipe(self) -> None:
        """Empty the data directory, as a new disk would."""
        assert not self.running
        for entry in self.dir.iterdir():
            shutil.rmtree(entry)

    def close(self) -> None:
        self.kill()
        if self._gateway:
            self._gateway.kill()
        # RocksDB preallocates its log, and pytest keeps the directories of recent runs.
        shutil.rmtree(self.dir / "log", ignore_errors=True)
        for library in self.home.glob("librocksdbjni*"):
            library.unlink()

    def serve(self, *flags: str) -> Gateway:
        """Start, or replace, the gateway. Its root is the node's store."""
        if self._gateway:
            self._gateway.kill()
        self.store.mkdir(exist_ok=True)
        self._gateway = Gateway(self.store, self.home / "gateway.log", *flags)
        return self._gateway

    @property
    def url(self) -> str:
        """The gateway's, which starts on first use."""
        return (self._gateway or self.serve()).url

    def status(self) -> Status:
        return Status(**json.loads(self._request("GET", "/status")))

    def increment(self, by: int = 1, seconds: float = PATIENCE) -> int:
        """Return the new count, once the write is committed."""
        return int(self._request("POST", "/increment", str(by), seconds))

    def snapshot(self) -> int:
        """Take a snapshot, and return its index."""
        self._request("POST", "/snapshot")
        return self.snapshot_index()

    def snapshot_index(self) -> int:
        return max(int(path.name.split("_")[1]) for path in self.store.glob("snapshot_*"))

    def newest_snapshot(self) -> Path:
        return self.store / f"snapshot_{self.snapshot_index()}"

    def as_it_sees(self, path: Path) -> Path:
        """An absolute path of the running node's, which may have mounts of its own."""
        return Path(f"/proc/{self.process.child.pid}/root{path}")

    def add_peer(self, peer: "Node") -> None:
        self._request("POST", "/add-peer", peer.address)

    def remove_peer(self, peer: "Node") -> None:
        self._request("POST", "/remove-peer", peer.address)

    def add_learner(self, peer: "Node") -> None:
        self._request("POST", "/add-learner", peer.address)

    def remove_learner(self, peer: "Node") -> None:
        self._request("POST", "/remove-learner", peer.address)

    def transfer_to(self, peer: "Node") -> None:
        self._request("POST", "/transfer", peer.address)

    def jar_installs(self) -> list[Install]:
        """Those since the start."""
        return installs(self.process.output())

    def jar_lines(self) -> list[str]:
        """Whatever the jar has logged since the start."""
        return re.findall(r" snapgate\.jraft\.\w+ - (.*)", self.process.output())

    def jar_failures(self) -> list[str]:
        return [line for line in self.jar_lines() if " failed after " in line]

    def jar_child(self) -> Child:
        return self.process.wait_for(lambda: child_of(self.process), f"{self}'s child")

    def wait_staged(self, size: int) -> int:
        """Wait until staging's files are this long together, and return how long they are."""

        def staged() -> int:
            with suppress(FileNotFoundError):
                found = sum(file.stat().st_size for file in self.as_it_sees(self.staging).iterdir())
                return found if found >= size else 0
            return 0

        return self.process.wait_for(staged, f"{self} to stage {size} bytes", FAST_POLL)

    def wait_installed(self, leader: "Node", times: int = 1) -> None:
        """See it load its `times`th install since the start, which is the leader's snapshot."""
        self.process.wait_for(lambda: self.status().installs >= times, f"{self} to install")
        self.wait_value(leader.status().value)
        assert self.status().installs == times

    def wait_jar_install(self, leader: "Node", times: int = 1) -> Install:
        """Like `wait_installed`. The jar must have logged each once, and left the right bytes."""
        self.wait_installed(leader, times)
        logged = self.jar_installs()
        assert len(logged) == times, self.process.output()
        install, original = logged[-1], leader.newest_snapshot()
        assert (install.leader, install.path) == (leader.address, self.store / original.name)
        ours, theirs = digests(self.as_it_sees(install.path)), digests(original)
        # JRaft writes the meta anew, and may list the files in another order.
        assert ours.pop(META) and theirs.pop(META) and ours == theirs
        assert not self.as_it_sees(self.staging).exists()
        return install

    def install_requests(self) -> int:
        """Snapshots that a leader has offered since the start, whether loaded or not."""
        return self.process.output().count("received InstallSnapshotRequest")

    def stale_offers(self) -> int:
        """Offers that it has turned down since the start, having a snapshot of that index."""
        return self.process.output().count("snapshot is not newer")

    def _request(
        self, method: str, path: str, body: str | None = None, seconds: float = PATIENCE
    ) -> str:
        with closing(http.client.HTTPConnection("127.0.0.1", self.control_port, seconds)) as link:
            link.request(method, path, body)
            answer = link.getresponse()
            text = answer.read().decode()
        if answer.status != 200:
            raise RefusedError(f"{self} {path}: {text}")
        return text
