"""The suites, in the order they run. A new one is a module with `CASES`, added here."""

from . import memory, probe, serve, throttle

CASES = [*serve.CASES, *throttle.CASES, *memory.CASES, *probe.CASES]
