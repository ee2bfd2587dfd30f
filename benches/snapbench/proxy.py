"""A network link on loopback: a TCP proxy with a rate, a delay and a count of bytes.

Bytes wait in pipes and move by splice, so Python neither copies them nor holds its lock meanwhile.
"""

import fcntl
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from queue import SimpleQueue

from .datasets import KIB, MIB
from .servers import HOST

Pipe = tuple[int, int]


@dataclass(frozen=True)
class Link:
    """Each direction has the whole rate, shared by all connections. The default only counts."""

    bytes_per_second: float | None = None
    round_trip_seconds: float = 0


class Lane:
    """One direction of a link."""

    def __init__(self, link: Link) -> None:
        self.carried = 0
        self._link = link
        self._lock = threading.Lock()
        self._free_at = 0.0
        # Small pieces keep a limited link smooth. A delayed one must hold all that is in flight.
        self._piece = 128 * KIB if link.bytes_per_second else MIB
        self._most_pipes = 128 if link.round_trip_seconds else 4

    def carry(self, source: socket.socket, sink: socket.socket) -> None:
        """Pass on one connection's bytes until they end or either side goes away."""
        pipes: list[Pipe] = []
        empty: SimpleQueue[Pipe] = SimpleQueue()
        flying: SimpleQueue[tuple[float, Pipe, int]] = SimpleQueue()

        def deliver() -> None:
            while True:
                due, pipe, count = flying.get()
                if (wait := due - time.monotonic()) > 0:
                    time.sleep(wait)
                if not count:
                    return _shut(sink, socket.SHUT_WR)
                try:
                    while count:
                        count -= os.splice(pipe[0], sink.fileno(), count)
                except OSError:
                    _shut(source, socket.SHUT_RDWR)
                    while count:
                        count -= len(os.read(pipe[0], count))
                empty.put(pipe)

        deliverer = threading.Thread(target=deliver, daemon=True)
        deliverer.start()
        count = -1
        while count:
            if empty.empty() and len(pipes) < self._most_pipes:
                pipes.append(_large_pipe())
                empty.put(pipes[-1])
            pipe = empty.get()
            try:
                count = os.splice(source.fileno(), pipe[1], self._piece)
            except OSError:
                count = 0
            flying.put((self._arrival(count), pipe, count))
        deliverer.join()
        for pipe in pipes:
            for end in pipe:
                os.close(end)

    def _arrival(self, count: int) -> float:
        """When bytes sent now reach the far end. An idle link saves up nothing."""
        rate = self._link.bytes_per_second
        with self._lock:
            self.carried += count
            self._free_at = max(self._free_at, time.monotonic()) + (count / rate if rate else 0)
            return self._free_at + self._link.round_trip_seconds / 2


class Proxy:
    def __init__(self, link: Link, listener: socket.socket, server_port: int) -> None:
        self.port: int = listener.getsockname()[1]
        self._link = link
        self._listener = listener
        self._server_port = server_port
        self._up, self._down = Lane(link), Lane(link)

    @property
    def carried(self) -> int:
        """TCP payload so far, in both directions."""
        return self._up.carried + self._down.carried

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        with client, socket.create_connection((HOST, self._server_port)) as server:
            for side in (client, server):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # TCP's handshake, which loopback completed at once.
            time.sleep(self._link.round_trip_seconds)
            up = threading.Thread(target=self._up.carry, args=(client, server), daemon=True)
            up.start()
            self._down.carry(server, client)
            up.join()


@contextmanager
def proxy(link: Link, server_port: int, listen: tuple[str, int] = (HOST, 0)) -> Iterator[Proxy]:
    with socket.create_server(listen, backlog=1024) as listener:
        running = Proxy(link, listener, server_port)
        acceptor = threading.Thread(target=running.accept, daemon=True)
        acceptor.start()
        try:
            yield running
        finally:
            _shut(listener, socket.SHUT_RDWR)
            acceptor.join()


def _large_pipe() -> Pipe:
    pipe = os.pipe()
    # Past a user's allowance of pipe memory the link is slower, but still right.
    with suppress(PermissionError):
        fcntl.fcntl(pipe[1], fcntl.F_SETPIPE_SZ, MIB)
    return pipe


def _shut(side: socket.socket, how: int) -> None:
    with suppress(OSError):
        side.shutdown(how)
