"""The rows that docs/performance.md shows, in its table and in its chart."""

from dataclasses import dataclass

from .errors import BenchError
from .report import Row
from .results import Run


@dataclass(frozen=True)
class Headline:
    case: str
    title: str
    """For a user, and short enough for the chart."""
    marker: str = ""
    """It shows the case's first work whose name has these words."""

    def rows(self, run: Run) -> list[Row]:
        """One for each peer. Of a first and a later fetch, it is the first."""
        rows = [row for row in run.rows.get(self.case, ()) if self.marker in row.work]
        if not rows:
            raise BenchError(f'the page needs {self.case} for "{self.title}"; measure it first')
        return [row for row in rows if (row.work, row.variant) == (rows[0].work, rows[0].variant)]


# Chosen by what users run today, whichever way they come out.
HEADLINES = (
    Headline("jraft/8x64m", "Install large files with the jar"),
    Headline("jraft/5000x16k", "Install small files with the jar"),
    Headline("cluster/catch-up", "From `addPeer` to caught up", "`addPeer`"),
    Headline("cluster/latency", "A node's write p99 during a fetch", "p99 during a fetch of"),
    Headline("fetch/8x64m", "Fetch large files"),
    Headline("cold/8x64m", "Fetch large files, cold"),
    Headline("fetch/5000x16k", "Fetch small files"),
    Headline("delta/rheakv", "Fetch RheaKV's next zip: time"),
    Headline("delta/rheakv", "Fetch RheaKV's next zip: bytes", "bytes on the wire"),
    Headline("tree/2000", "Fetch 2,000 tiny stores", "Fetch"),
    Headline("serve/16k", "Serve 16 KiB files", "rate"),
    Headline("serve/64m", "Serve 64 MiB files", "rate"),
    Headline("tls/64m", "Serve 64 MiB files over TLS", "rate"),
    Headline("command/verify", "`verify` a backup of large files"),
)
PAGE_CASES = tuple(dict.fromkeys(headline.case for headline in HEADLINES))
