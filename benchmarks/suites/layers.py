"""The standard ops that are indexed formulas, beside PyTorch's hand-written kernels."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .. import steps
from ..measure import Builder, Case, measure
from ..report import Table
from ..settings import EAGER, GRADSMITH, Settings, Shape
from ..timing import Array, Step

_ATTENTION = "scaled_dot_product_attention"
# Batch, channels, side, filters, side of a filter, stride and groups.
_CONVOLUTIONS = [
    (64, 16, 4, 32, 3, 1, 1),
    (32, 3, 32, 32, 3, 1, 1),
    (16, 64, 28, 64, 3, 1, 1),
    (16, 64, 28, 128, 3, 2, 1),
    (16, 64, 28, 64, 3, 1, 64),
]
# The shape, and the side of a window.
_POOLS = [((64, 16, 8, 8), 2), ((16, 32, 32, 32), 2), ((8, 64, 56, 56), 3)]
_HEADS = [(16, 4, 64, 32), (2, 8, 256, 64), (1, 2, 2048, 64)]
_LOGITS: list[Shape] = [(64, 10), (20_000, 4), (1024, 128), (512, 10_000)]


def run(settings: Settings) -> list[Table]:
    rows = measure(_cases(), settings.frameworks(EAGER), settings)
    caption = "The standard ops beside `torch.nn.functional`, forward plus backward in float32."
    return [Table(caption, "µs", rows, summarised=True)]


def _cases() -> Iterator[Case]:
    for batch, channels, side, filters, window, stride, groups in _CONVOLUTIONS:
        shapes = [(batch, channels, side, side), (filters, channels // groups, window, window)]
        label = f"conv2d {_text(shapes[0])} by {_text(shapes[1])} /{stride}"
        yield _case(label, "conv2d", shapes, stride=stride, padding=1, groups=groups)
    for shape, window in _POOLS:
        label = f"max_pool2d {_text(shape)} by {window}"
        yield _case(label, "max_pool2d", [shape], kernel_size=window, stride=2)
    for shape in _HEADS:
        for is_causal in (True, False):
            label = f"{'causal ' * is_causal}attention {_text(shape)}"
            yield _case(label, _ATTENTION, [shape] * 3, is_causal=is_causal)
    for samples, classes in _LOGITS:
        labels = np.random.default_rng(0).integers(classes, size=samples)
        label = f"cross_entropy {samples}x{classes}"
        yield _case(label, "cross_entropy", [(samples, classes)], labels)


def _text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def _case(
    label: str, op: str, shapes: Sequence[Sequence[int]], *constants: Array, **options: Any
) -> Case:
    import gradsmith as gs

    random = np.random.default_rng(0)
    inputs = [random.standard_normal(shape, np.float32) for shape in shapes]
    shape = getattr(gs, op)(*inputs, *constants, **options).shape
    cotangent = random.standard_normal(shape, np.float32)
    builders: dict[str, Builder] = {GRADSMITH: _gradsmith, EAGER: _eager}
    names = ["the result", *(f"gradient {k + 1}" for k in range(len(inputs)))]
    return Case(label, builders, (op, options, inputs, cotangent, constants), names)


def _gradsmith(op: str, options: Mapping[str, Any], *operands: Any) -> Step:
    import gradsmith as gs

    return steps.gradsmith_step(partial(getattr(gs, op), **options), *operands)


def _eager(op: str, options: Mapping[str, Any], *operands: Any) -> Step:
    function = getattr(steps.import_torch().nn.functional, op)
    return steps.eager_step(partial(function, **options), *operands)
