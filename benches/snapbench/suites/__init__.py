"""The suites, in the order they run. A new one is a module with `CASES`, added here."""

from . import delta, fetch, link, memory, probe, scale, serve, throttle

CASES = [
    *serve.CASES,
    *fetch.CASES,
    *delta.CASES,
    *link.CASES,
    *scale.CASES,
    *throttle.CASES,
    *memory.CASES,
    *probe.CASES,
]
