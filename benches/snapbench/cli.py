"""The `benches/run` command."""

import argparse
import os
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path

from . import page, results, table, tools
from .case import Case
from .errors import BenchError
from .headlines import PAGE_CASES
from .lab import Lab, open_lab
from .suites import CASES

PAGE = "page"
EPILOG = f"""\
Rows: {", ".join(case.name for case in CASES)}.
`{PAGE}` names those that docs/performance.md shows.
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
    parser.add_argument(
        "--write-docs",
        action="store_true",
        help="rewrite the table in docs/performance.md and the chart docs/performance.svg",
    )
    parser.add_argument(
        "--from",
        dest="saved",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="measure nothing and use saved results; a later file replaces the rows it shares",
    )
    args = parser.parse_args()
    if args.saved and (args.names or args.binary or args.quick):
        parser.error("--from measures nothing, so it takes no rows, --binary or --quick")
    names = [each for name in args.names for each in (PAGE_CASES if name == PAGE else [name])]
    for name in names:
        if not any(case.is_named(name) for case in CASES):
            parser.error(f"no suite or row is named {name}; --help lists them")
    cases = [case for case in CASES if not names or any(map(case.is_named, names))]
    if args.write_docs and (lacking := set(PAGE_CASES) - {case.name for case in cases}):
        parser.error(
            f"the page also needs {', '.join(sorted(lacking))}: add `{PAGE}`, "
            "or measure these alone and then use --write-docs --from"
        )

    # Unwind as on Ctrl-C, so that servers stop and scratch data goes.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        if args.saved:
            run = results.merge(args.saved, [case.name for case in CASES])
            print(table.for_terminal(run))
        else:
            run = _run(cases, args.binary, args.quick)
        for name, reason in run.failures.items():
            print(f"error: {name}: {reason}", file=sys.stderr)
        if args.write_docs:
            page.write(run)
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 1 if run.failures else 0


def _run(cases: Sequence[Case], binary: Path | None, quick: bool) -> results.Run:
    # snapgate takes flags from the environment too, and the figures are for its defaults.
    for variable in [name for name in os.environ if name.startswith("SNAPGATE_")]:
        del os.environ[variable]
    tools.prepare(tool for case in cases for tool in case.tools)
    with open_lab(tools.snapgate_binary(binary), quick) as lab:
        run = results.Run(results.describe_machine(lab.scratch), quick)
        path = results.new_path(tools.OUTPUT)
        try:
            for case in cases:
                _measure(case, lab, run)
                run.save(path)
        finally:
            # The rows measured before an interruption still stand.
            if run.rows:
                print(f"saved {path}", file=sys.stderr)
                print(table.for_terminal(run), flush=True)
    return run


def _measure(case: Case, lab: Lab, run: results.Run) -> None:
    print(f"measuring {case.name}", end=" ", file=sys.stderr, flush=True)
    start = time.monotonic()
    try:
        run.rows[case.name] = case.measure(lab)
    except (BenchError, ChildProcessError, TimeoutError) as error:
        run.failures[case.name] = str(error)
    except Exception:
        run.failures[case.name] = traceback.format_exc()
    shutil.rmtree(lab.destinations, ignore_errors=True)
    outcome = "failed" if case.name in run.failures else "done"
    print(f"({outcome}, {time.monotonic() - start:.0f} s)", file=sys.stderr)
