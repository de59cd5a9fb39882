"""The command line."""

import argparse
import math
import re
import sys
from collections.abc import Callable, Collection, Sequence
from importlib.util import find_spec
from pathlib import Path

from . import chart, machine
from .indexed.operands import MAKERS
from .report import Table, render
from .settings import PEER_PACKAGES, TITLES, BenchmarkError, Settings, Shape
from .suites import (
    chain,
    gpu,
    halves,
    handwritten,
    indexed,
    layers,
    layouts,
    loops,
    memory,
    ops,
    profiler,
    pytorch,
    recurrence,
    scaling,
    sparse,
    startup,
    sweep,
    training,
)

SUITES = {
    "ops": ops.run,
    "layouts": layouts.run,
    "handwritten": handwritten.run,
    "layers": layers.run,
    "memory": memory.run,
    "sweep": sweep.run,
    "indexed": indexed.run,
    "chain": chain.run,
    "profiler": profiler.run,
    "training": training.run,
    "pytorch": pytorch.run,
    "halves": halves.run,
    "sparse": sparse.run,
    "recurrence": recurrence.run,
    "loops": loops.run,
    "scaling": scaling.run,
    "startup": startup.run,
    "gpu": gpu.run,
}
_CPU_SUITES = tuple(name for name in SUITES if name != "gpu")
_BASELINE_SUITES = ("ops", "chain", "pytorch", "training", "handwritten", "layers")
_SUITES_OF_OPS = ("layouts", "memory", "pytorch", "halves")  # they run only ops.yaml


def main(arguments: Sequence[str] | None = None) -> int:
    suites, settings = _parse(arguments)
    print(machine.describe(settings))
    if settings.peers:
        print("- Peers:", ", ".join(f"{peer} is {TITLES[peer]}" for peer in settings.peers))
        print("- Ratios: the peer's time over gradsmith's, so above 1 gradsmith is faster")
    sys.stdout.flush()
    panels: dict[str, list[Table]] = {}
    try:
        for suite in suites:
            tables = SUITES[suite](settings)
            print(f"\n### {suite}", *map(render, tables), sep="\n\n", flush=True)
            for table in tables:
                if table.panel:
                    panels.setdefault(table.panel, []).append(table)
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    if settings.chart:
        chart.draw(panels, settings.chart)
    return 0


def _parse(arguments: Sequence[str] | None) -> tuple[Sequence[str], Settings]:
    first, more = ops.tensor_names(ops.DEFINITIONS), ops.tensor_names(ops.MORE_DEFINITIONS)
    cpus, op_names = len(machine.usable_cpus()), (*first, *more, *MAKERS)
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Times gradsmith beside its peers, once their results agree.",
    )
    add = parser.add_argument
    add(
        "suites",
        nargs="*",
        type=_one_of(SUITES),
        metavar="SUITE",
        help=f"gpu, or {_listed(_CPU_SUITES)}",
    )
    add("--threads", type=int, default=cpus, help=f"for each framework (default: {cpus})")
    add("--peers", type=_some_of(PEER_PACKAGES), help=_listed(PEER_PACKAGES, commas=True))
    add("--ops", type=_some_of(op_names), help=_listed(op_names, commas=True))
    add("--shapes", type=_shapes, help="for the ops suite, as in 32x128,256x1024")
    add("--seconds", type=float, default=0.5, help="for each case and framework (default: 0.5)")
    add("--chart", type=Path, metavar="FILE", help="draw the ratios, as SVG or PNG")
    add("--baseline", type=Path, metavar="DIR", help="another checkout, as the only peer")
    options = parser.parse_intermixed_args(arguments)

    chosen = options.ops or op_names
    settings = Settings(
        threads=options.threads,
        peers=() if options.baseline else options.peers or tuple(PEER_PACKAGES),
        ops=tuple(op for op in chosen if op in first),
        more_ops=tuple(op for op in chosen if op in more),
        indexed_ops=tuple(op for op in chosen if op in MAKERS),
        shapes=options.shapes or ops.SHAPES,
        seconds=options.seconds,
        chart=options.chart,
        baseline=options.baseline and options.baseline.resolve(),
    )
    suites = options.suites or (_BASELINE_SUITES if settings.baseline else _CPU_SUITES)
    idle = [] if settings.ops else list(_SUITES_OF_OPS)
    idle += [] if settings.ops or settings.more_ops else ["ops", "sweep"]
    idle += [] if settings.indexed_ops else ["indexed"]
    if named := [suite for suite in options.suites if suite in idle]:
        parser.error(f"one of --ops must be an op of the suite {named[0]}")
    suites = [suite for suite in suites if suite not in idle]
    if settings.baseline and not (settings.baseline / "api" / "gradsmith").is_dir():
        parser.error(f"{settings.baseline} is not a checkout of gradsmith")
    if settings.baseline and not set(suites) <= set(_BASELINE_SUITES):
        parser.error(f"--baseline goes with the suites {', '.join(_BASELINE_SUITES)}")
    if settings.chart and not {"ops", "indexed", "recurrence"} & set(suites):
        parser.error("with --chart, one of the suites must be ops, indexed or recurrence")
    if not 1 <= settings.threads <= cpus:
        parser.error(f"--threads must be from 1 to {cpus}, the number of usable CPUs")
    if not 0 < settings.seconds < math.inf:
        parser.error("--seconds must be a positive number")
    for peer in settings.peers:
        if find_spec(PEER_PACKAGES[peer]) is None:
            parser.error(
                f"{TITLES[peer]} needs {PEER_PACKAGES[peer]}: run `pip install '.[bench]'`, "
                "or choose other --peers"
            )
    return suites, settings


def _listed(names: Collection[str], commas: bool = False) -> str:
    return f"any of {', '.join(names)}{', joined by commas' if commas else ''} (default: all)"


def _one_of(names: Collection[str]) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in names:
            raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(names)}")
        return text

    return parse


def _some_of(names: Collection[str]) -> Callable[[str], tuple[str, ...]]:
    return lambda text: tuple(dict.fromkeys(map(_one_of(names), text.split(","))))


def _shapes(text: str) -> tuple[Shape, ...]:
    shapes = []
    for part in text.split(","):
        if not (match := re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", part)):
            raise argparse.ArgumentTypeError(f"{part!r} is not ROWSxCOLUMNS")
        shapes.append((int(match[1]), int(match[2])))
    return tuple(shapes)
