"""A run as a Markdown table: the headlines for the page, or every row with its target."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from .headlines import HEADLINES
from .report import RATES, TIMES, Row
from .results import Run

HEADINGS = ["Work", "snapgate", "Peer", "Ratio"]


def for_page(run: Run) -> str:
    """A work's peers are stacked within its cells, and must not wrap if they are to line up."""
    lines = [HEADINGS, ["---"] * len(HEADINGS)]
    for headline in HEADLINES:
        rows = headline.rows(run)
        comparisons = (_comparison([row]) for row in rows)
        stacks = ("<br>".join(column) for column in zip(*comparisons, strict=True))
        cells = (_figures([rows[0].figure], rows[0].unit), *stacks)
        lines.append([headline.title, *(c.replace(" ", "\N{NO-BREAK SPACE}") for c in cells)])
    return _join(lines)


def for_terminal(run: Run) -> str:
    lines = [[*HEADINGS, "Target"]]
    for work, ours, (first, *others) in _works(run):
        lines += [[work, ours, *first], *(["", "", *other] for other in others)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    verdicts = [row.met for rows in run.rows.values() for row in rows if row.target]
    count = f"{verdicts.count(True)} of the {len(verdicts)} figures with a target meet it."
    return f"{_join(map(str.ljust, line, widths) for line in lines)}\n\n{count}"


def number(value: float) -> str:
    """Three digits are all that a noisy machine supports, but whole numbers are not rounded."""
    if 0 < value < 0.1:
        return f"{value:.2g}" if value >= 0.0001 else "<0.0001"
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _join(lines: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _grouped(rows: Sequence[Row], key: Callable[[Row], str]) -> list[list[Row]]:
    return [[row for row in rows if key(row) == each] for each in dict.fromkeys(map(key, rows))]


def _works(run: Run) -> Iterator[tuple[str, str, list[list[str]]]]:
    """Each work's title, snapgate's figures, and the cells that compare them with each peer."""
    for rows in run.rows.values():
        for work in _grouped(rows, lambda row: row.work):
            by_peer = _grouped(work, lambda row: row.peer.name if row.peer else "")
            variants = by_peer[0]
            names = " / ".join(row.variant for row in variants)
            title = f"{work[0].work} ({names})" if names else work[0].work
            ours = _figures([row.figure for row in variants], work[0].unit)
            yield title, ours, [[*_comparison(each), _verdict(each)] for each in by_peer]


def _figures(values: Iterable[float], unit: str) -> str:
    return f"{' / '.join(map(number, values))} {unit}"


def _comparison(variants: Sequence[Row]) -> list[str]:
    first = variants[0]
    if not first.peer:
        return ["", ""]
    figures = dict.fromkeys(row.peer.figure for row in variants if row.peer)
    ratio = " / ".join(f"{number(row.lead)}{TIMES}" if row.lead else "-" for row in variants)
    return [f"{first.peer.name}: {_figures(figures, first.unit)}", ratio]


def _verdict(variants: Sequence[Row]) -> str:
    if not variants[0].target:
        return ""
    verdicts = dict.fromkeys("met" if row.met else "**missed**" for row in variants)
    return f"{_target(variants[0])}: {' / '.join(verdicts)}"


def _target(row: Row) -> str:
    assert row.target
    relation, bound = row.target.relation, row.target.bound
    if not row.peer:
        return f"{relation} {bound:g} {row.unit}"
    if row.unit in RATES:
        return f"{bound:.3g}{TIMES}"
    if bound > 1:
        return f"{relation} {bound:g}{TIMES} its {'time' if row.unit == 'ms' else 'bytes'}"
    return f"{1 / bound:.3g}{TIMES}"
