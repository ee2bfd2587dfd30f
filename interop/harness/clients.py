"""Other people's HTTP clients, each made to copy a snapshot file by file."""

import json
import os
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .credentials import Credentials
from .java import java
from .process import REPOSITORY
from .wait import PATIENCE

SOURCES = REPOSITORY / "interop/clients"


class Client(ABC):
    """With `credentials`, it sends their token and trusts their CA."""

    def __init__(self, credentials: Credentials | None = None) -> None:
        self.token = credentials.token if credentials else ""
        self.ca = str(credentials.ca) if credentials else ""

    @abstractmethod
    def copy(self, url: str, dest: Path, names: Iterable[str]) -> None:
        """Open a reader, download or resume each file, and release the reader."""

    def run(self, *command: str | Path) -> str:
        inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        # In the C locale, Java cannot open a file whose name is not ASCII.
        settings = {"TOKEN": self.token, "SSL_CERT_FILE": self.ca, "LC_ALL": "C.UTF-8"}
        done = subprocess.run(
            command,
            capture_output=True,
            encoding="utf-8",
            env=inherited | settings,
            timeout=PATIENCE,
            check=False,
        )
        if done.returncode != 0:
            raise ChildProcessError(f"exit status {done.returncode}\n{done.stdout}{done.stderr}")
        return done.stdout


class Tool(Client):
    """A command that is run once for each request."""

    @abstractmethod
    def send(self, method: str, url: str) -> str: ...

    @abstractmethod
    def download(self, url: str, path: Path) -> None: ...

    def secure(self, ca_flag: str) -> list[str]:
        bearer = f"Authorization: Bearer {self.token}"
        return ["--header", bearer, ca_flag, self.ca] if self.token else []

    def open(self, url: str) -> dict[str, Any]:
        return dict(json.loads(self.send("POST", f"{url}/readers")))

    def copy(self, url: str, dest: Path, names: Iterable[str]) -> None:
        manifest = self.open(url)
        for name in names:
            (dest / name).parent.mkdir(parents=True, exist_ok=True)
            self.download(f"{manifest['uri']}/{quote(name)}", dest / name)
        self.send("DELETE", manifest["reader_uri"])


class Curl(Tool):
    def command(self, *args: str | Path) -> list[str | Path]:
        return ["curl", "-q", "-sS", "--noproxy", "*", *self.secure("--cacert"), *args]

    def __call__(self, *args: str | Path) -> str:
        return self.run(*self.command(*args))

    def status(self, *args: str | Path) -> int:
        return int(self("-o", os.devnull, "-w", "%{http_code}", *args))

    def send(self, method: str, url: str) -> str:
        return self("--fail-with-body", "-X", method, url)

    def download(self, url: str, path: Path) -> None:
        self("-f", "-C", "-", "-o", path, url)


class Wget(Tool):
    def __call__(self, *args: str | Path) -> str:
        quiet = ["--no-config", "--no-hsts", "--no-verbose", "--tries=1"]
        return self.run("wget", *quiet, *self.secure("--ca-certificate"), *args)

    def send(self, method: str, url: str) -> str:
        return self(f"--method={method}", "-O", "-", url)

    def download(self, url: str, path: Path) -> None:
        self("-c", "-O", path, url)


class Aria2(Curl):
    """It only has GET, so curl opens and releases its reader."""

    def download(self, url: str, path: Path, *flags: str) -> None:
        split = ["--max-connection-per-server=4", "--split=4", "--min-split-size=1M"]
        # It ends an option's value at a newline.
        out = path.with_name(path.name.replace("\n", "_"))
        place = ["--continue", f"--dir={out.parent}", f"--out={out.name}"]
        secure = self.secure("--ca-certificate")
        self.run("aria2c", "--no-conf", "--max-tries=1", *split, *place, *secure, *flags, url)
        out.rename(path)


class Program(Client):
    """One of interop/clients, around a language's own library."""

    def __init__(self, command: Sequence[str | Path], credentials: Credentials | None) -> None:
        super().__init__(credentials)
        self.command = command

    def copy(self, url: str, dest: Path, names: Iterable[str]) -> None:
        self.run(*self.command, url, dest, *names)


def build_programs(home: Path) -> dict[str, Sequence[str | Path]]:
    subprocess.run(["go", "build", "-o", home / "download", "download.go"], cwd=SOURCES, check=True)
    subprocess.run(["javac", "-d", home, SOURCES / "Download.java"], check=True)
    return {
        "go": [home / "download"],
        "java": [*java(str(home), home), "Download"],
        "urllib": [sys.executable, SOURCES / "download.py"],
    }
