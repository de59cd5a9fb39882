"""The ops of ops.yaml in bfloat16, called from PyTorch."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from .. import steps
from ..measure import Case, measure
from ..processes import workers_for
from ..report import Row, Table
from ..settings import EAGER, GRADSMITH, BenchmarkError, Settings, Shape
from ..timing import Step
from . import ops
from .pytorch import function_of

_FRAMEWORKS = (GRADSMITH, EAGER)
_LARGEST_ERROR = 2**-7  # the spacing of bfloat16


def run(settings: Settings) -> list[Table]:
    shapes = ops.SHAPES[1:] if settings.shapes == ops.SHAPES else settings.shapes
    chosen = {f"{op} {m}x{n}": (op, (m, n)) for op in settings.ops for m, n in shapes}
    with workers_for([GRADSMITH], settings) as workers:
        call = workers[GRADSMITH].call
        errors = [Row(label, call(partial(_errors, *case))) for label, case in chosen.items()]
    for row in errors:
        if not row.figures[GRADSMITH] < _LARGEST_ERROR:
            raise BenchmarkError(f"{row.label}: gradsmith is {row.figures[GRADSMITH]} from float64")
    builders = {framework: partial(_step, framework) for framework in _FRAMEWORKS}
    cases = (Case(label, builders, case, (), checked_calls=0) for label, case in chosen.items())
    times = measure(cases, _FRAMEWORKS, settings)
    return [
        Table("Forward plus backward in bfloat16 on PyTorch's tensors.", "µs", times, True),
        Table(
            "The error against float64 on the same inputs, as a norm over that of the result. It "
            "is the worst of the output's and the gradients'.",
            "%",
            errors,
            summarised=True,
        ),
    ]


def _step(framework: str, op: str, shape: Shape, is_exact: bool = False) -> Step:
    torch = steps.import_torch()

    def tensor(array: Any, requires_grad: bool = False) -> Any:
        half = torch.tensor(array).bfloat16()
        return (half.double() if is_exact else half).requires_grad_(requires_grad)

    return steps.backward_step(tensor, function_of(framework, op), *ops.operands(op, shape), ())


def _errors(op: str, shape: Shape) -> dict[str, float]:
    exact = _step(EAGER, op, shape, is_exact=True)()

    def worst(results: Sequence[Any]) -> float:
        pairs = zip(results, exact, strict=True)
        return max(float(((x - y).norm() / y.norm()).item()) for x, y in pairs)

    return {framework: worst(_step(framework, op, shape)()) for framework in _FRAMEWORKS}
