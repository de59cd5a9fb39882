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
    parser.add_argument(
        "--device",
        choices=("cpu", "emulated-cuda", "cuda"),
        default="cpu",
        help="other than cpu: compare the CUDA kernels there with the C kernels",
    )


def run(options: argparse.Namespace) -> int:
    from ..verify.run import Outcome, verify_package

    tally: Counter[Outcome] = Counter()
    verdicts = verify_package(options.package, options.op, options.setup, options.device)
    for op, outcome, detail in verdicts:
        tally[outcome] += 1
        print(f"{outcome.value:<12}{op}{f': {detail}' if detail else ''}", flush=True)
    lacking, what = tally[Outcome.NO_GRADIENT], "a gradient"
    if options.device != "cpu":
        lacking, what = tally[Outcome.NO_KERNEL], "a CUDA kernel"
    print(
        f"{tally[Outcome.PASSED]} ok, {tally[Outcome.FAILED]} failed, {tally[Outcome.UNCHECKED]} "
        f"not checked, {lacking} without {what}."
    )
    has_failed = tally[Outcome.FAILED] or (options.strict and tally[Outcome.UNCHECKED])
    return FAILED if has_failed else FINE
