"""The `benches/run` command."""

import argparse
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from . import report, tools
from .case import Case
from .errors import BenchError
from .lab import open_lab
from .suites import CASES

EPILOG = f"""\
Rows: {", ".join(case.name for case in CASES)}.
Peers from conda-forge are kept in ${tools.PEERS_VARIABLE}, by default target/bench/peers, and
every sample is saved as JSON in target/bench. A missed target is a result, not a failure: the
exit status is 1 only when something could not be measured.
"""


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description="Measure snapgate against its peers and targets; print a Markdown table.",
        epilog=EPILOG,
    )
    parser.add_argument("names", nargs="*", metavar="SUITE-or-ROW", help="default: all of them")
    parser.add_argument("--binary", type=Path, metavar="PATH", help="default: a release build")
    parser.add_argument("--quick", action="store_true", help="fewer samples, for use while tuning")
    args = parser.parse_args()
    for name in args.names:
        if not any(case.is_named(name) for case in CASES):
            parser.error(f"no suite or row is named {name}; --help lists them")
    cases = [case for case in CASES if not args.names or any(map(case.is_named, args.names))]

    # Unwind as on Ctrl-C, so that servers stop and scratch data goes.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        _run(cases, args.binary, args.quick)
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _run(cases: Sequence[Case], binary: Path | None, quick: bool) -> None:
    tools.prepare(tool for case in cases for tool in case.tools)
    rows: list[report.Row] = []
    try:
        with open_lab(tools.snapgate_binary(binary), quick) as lab:
            for case in cases:
                print(f"measuring {case.name}", file=sys.stderr)
                rows += case.measure(lab)
    finally:
        # The rows measured before a failure or an interruption still stand.
        if rows:
            print(report.table(rows), flush=True)
            print(f"saved {report.save(rows, tools.OUTPUT, quick)}", file=sys.stderr)
