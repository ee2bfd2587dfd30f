"""The one failure that the command reports without a traceback."""


class BenchError(Exception):
    """The run cannot give an honest figure: a tool is missing or a contender misbehaved."""
