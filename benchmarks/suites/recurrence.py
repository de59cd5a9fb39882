"""Recurrences, forward plus backward: their time, their memory, and forward mode."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import steps
from ..indexed.operands import RECURRENCES, Operands, operands
from ..indexed.ours import gradsmith_step, peak, step_of
from ..measure import Builder, Case, measure
from ..processes import Worker
from ..report import Row, Table
from ..settings import BY_ROWS, EAGER, GRADSMITH, JAX, TEN_TIMES_STEPS, Settings
from ..timing import Array, Step
from .indexed import PANEL

_STEPS, _LANES = 1024, 2048
_LONG, _OUTPUTS = 16_384, 200
_DEFINITION = """
- op: linear_recurrence
  args: (Tensor a, Tensor x, int axis = 0)
  carry:
    h: 0
  formula: |
    h = a * h + x
    out = h
"""


def run(settings: Settings) -> list[Table]:
    random = np.random.default_rng(0)
    x, cotangent = random.standard_normal((2, _STEPS, _LANES), np.float32)
    cases = [
        Case(
            label,
            {GRADSMITH: _gradsmith, EAGER: _eager, JAX: _jax},
            ([random.uniform(0.5, 0.95, shape).astype(np.float32), x], cotangent),
            ["out", "a_grad", "x_grad"],
        )
        for label, shape in (("one a for each lane", (_LANES,)), ("and for each step", x.shape))
    ]
    caption = (
        f"`h = a * h + x` over {_STEPS:,} steps of {_LANES:,} lanes, forward plus backward in "
        "float32: `carry`, beside a PyTorch loop and `jax.lax.scan` under `jit`."
    )
    scans = (scan_case(op, operands(op)) for op in RECURRENCES)
    return [
        Table(caption, "µs", measure(cases, settings.frameworks(EAGER, JAX), settings)),
        Table(
            "Recurrences with subscripts, forward plus backward in float32, beside `jax.lax.scan` "
            "under `jit`.",
            "ms",
            measure(scans, settings.frameworks(JAX), settings),
            panel=PANEL,
        ),
        *_long_scan(settings),
        _jacobian(settings),
    ]


def scan_case(op: str, given: Operands) -> Case:
    return Case(op, {GRADSMITH: gradsmith_step, JAX: _jax_scan}, (op, given), given.result_names)


def _jax_scan(op: str, given: Operands) -> Step:
    from ..indexed import jax_scans

    return step_of(steps.jax_step, getattr(jax_scans, op), given)


def _long_scan(settings: Settings) -> Iterator[Table]:
    op, label = "linear_attention", "linear_attention, a state of 128 x 128"
    builders: dict[str, Builder] = {
        name: partial(_sized, op, count)
        for name, count in ((GRADSMITH, _LONG // 10), (TEN_TIMES_STEPS, _LONG))
    }
    growth = Case(label, builders, (), [], checked_calls=0)  # the table above has checked the op
    caption = f"{_LONG // 10:,} steps, beside ten times as many."
    yield Table(caption, "ms", measure([growth], list(builders), settings))
    if sys.platform == "linux":
        with Worker(GRADSMITH, settings.threads) as worker:
            above, _ = worker.call(partial(peak, gradsmith_step, op, {"n": _LONG}))
        caption = (
            f"Peak resident memory over {_LONG:,} steps, whose states come to 1 GiB, above the "
            "inputs, the output and the gradients."
        )
        yield Table(caption, "MiB", [Row(label, {GRADSMITH: above})], has_ratios=False)


def _sized(op: str, count: int) -> Step:
    return gradsmith_step(op, operands(op, n=count))


def _jacobian(settings: Settings) -> Table:
    builders: dict[str, Builder] = {
        GRADSMITH: partial(_by_one_parameter, is_forward=True),
        BY_ROWS: partial(_by_one_parameter, is_forward=False),
    }
    case = Case(f"{_OUTPUTS} outputs", builders, (), ["jacobian"])
    caption = "`gs.jacobian` of `h = a * h + x` by one `a`, beside a backward pass for each output."
    return Table(caption, "µs", measure([case], list(builders), settings))


def _by_one_parameter(is_forward: bool) -> Step:
    import gradsmith as gs

    op, a = gs.define_ops(_DEFINITION).linear_recurrence, gs.tensor(0.9, requires_grad=True)
    x, units = gs.tensor(np.sin(np.arange(_OUTPUTS))), list(map(gs.tensor, np.eye(_OUTPUTS)))

    def by_rows() -> list[Any]:
        out = op(a, x)
        return [gs.stack([gs.grad(out, a, unit, retain_graph=True)[0] for unit in units])]

    jacobian = gs.jacobian(lambda a: op(a, x))
    return (lambda: [jacobian(a.detach())]) if is_forward else by_rows


def _gradsmith(inputs: Sequence[Array], cotangent: Array) -> Step:
    import gradsmith as gs

    return steps.gradsmith_step(gs.define_ops(_DEFINITION).linear_recurrence, inputs, cotangent)


def _eager(inputs: Sequence[Array], cotangent: Array) -> Step:
    torch = steps.import_torch()

    def loop(a: Any, x: Any) -> Any:
        # Indexing by step instead would make each step's gradient as large as x.
        factors = a.unbind() if a.ndim == 2 else [a] * len(x)
        h, states = torch.zeros(_LANES), []
        for factor, row in zip(factors, x.unbind(), strict=True):
            h = torch.addcmul(row, factor, h)
            states.append(h)
        return torch.stack(states)

    return steps.eager_step(loop, inputs, cotangent)


def _jax(inputs: Sequence[Array], cotangent: Array) -> Step:
    import jax

    def scan(a: Any, x: Any) -> Any:
        def step(h: Any, rows: Any) -> tuple[Any, Any]:
            h = (a if rows[0] is None else rows[0]) * h + rows[1]
            return h, h

        return jax.lax.scan(step, jax.numpy.zeros(_LANES), (a if a.ndim == 2 else None, x))[1]

    return steps.jax_step(scan, inputs, cotangent)
