"""The indexed formulas of the gallery: their time, their peak memory and the wait to compile."""

import os
import sys
from functools import partial
from tempfile import TemporaryDirectory
from time import perf_counter

from .. import steps
from ..agreement import require_agreement
from ..indexed.operands import Operands, operands
from ..indexed.ours import gradsmith_step, peak, step_of
from ..measure import Builder, Case, measure
from ..processes import Worker
from ..report import Row, Table, announce
from ..settings import COMPILE, EAGER, GRADSMITH, HANDWRITTEN, JAX, Settings
from ..timing import Array, Step

PANEL = "With subscripts"
_NO_HANDWRITTEN = {"gauss_sum", "rope"}
# Each with its label and its sizes.
_LARGE: dict[str, tuple[str, dict[str, int]]] = {
    "gauss_sum": ("30,000 x 30,000 points", {"n": 30_000}),
    "causal_attention": ("one head of 16,384 tokens", {"n": 16_384, "batch": 1, "heads": 1}),
    "linear_cross_entropy": ("1,024 tokens, 32,000 words", {}),
}


def run(settings: Settings) -> list[Table]:
    frameworks = settings.frameworks(EAGER, COMPILE, JAX)
    if EAGER in frameworks:
        frameworks += (HANDWRITTEN,)
    times = Table(
        "Forward plus backward in float32. The peers run the same formula in their plain ops. "
        f"`{HANDWRITTEN}` is PyTorch's hand-written kernel, and does not count towards `vs best`.",
        "ms",
        measure((case(op, operands(op)) for op in settings.indexed_ops), frameworks, settings),
        summarised=True,
        aside=HANDWRITTEN,
        panel=PANEL,
    )
    large = [op for op in _LARGE if op in settings.indexed_ops and sys.platform == "linux"]
    peaks = Table(
        "Peak resident memory in a new process, above the inputs, the output and the gradients. "
        "PyTorch runs its hand-written kernels, and `gauss_sum` in checkpointed blocks of rows.",
        "MiB",
        [peak_row(op, settings) for op in large],
        has_ratios=False,
    )
    waits = Table(
        "From a definition to its first gradient, at the shapes of the first table. The process is "
        "new and the build cache is empty, but gradsmith is already imported.",
        "ms",
        [_wait_row(op, settings.threads) for op in settings.indexed_ops],
    )
    return [table for table in (times, peaks, waits) if table.rows]


def case(op: str, given: Operands) -> Case:
    builders: dict[str, Builder] = {
        GRADSMITH: gradsmith_step,
        EAGER: _eager,
        COMPILE: _compile,
        JAX: _jax,
    }
    if op not in _NO_HANDWRITTEN:
        builders[HANDWRITTEN] = _handwritten
    return Case(op, builders, (op, given), given.result_names)


def _eager(op: str, given: Operands) -> Step:
    from ..indexed import torch_formulas

    return step_of(steps.eager_step, getattr(torch_formulas, op), given)


def _compile(op: str, given: Operands) -> Step:
    from ..indexed import torch_formulas

    return step_of(steps.compile_step, getattr(torch_formulas, op), given)


def _jax(op: str, given: Operands) -> Step:
    from ..indexed import jax_formulas

    return step_of(steps.jax_step, getattr(jax_formulas, op), given)


def _handwritten(op: str, given: Operands) -> Step:
    from ..indexed import torch_kernels

    return step_of(steps.eager_step, getattr(torch_kernels, op), given)


def _leanest_eager(op: str, given: Operands) -> Step:
    from ..indexed.torch_formulas import gauss_sum_in_blocks

    if op == "gauss_sum":
        return step_of(steps.eager_step, gauss_sum_in_blocks, given)
    return _handwritten(op, given)


def peak_row(op: str, settings: Settings) -> Row:
    description, sizes = _LARGE[op]
    announce(label := f"{op}, {description}")
    builders = {GRADSMITH: gradsmith_step, EAGER: _leanest_eager}
    peaks: dict[str, float] = {}
    results: dict[str, list[Array]] = {}
    for name in settings.frameworks(EAGER):
        with Worker(name, settings.threads) as worker:
            peaks[name], results[name] = worker.call(partial(peak, builders[name], op, sizes))
    require_agreement(label, operands(op, n=16).result_names, results)
    return Row(label, peaks)


def _wait_row(op: str, threads: int) -> Row:
    announce(f"a new {op}")
    with TemporaryDirectory() as cache, Worker(GRADSMITH, threads) as worker:
        return Row(op, {GRADSMITH: worker.call(partial(_first_gradient, op, cache))})


def _first_gradient(op: str, cache: str) -> float:
    import gradsmith  # noqa: F401

    os.environ["GRADSMITH_CACHE"] = cache
    given = operands(op)
    start = perf_counter()
    gradsmith_step(op, given)()
    return perf_counter() - start
