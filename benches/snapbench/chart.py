"""The headline ratios as an SVG bar chart, on a logarithmic axis through 1."""

import math
from collections.abc import Iterator
from html import escape

from .headlines import HEADLINES
from .report import TIMES
from .results import Run
from .table import number

WIDTH, TOP, PITCH = 760, 56, 26
PEER_LEFT, PLOT_LEFT, PLOT_RIGHT = 250, 460, 700
# The chart brings its own background, so it reads the same on any page.
PAPER, INK, FAINT, AHEAD, BEHIND = "#f6f8fa", "#1f2328", "#59636e", "#0969da", "#bc4c00"


def svg(run: Run) -> str:
    bars = list(_bars(run))
    logs = [math.log(lead) for lead, _, _ in bars]
    low, high = min([math.log(0.5), *logs]), max([math.log(2), *logs])
    bottom = TOP + PITCH * len(bars)

    def x_of(lead: float) -> float:
        return PLOT_LEFT + (math.log(lead) - low) / (high - low) * (PLOT_RIGHT - PLOT_LEFT)

    title = "snapgate's speed over each peer's"
    parts = [
        f"<title>{title}</title>",
        f'<rect width="{WIDTH}" height="{bottom + 40}" rx="8" fill="{PAPER}"/>',
        _text(20, 26, title, INK, 'font-size="16" font-weight="bold"'),
        _text(20, 44, f"Right of 1{TIMES}, snapgate is ahead. The axis is logarithmic.", FAINT),
    ]
    even = x_of(1)
    for place, (lead, work, peer) in enumerate(bars):
        y, end = TOP + PITCH * place, x_of(lead)
        colour, beside, anchor = (
            (AHEAD, end + 6, "start") if lead >= 1 else (BEHIND, end - 6, "end")
        )
        parts += [
            _text(20, y + 17, work, INK),
            _text(PEER_LEFT, y + 17, f"vs {peer}", FAINT),
            f'<rect x="{min(even, end):.1f}" y="{y + 4}" width="{abs(end - even):.1f}"'
            f' height="17" fill="{colour}"/>',
            _text(beside, y + 17, number(lead) + TIMES, colour, f'text-anchor="{anchor}"'),
        ]
    parts += [
        f'<path d="M{even:.1f} {TOP}V{bottom + 4}" stroke="{INK}"/>',
        _text(even, bottom + 20, f"1{TIMES}", INK, 'text-anchor="middle"'),
    ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 40}"'
        f' viewBox="0 0 {WIDTH} {bottom + 40}" role="img" font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def _bars(run: Run) -> Iterator[tuple[float, str, str]]:
    """In the table's order. A work is named at its first bar, and a peer without its flags."""
    for headline in HEADLINES:
        work = headline.title.replace("`", "")
        for row in headline.rows(run):
            if row.peer and row.lead:
                yield row.lead, work, row.peer.name.strip("`").partition(" -")[0]
                work = ""


def _text(x: float, y: float, words: str, colour: str, extra: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" fill="{colour}" {extra}>{escape(words, quote=False)}</text>'
