"""Recurrent layers, and how the time of `while_loop` grows with its steps."""

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from .. import steps
from ..measure import Case, measure
from ..report import Table
from ..settings import EAGER, GRADSMITH, TEN_TIMES_STEPS, Settings
from ..timing import Step

_STEPS, _BATCH, _INPUTS, _UNITS = 100, 32, 64, 128
_TRIPS, _ELEMENTS = 1000, 16
_RESULTS = ["out", "x_grad", "weight_ih_grad", "weight_hh_grad", "bias_ih_grad", "bias_hh_grad"]


def run(settings: Settings) -> list[Table]:
    peers = {
        "GRU beside nn.GRU": ("GRU", _eager),
        "LSTM beside a loop over nn.LSTMCell": ("LSTM", _eager_cells),
        "LSTM beside nn.LSTM": ("LSTM", _eager),
    }
    layers = [
        Case(label, {GRADSMITH: _gradsmith, EAGER: peer}, (kind,), _RESULTS)
        for label, (kind, peer) in peers.items()
    ]
    builders = {GRADSMITH: partial(_loop, _TRIPS), TEN_TIMES_STEPS: partial(_loop, 10 * _TRIPS)}
    growth = Case(f"{_TRIPS:,} steps", builders, (), ["x"])
    return [
        Table(
            f"Forward plus backward in float32, with {_STEPS} steps, batch {_BATCH}, {_INPUTS} "
            f"inputs and {_UNITS} units. The input and every parameter get gradients.",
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


def _gradsmith(kind: str) -> Step:
    import gradsmith as gs

    layer = getattr(gs.nn, kind)(_INPUTS, _UNITS)
    return _step(gs, layer, lambda x: layer(x)[0])


def _eager(kind: str) -> Step:
    torch = steps.import_torch()
    layer = getattr(torch.nn, kind)(_INPUTS, _UNITS)
    return _step(torch, layer, lambda x: layer(x)[0])


def _eager_cells(kind: str) -> Step:
    torch = steps.import_torch()
    cell = getattr(torch.nn, f"{kind}Cell")(_INPUTS, _UNITS)

    def forward(xs: Any) -> Any:
        state, outputs = None, []
        for x in xs.unbind():
            state = cell(x, state)
            outputs.append(state[0])
        return torch.stack(outputs)

    return _step(torch, cell, forward)


def _step(library: ModuleType, layer: Any, forward: Callable[[Any], Any]) -> Step:
    random = np.random.default_rng(0)
    with library.no_grad():
        for parameter in layer.parameters():
            values = random.uniform(-1, 1, parameter.shape) * _UNITS**-0.5
            parameter.copy_(library.tensor(values.astype(np.float32)))
    x = library.tensor(random.standard_normal((_STEPS, _BATCH, _INPUTS), np.float32))
    out_grad = library.tensor(random.standard_normal((_STEPS, _BATCH, _UNITS), np.float32))
    leaves = [x.requires_grad_(), *layer.parameters()]

    def step() -> Sequence[Any]:
        for leaf in leaves:
            leaf.grad = None
        out = forward(x)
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
