"""Taking samples so that a noisy machine treats all contenders alike."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Sample = TypeVar("Sample")


def interleave(
    contenders: Sequence[Callable[[], Sample]], rounds: int, strides: Sequence[int] = ()
) -> list[list[Sample]]:
    """Each contender's samples, one a round. The order rotates, so that none always goes first.

    A contender whose stride is N runs only in every Nth round.
    """
    samples: list[list[Sample]] = [[] for _ in contenders]
    for first in range(rounds):
        for step in range(len(contenders)):
            turn = (first + step) % len(contenders)
            if not strides or first % strides[turn] == 0:
                samples[turn].append(contenders[turn]())
    return samples
