"""A linear recurrence, forward plus backward."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import steps
from ..measure import Case, measure
from ..report import Table
from ..settings import EAGER, GRADSMITH, JAX, Settings
from ..timing import Array, Step

_STEPS, _LANES = 1024, 2048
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
    return [Table(caption, "µs", measure(cases, settings.frameworks(EAGER, JAX), settings))]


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
