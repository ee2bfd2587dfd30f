"""The latency of the routes that move no file, beside that of /healthz."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

from ..case import Case
from ..lab import Lab
from ..report import Row, Series
from ..sampling import interleave
from ..servers import Gateway, snapgate
from .commands import BY_FILES

OPEN = "POST + DELETE /readers"
LISTINGS = ("GET /snapshots", "GET /metrics", "GET /")
ROUTES = (
    OPEN,
    *LISTINGS,
    "GET /readers",
    "GET /readers/{id}",
    "GET /readers/{id}/meta",
    "GET /throttle",
    "GET /openapi.yaml",
)


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1e3


def latencies(
    gateway: Gateway, routes: Sequence[str], variant: str, rounds: int, store: str = "."
) -> list[Row]:
    """One request at a time on one connection."""
    with closing(gateway.connect()) as connection:
        request = partial(gateway.request, over=connection)
        opening = partial(request, "POST", "/readers", 201, body=json.dumps({"store": store}))

        def release(manifest: bytes) -> None:
            # Parsing thousands of entries would cost Python more than the gateway's answer.
            reader = manifest.partition(b'"id"')[2].split(b'"', 2)[1].decode()
            request("DELETE", f"/readers/{reader}", 204)

        def rows(names: Sequence[str], actions: Sequence[Callable[[], object]]) -> list[Row]:
            every: list[Callable[[], object]] = [partial(request, "GET", "/healthz"), *actions]
            floor, *samples = interleave([partial(timed, action) for action in every], rounds)
            return [
                Row(f"`{name}`", "ms", each, None, Series("`/healthz`", floor), variant)
                for name, each in zip(names, samples, strict=True)
            ]

        # Before any other reader is open, since a second one shares the first one's pin.
        opens = rows([OPEN], [lambda: release(opening())])
        reader = json.loads(opening())["id"]
        gets = [route for route in routes if route != OPEN]
        return opens + rows(gets, [partial(request, *r.format(id=reader).split()) for r in gets])


def measure(lab: Lab) -> list[Row]:
    rows = []
    for shape in BY_FILES:
        data = lab.dataset(shape)
        data.warm()
        with snapgate(lab, data, core=None) as gateway:
            rows += latencies(gateway, ROUTES, str(shape), rounds=25)
    return rows


CASES = [Case("route/latency", measure)]
