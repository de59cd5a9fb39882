"""Check a package's derivatives by finite differences."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path

from . import FAILED, FINE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("package", type=Path, metavar="DIR")
    parser.add_argument("--op", action="append", default=[], help="check only this op")
    parser.add_argument("--setup", metavar="MODULE", help="import this first, to bind kernels")
    parser.add_argument("--strict", action="store_true", help="fail if an op cannot be checked")


def run(options: argparse.Namespace) -> int:
    from ..verify.run import Outcome, verify_package

    tally: Counter[Outcome] = Counter()
    for op, outcome, detail in verify_package(options.package, options.op, options.setup):
        tally[outcome] += 1
        print(f"{outcome.value:<12}{op}{f': {detail}' if detail else ''}", flush=True)
    print(
        f"{tally[Outcome.PASSED]} ok, {tally[Outcome.FAILED]} failed, {tally[Outcome.UNCHECKED]} "
        f"not checked, {tally[Outcome.NO_GRADIENT]} without a gradient."
    )
    has_failed = tally[Outcome.FAILED] or (options.strict and tally[Outcome.UNCHECKED])
    return FAILED if has_failed else FINE
