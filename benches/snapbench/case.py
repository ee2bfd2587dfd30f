"""What a suite offers to the command line."""

from collections.abc import Callable
from dataclasses import dataclass

from .lab import Lab
from .report import Row
from .tools import Tool


@dataclass(frozen=True)
class Case:
    """One experiment, named `suite/row`. It starts and stops its own servers."""

    name: str
    measure: Callable[[Lab], list[Row]]
    tools: tuple[Tool, ...] = ()

    def is_named(self, name: str) -> bool:
        return name in (self.name, self.name.partition("/")[0])
