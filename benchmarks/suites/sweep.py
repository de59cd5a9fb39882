"""The time for each element over many sizes and widths, which shows cliffs."""

import math
from itertools import pairwise

from ..measure import measure
from ..report import Row, Table
from ..settings import COPY, GRADSMITH, JAX, Settings, Shape
from . import memory, ops

# One is bound by arithmetic, one writes two gradients, and one sums a gradient over the rows.
_OPS = ("gated_gelu", "huber_loss", "rms_norm")
_SMALLEST, _LARGEST, _COUNT = 100_000, 30_000_000, 15
# Whole pages, whole cache lines, whole vectors, and none of those.
_WIDTHS = (1024, 1536, 1000, 1001)


def run(settings: Settings) -> list[Table]:
    shapes = _shapes() if settings.shapes == ops.SHAPES else settings.shapes
    frameworks = (*settings.frameworks(JAX), COPY)
    tables, steps = [], []
    for op in (op for op in _OPS if op in (*settings.ops, *settings.more_ops)):
        cases = (memory.beside_a_copy(op, shape, 0) for shape in shapes)
        rows = [
            Row(f"{m}x{n}", {name: time / (m * n) for name, time in row.figures.items()})
            for (m, n), row in zip(shapes, measure(cases, frameworks, settings), strict=True)
        ]
        caption = f"`{op}`, for each element, beside a copy of its operands and results."
        tables.append(Table(caption, "ns", rows))
        steps += [_largest_step(op, rows)] if len(rows) > 1 else []
    caption = "The largest step from one size to the next, up or down, and the copy's step there."
    return [*tables, Table(caption, "%", steps, has_ratios=False)] if steps else tables


def _shapes() -> list[Shape]:
    sizes = [_SMALLEST * (_LARGEST / _SMALLEST) ** (k / (_COUNT - 1)) for k in range(_COUNT)]
    widths = [_WIDTHS[k % len(_WIDTHS)] for k in range(_COUNT)]
    return [(round(size / width), width) for size, width in zip(sizes, widths, strict=True)]


def _largest_step(op: str, rows: list[Row]) -> Row:
    def step(pair: tuple[Row, Row], name: str) -> float:
        return math.exp(abs(math.log(pair[0].figures[name] / pair[1].figures[name]))) - 1

    worst = max(pairwise(rows), key=lambda pair: step(pair, GRADSMITH))
    return Row(op, {name: step(worst, name) for name in (GRADSMITH, COPY)})
