"""Taking samples so that a noisy machine treats all contenders alike."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Sample = TypeVar("Sample")


def interleave(contenders: Sequence[Callable[[], Sample]], rounds: int) -> list[list[Sample]]:
    """Each contender's samples, one a round. The order rotates, so that none always goes first."""
    samples: list[list[Sample]] = [[] for _ in contenders]
    for first in range(rounds):
        for step in range(len(contenders)):
            turn = (first + step) % len(contenders)
            samples[turn].append(contenders[turn]())
    return samples
