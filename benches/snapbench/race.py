"""A gateway's first and later fetches beside other copiers, as rows."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from .copiers import SNAPGATE, Copier
from .copying import Copy, Job
from .report import Row, Series, Target
from .sampling import interleave
from .tools import Tool


@dataclass(frozen=True)
class Rival:
    """The target bounds snapgate's time over the copier's."""

    copier: Copier
    target: Target | None = None


def outrun(copier: Copier, times: float) -> Rival:
    """snapgate should be `times` as fast as the copier."""
    return Rival(copier, Target("at most", 1 / times))


def tools_of(rivals: Sequence[Rival]) -> tuple[Tool, ...]:
    return tuple(tool for rival in rivals for tool in rival.copier.tools)


def sample(entries: Sequence[tuple[Copier, Job]], rounds: int) -> list[list[Copy]]:
    with ExitStack() as stack:
        samplers = [stack.enter_context(copier.start(job)) for copier, job in entries]
        return interleave(samplers, rounds)


def milliseconds(copies: Sequence[Copy]) -> list[float]:
    return [copy.milliseconds for copy in copies]


def race(work: str, job: Job, rivals: Sequence[Rival], rounds: int | None = None) -> list[Row]:
    copiers = [*SNAPGATE, *(rival.copier for rival in rivals)]
    samples = sample([(copier, job) for copier in copiers], rounds or job.rounds)
    return time_rows(work, samples, rivals)


def race_itself(work: str, job: Job, peer: str, peer_job: Job, target: Target) -> list[Row]:
    """First and later fetches of one job, each beside the same kind of fetch of another."""
    rows = []
    for fetch in SNAPGATE:
        theirs, ours = map(milliseconds, sample([(fetch, peer_job), (fetch, job)], job.rounds))
        rows.append(Row(work, "ms", ours, target, Series(peer, theirs), fetch.name))
    return rows


def time_rows(work: str, samples: Sequence[Sequence[Copy]], rivals: Sequence[Rival]) -> list[Row]:
    """`samples` holds the first and the later fetches, and then each rival's copies."""
    times = list(map(milliseconds, samples))
    return [
        Row(work, "ms", ours, rival.target, Series(rival.copier.name, theirs), fetch.name)
        for fetch, ours in zip(SNAPGATE, times, strict=False)
        for rival, theirs in zip(rivals, times[len(SNAPGATE) :], strict=True)
    ]
