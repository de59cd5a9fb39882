"""Recurrent layers, and how the time of `while_loop` grows with its steps."""

from collections.abc import Sequence
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from .. import steps
from ..measure import Case, measure
from ..report import Table
from ..settings import EAGER, GRADSMITH, TEN_TIMES_STEPS, Settings
from ..timing import Step


class _Size(NamedTuple):
    steps: int
    batch: int
    inputs: int
    units: int


_SIZES = (_Size(200, 4, 32, 32), _Size(100, 32, 64, 128), _Size(50, 64, 256, 512))
_TRIPS, _ELEMENTS = 1000, 16
_RESULTS = ["out", "x_grad", "weight_ih_grad", "weight_hh_grad", "bias_ih_grad", "bias_hh_grad"]


def run(settings: Settings) -> list[Table]:
    layers = [
        Case(
            f"{kind} {' x '.join(map(str, size))}",
            {GRADSMITH: _gradsmith, EAGER: _eager},
            (kind, size),
            _RESULTS,
        )
        for kind in ("LSTM", "GRU")
        for size in _SIZES
    ]
    builders = {GRADSMITH: partial(_loop, _TRIPS), TEN_TIMES_STEPS: partial(_loop, 10 * _TRIPS)}
    growth = Case(f"{_TRIPS:,} steps", builders, (), ["x"])
    return [
        Table(
            "Forward plus backward in float32, beside `torch.nn`, for steps x batch x inputs x "
            "units. The input and every parameter get gradients.",
            "ms",
            measure(layers, settings.frameworks(EAGER), settings),
        ),
        Table(
            f"Forward plus backward of a `while_loop` of `x = tanh(x * weight + bias)` on "
            f"{_ELEMENTS} elements, beside the same with ten times the steps.",
            "ms",
            measure([growth], list(builders), settings),
        ),
    ]


def _gradsmith(kind: str, size: _Size) -> Step:
    import gradsmith as gs

    layer = getattr(gs.nn, kind)(size.inputs, size.units)
    return _step(gs, layer, size)


def _eager(kind: str, size: _Size) -> Step:
    torch = steps.import_torch()
    layer = getattr(torch.nn, kind)(size.inputs, size.units)
    return _step(torch, layer, size)


def _step(library: ModuleType, layer: Any, size: _Size) -> Step:
    random = np.random.default_rng(0)
    with library.no_grad():
        for parameter in layer.parameters():
            values = random.uniform(-1, 1, parameter.shape) * size.units**-0.5
            parameter.copy_(library.tensor(values.astype(np.float32)))
    x = library.tensor(random.standard_normal((*size[:2], size.inputs), np.float32))
    out_grad = library.tensor(random.standard_normal((*size[:2], size.units), np.float32))
    leaves = [x.requires_grad_(), *layer.parameters()]

    def step() -> Sequence[Any]:
        for leaf in leaves:
            leaf.grad = None
        out = layer(x)[0]
        out.backward(out_grad)
        return out, *[leaf.grad for leaf in leaves]

    return step


def _loop(trips: int) -> Step:
    import gradsmith as gs

    def forward(x: gs.Tensor, weight: gs.Tensor, bias: gs.Tensor) -> Any:
        def body(i: int, x: gs.Tensor) -> tuple[int, gs.Tensor]:
            return i + 1, gs.tanh(x * weight + bias)

        return gs.while_loop(lambda i, x: i < trips, body, (0, x))[1]

    # x settles early, so both lengths give one result. Its gradient fades to exactly zero fast
    # enough that few steps meet subnormal numbers.
    ones = np.ones(_ELEMENTS, np.float32)
    step = steps.gradsmith_step(forward, [ones, ones / 4, ones], ones)
    return lambda: step()[:1]
