"""The generated part of docs/performance.md, and its chart."""

from harness.process import REPOSITORY

from . import chart, table
from .errors import BenchError
from .results import Run

PAGE = REPOSITORY / "docs" / "performance.md"
BEGIN = "<!-- begin: written by benches/run --write-docs -->"
END = "<!-- end: written by benches/run --write-docs -->"


def write(run: Run) -> None:
    before, _, rest = PAGE.read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise BenchError(f"{PAGE} needs the lines {BEGIN} and {END}")
    picture = PAGE.with_suffix(".svg")
    summary = f"Measured on {run.machine}, over loopback."
    if run.quick:
        summary += " Some come from a `--quick` run, with fewer samples than the method gives."
    parts = [f"![The headline ratios as bars]({picture.name})", summary, table.for_page(run)]
    picture.write_text(chart.svg(run))
    PAGE.write_text(before + "\n\n".join([BEGIN, *parts, END]) + after)
