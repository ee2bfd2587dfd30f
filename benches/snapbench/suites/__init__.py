"""The suites, in the order they run. A new one is a module with `CASES`, added here."""

from . import (
    catch_up,
    delta,
    fetch,
    jraft,
    latency,
    link,
    memory,
    page_cache,
    probe,
    scale,
    serve,
    throttle,
)

CASES = [
    *serve.CASES,
    *fetch.CASES,
    *delta.CASES,
    *link.CASES,
    *jraft.CASES,
    *scale.CASES,
    *throttle.CASES,
    *memory.CASES,
    *probe.CASES,
    *catch_up.CASES,
    *latency.CASES,
    *page_cache.CASES,
]
