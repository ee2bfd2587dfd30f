"""A throttled gateway with a token, for the monitoring tests to watch."""

import json
import random
from pathlib import Path
from urllib.request import Request, urlopen

from .credentials import Credentials
from .snapgate import Gateway, snapgate
from .wait import PATIENCE


class WatchedGateway(Gateway):
    """Serves `home/root`, which starts empty."""

    def __init__(self, home: Path, credentials: Credentials, throttle: str = "1MiB") -> None:
        self.home, self.root, self.token = home, home / "root", credentials.token
        self.root.mkdir()
        flags = (f"--token-file={credentials.token_file}", f"--throttle={throttle}")
        super().__init__(self.root, home / "gateway.log", *flags)

    def publish(self, store: str, index: int, sizes: dict[str, int]) -> Path:
        """Add a snapshot with files of these names and sizes, and return its directory."""
        source = self.home / f"source-{index}"
        source.mkdir()
        for name, size in sizes.items():
            (source / name).write_bytes(random.Random(index).randbytes(size))
        snapgate("create", self.root / store, f"--from={source}", f"--index={index}", "--term=1")
        return self.root / store / f"snapshot_{index}"

    def call(self, path: str, body: object = None) -> bytes:
        data = None if body is None else json.dumps(body).encode()
        request = Request(self.url + path, data, {"Authorization": f"Bearer {self.token}"})
        with urlopen(request, timeout=PATIENCE) as answer:
            return bytes(answer.read())

    def open(self, store: str) -> str:
        """Open a reader, and return the path of its files."""
        return f"/files/{json.loads(self.call('/readers', {'store': store}))['id']}"
