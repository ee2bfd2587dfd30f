"""What the files of a data set hold: endless seeded streams, a piece at a time."""

import random
from collections.abc import Callable, Iterator
from functools import cache
from itertools import repeat

Content = Callable[[random.Random], Iterator[bytes]]

HOLE = bytes(15 << 18)
"""A piece that is skipped, not written."""

EVENTS = ("order.created", "order.paid", "order.shipped", "cart.updated", "refund.requested")
REGIONS = ("eu-west-1", "eu-central-1", "us-east-1", "us-west-2", "ap-south-1")


def noise(source: random.Random) -> Iterator[bytes]:
    """Incompressible, like the files of a store that compresses its own."""
    while True:
        yield source.randbytes(1 << 14)


def looped_noise(source: random.Random) -> Iterator[bytes]:
    """Noise for gigabytes. It repeats as the records do: too far apart to compress."""
    return repeat(source.randbytes(17_000_001))


def islands(source: random.Random) -> Iterator[bytes]:
    """A sparse file, one sixteenth of it data."""
    while True:
        yield source.randbytes(len(HOLE) // 15)
        yield HOLE


def records(source: random.Random) -> Iterator[bytes]:
    """JSON lines with rising keys, a few repeated words, and random ids and amounts."""
    text = _record_text()
    yield text[source.randrange(len(text)) :]
    while True:
        yield text


@cache
def _record_text() -> bytes:
    """About 17 MB. Python is too slow to make every record anew, so the text repeats, but
    further apart than zstd looks back at ordinary levels and never on a block boundary."""
    source = random.Random(0)
    lines = []
    millis = 1_700_000_000_000
    for sequence in range(100_000):
        millis += source.getrandbits(6)
        lines.append(
            f'{{"seq":{40_000_000 + sequence},"time":{millis},"event":"{source.choice(EVENTS)}",'
            f'"account":"acct-{source.getrandbits(20):07}","region":"{source.choice(REGIONS)}",'
            f'"cents":{source.getrandbits(15)},"trace":"{source.getrandbits(64):016x}",'
            f'"status":"committed"}}\n'
        )
    text = "".join(lines).encode()
    return text if len(text) % 2 else text + b"\n"
