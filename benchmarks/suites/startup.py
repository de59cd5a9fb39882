"""The waits before any work is done: the import, and compiling a new formula."""

import random
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from .. import steps
from ..agreement import require_agreement
from ..processes import Worker, environment
from ..report import Row, Table, announce
from ..settings import COMPILE, GRADSMITH, JAX, PEER_PACKAGES, BenchmarkError, Settings
from ..timing import Array, Step, to_arrays
from . import ops

_IMPORTS = 9
_PROCESSES = 3
_SHAPE = (256, 1024)
_FORMULA = "x + sin({c} * alpha * x)**2 / alpha"
_STAGES = ("first formula in a process", "second formula")


def run(settings: Settings) -> list[Table]:
    imports = f"Import in a new process, without the interpreter's own start: median of {_IMPORTS}."
    formulas = (
        f"From the formula `{_FORMULA.format(c='c')}` to its first gradient at "
        f"{_SHAPE[0]}x{_SHAPE[1]}: median of {_PROCESSES} processes. The constant `c` is new each "
        "time, so no cache holds the kernels. The framework is already imported."
    )
    return [
        Table(imports, "ms", [_import_row(settings.threads)]),
        Table(formulas, "ms", _formula_rows(settings.frameworks(COMPILE, JAX), settings.threads)),
    ]


def _import_row(threads: int) -> Row:
    announce("import")
    samples: dict[str, list[float]] = {GRADSMITH: [], "numpy": []}
    # An installed package has its bytecode, which a checkout may be barred from writing.
    with TemporaryDirectory() as bytecode:
        variables = environment(threads) | {"PYTHONPYCACHEPREFIX": bytecode}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        for _ in range(1 + _IMPORTS):
            for module, times in samples.items():
                times.append(_import_time(module, variables))
    return _median_row("import", samples)


def _import_time(module: str, variables: Mapping[str, str]) -> float:
    script = f"from time import perf_counter as now; t = now(); import {module}; print(now() - t)"
    done = subprocess.run(
        [sys.executable, "-c", script], env=variables, capture_output=True, text=True
    )
    if done.returncode:
        raise BenchmarkError(f"import {module} failed:\n{done.stderr}")
    return float(done.stdout)


def _formula_rows(frameworks: Sequence[str], threads: int) -> list[Row]:
    samples: dict[str, dict[str, list[float]]] = {stage: defaultdict(list) for stage in _STAGES}
    for _ in range(1 + _PROCESSES):
        announce("new formulas")
        constants = {stage: random.uniform(0.5, 1.5) for stage in _STAGES}
        results: dict[str, dict[str, list[Array]]] = {stage: {} for stage in _STAGES}
        for name in frameworks:
            with Worker(name, threads) as worker:
                for stage, c in constants.items():
                    seconds, results[stage][name] = worker.call(partial(_first_gradient, name, c))
                    samples[stage][name].append(seconds)
        for stage in _STAGES:
            require_agreement(stage, ["out", "x_grad", "alpha_grad"], results[stage])
    return [_median_row(stage, samples[stage]) for stage in _STAGES]


def _median_row(label: str, samples: Mapping[str, Sequence[float]]) -> Row:
    # The first process pays for what is built once on a machine: bytecode, runtimes, headers.
    return Row(label, {name: median(times[1:]) for name, times in samples.items()})


def _first_gradient(framework: str, c: float) -> tuple[float, list[Array]]:
    import_module(PEER_PACKAGES.get(framework, framework))
    inputs, cotangent = ops.operands("snake", _SHAPE)
    start = perf_counter()
    results = _BUILDERS[framework](c, inputs, cotangent)()
    return perf_counter() - start, to_arrays(results)


def _gradsmith(c: float, inputs: Sequence[Array], cotangent: Array) -> Step:
    import gradsmith as gs

    package = gs.define_ops(f"""
        - op: wave
          args: (Tensor x, Tensor alpha)
          formula: {_FORMULA.format(c=c)}
    """)
    return steps.gradsmith_step(package.wave, inputs, cotangent)


def _compile(c: float, inputs: Sequence[Array], cotangent: Array) -> Step:
    from torch import sin

    return steps.compile_step(_wave(sin, c), inputs, cotangent)


def _jax(c: float, inputs: Sequence[Array], cotangent: Array) -> Step:
    from jax.numpy import sin

    return steps.jax_step(_wave(sin, c), inputs, cotangent)


def _wave(sin: steps.Function, c: float) -> steps.Function:
    return lambda x, alpha: x + sin(c * alpha * x) ** 2 / alpha


_BUILDERS: dict[str, Callable[[float, Sequence[Array], Array], Step]] = {
    GRADSMITH: _gradsmith,
    COMPILE: _compile,
    JAX: _jax,
}
