"""Show an op's gradient, what it saves, and its passes."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from gradsmith_codegen.explain import explain
from gradsmith_codegen.inputs import read_definitions
from gradsmith_codegen.plan import plan_package

from . import FINE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("definitions", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("op", metavar="OP")
    parser.add_argument("--c", action="store_true", help="print the C too")
    parser.add_argument("--cuda", action="store_true", help="print the CUDA too")
    parser.add_argument("--skip", action="append", default=[], metavar="OP", help="leave an op out")


def run(options: argparse.Namespace) -> int:
    plan = plan_package(read_definitions(options.definitions), options.skip)
    sys.stdout.write(explain(plan, options.op, options.c, options.cuda))
    return FINE
