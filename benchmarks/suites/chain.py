"""A long chain of ops on tiny tensors, where the cost is all dispatch and graph."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import steps
from ..measure import Case, measure
from ..report import Row, Table
from ..settings import EAGER, GRADSMITH, Settings
from ..timing import Array, Step

_ELEMENTS = 16
_LINKS = 100
OPS = 3 * _LINKS
# Ops this small use one thread anyway, and this pins every framework to the same CPU.
THREADS = 1


def case() -> Case:
    random = np.random.default_rng(0)
    x, cotangent = random.standard_normal((2, _ELEMENTS), np.float32)
    # Near the identity, so that the gradient of x does not fade into subnormal numbers.
    weight = random.uniform(0.95, 1.0, _ELEMENTS).astype(np.float32)
    bias = random.uniform(-0.005, 0.005, _ELEMENTS).astype(np.float32)
    return Case(
        f"{OPS} ops on {_ELEMENTS} elements",
        {GRADSMITH: _gradsmith, EAGER: _eager},
        ([x, weight, bias], cotangent),
        ["out", "x_grad", "weight_grad", "bias_grad"],
    )


def run(settings: Settings) -> list[Table]:
    [whole] = measure([case()], settings.frameworks(EAGER), replace(settings, threads=THREADS))
    per_op = Row(whole.label, {name: seconds / OPS for name, seconds in whole.figures.items()})
    caption = (
        f"Time per op, forward plus backward, of `x = tanh(x * weight + bias)` repeated {_LINKS} "
        "times in float32. All three need gradients, and the garbage collector is on."
    )
    return [Table(caption, "µs", [per_op])]


def _chain(tanh: steps.Function, x: Any, weight: Any, bias: Any) -> Any:
    for _ in range(_LINKS):
        x = tanh(x * weight + bias)
    return x


def _gradsmith(inputs: Sequence[Array], cotangent: Array) -> Step:
    import gradsmith as gs

    return steps.gradsmith_step(partial(_chain, gs.tanh), inputs, cotangent)


def _eager(inputs: Sequence[Array], cotangent: Array) -> Step:
    import torch

    return steps.eager_step(partial(_chain, torch.tanh), inputs, cotangent)
