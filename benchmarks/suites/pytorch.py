"""The ops of ops.yaml called from PyTorch: alone, inside a model, and the cost of one call."""

from collections.abc import Sequence
from functools import cache, partial
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from .. import steps, timing
from ..agreement import require_agreement
from ..measure import Case, measure
from ..processes import framework_of, workers_for
from ..report import Row, Table, announce
from ..settings import CUSTOM_OP, EAGER, GRADSMITH, Settings, Shape
from ..timing import Array, Step
from . import ops

_FEATURES = 64
_CALL_SHAPE = (2, 8)

# Inside a worker: the time of the op, and of the whole step, for each step of the model.
_times: list[tuple[float, float]] = []


def run(settings: Settings) -> list[Table]:
    shapes = ops.SHAPES[1:] if settings.shapes == ops.SHAPES else settings.shapes
    chosen = [(op, shape) for op in settings.ops for shape in shapes]
    alone = measure((_alone_case(*each) for each in chosen), (GRADSMITH, EAGER), settings)
    inside, whole = _in_models(chosen, settings)
    calls = measure(map(_call_case, _CALL_MODES), (GRADSMITH, CUSTOM_OP, EAGER), settings)
    return [
        Table(
            "Forward plus backward in float32 on PyTorch's tensors, beside the formula in its "
            "plain ops.",
            "µs",
            alone,
            summarised=True,
        ),
        Table(
            f"The same between PyTorch's threaded layers, from and to {_FEATURES} features. Only "
            "the op's share of a training step is timed.",
            "µs",
            inside,
            summarised=True,
        ),
        Table("The whole of that step.", "µs", whole, summarised=True),
        Table(
            f"One call of `snake` on {_CALL_SHAPE[0] * _CALL_SHAPE[1]} elements, beside the same "
            "kernels behind `torch.library.custom_op`, and the formula in plain ops.",
            "µs",
            calls,
        ),
    ]


def function_of(framework: str, op: str) -> Any:
    from .. import torch_formulas

    return getattr(
        ops.load_ops(ops.DEFINITIONS).torch if framework == GRADSMITH else torch_formulas, op
    )


def _label(op: str, shape: Shape) -> str:
    return f"{op} {shape[0]}x{shape[1]}"


def _alone_case(op: str, shape: Shape) -> Case:
    builders = {framework: partial(_alone, framework) for framework in (GRADSMITH, EAGER)}
    names = ["out", *(f"{name}_grad" for name in ops.tensor_names()[op])]
    return Case(_label(op, shape), builders, (op, *ops.operands(op, shape)), names)


def _alone(framework: str, op: str, inputs: Sequence[Array], cotangent: Array) -> Step:
    return steps.eager_step(function_of(framework, op), inputs, cotangent)


def _in_models(chosen: Sequence[tuple[str, Shape]], settings: Settings) -> list[list[Row]]:
    tables: list[list[Row]] = [[], []]
    with workers_for((GRADSMITH, EAGER), settings) as workers:
        for op, shape in chosen:
            label = _label(op, shape)
            announce(f"{label} in a model")
            for name, worker in workers.items():
                worker.call(partial(timing.load, partial(_model, framework_of(name), op, shape)))
            results = {name: worker.call(timing.results) for name, worker in workers.items()}
            require_agreement(label, ["the loss", "the first layer's gradient"], results)
            times: dict[str, list[tuple[float, float]]] = {name: [] for name in workers}
            for _ in range(settings.rounds):
                for name, worker in workers.items():
                    times[name] += worker.call(partial(_sample, settings.seconds / settings.rounds))
            for k, rows in enumerate(tables):
                rows.append(Row(label, {f: median(t[k] for t in times[f]) for f in times}))
    return tables


def _sample(seconds: float) -> list[tuple[float, float]]:
    _times.clear()
    timing.sample(seconds)
    return _times[1:]


def _model(framework: str, op: str, shape: Shape) -> Step:
    """A linear layer makes each full-sized operand, and another takes the op's output."""
    torch, function = steps.import_torch(), function_of(framework, op)
    torch.manual_seed(0)
    (rows, columns), (inputs, cotangent) = shape, ops.operands(op, shape)
    batch, target = torch.randn(2, rows, _FEATURES)
    layers = [torch.nn.Linear(_FEATURES, columns) for array in inputs if array.ndim == 2]
    weights = [torch.tensor(array, requires_grad=True) for array in inputs if array.ndim == 1]
    head = torch.nn.Linear(cotangent.size // rows, _FEATURES)
    parameters = [*weights, *(value for layer in (*layers, head) for value in layer.parameters())]

    def step() -> Sequence[Any]:
        for parameter in parameters:
            parameter.grad = None
        marks: list[float] = []
        start = perf_counter()
        hidden = [layer(batch) for layer in layers]
        entered = perf_counter()
        out = function(*hidden, *weights)
        forward = perf_counter() - entered
        # The engine runs all of the op's nodes between the first of these hooks and the second.
        for tensor in (out, *hidden):
            tensor.register_hook(lambda _: marks.append(perf_counter()))
        loss = torch.nn.functional.mse_loss(head(out.reshape(rows, -1)), target)
        loss.backward()
        _times.append((forward + marks[1] - marks[0], perf_counter() - start))
        return [loss, layers[0].weight.grad]

    return step


_CALL_MODES = ("forward, recorded", "forward, no gradient", "forward plus backward")


def _call_case(mode: str) -> Case:
    builders = {framework: partial(_call, framework) for framework in (GRADSMITH, CUSTOM_OP, EAGER)}
    names = ["out", "x_grad", "alpha_grad"] if mode.endswith("backward") else ["out"]
    return Case(mode, builders, (mode, *ops.operands("snake", _CALL_SHAPE)), names)


def _call(framework: str, mode: str, inputs: Sequence[Array], cotangent: Array) -> Step:
    function = _custom_op() if framework == CUSTOM_OP else function_of(framework, "snake")
    if mode.endswith("backward"):
        return steps.eager_step(function, inputs, cotangent)
    tensor = partial(steps.import_torch().tensor, requires_grad=mode.endswith("recorded"))
    x, alpha = map(tensor, inputs)
    return lambda: [function(x, alpha)]


@cache
def _custom_op() -> Any:
    """As PyTorch's manual has it, with nothing around the kernels that they do not need."""
    torch, kernels, dtype = (
        steps.import_torch(),
        ops.load_ops(ops.DEFINITIONS).kernels,
        np.dtype(np.float32),
    )

    def forward(x: Any, alpha: Any) -> Any:
        return torch.from_numpy(kernels.snake_forward(dtype, x.numpy(), alpha.numpy()))

    def backward(grad: Any, x: Any, alpha: Any) -> Any:
        arrays = grad.numpy(), x.numpy(), alpha.numpy()
        shapes = x.shape, alpha.shape
        found = kernels.snake_backward(dtype, *arrays, shapes=shapes, wanted=(True, True))
        return tuple(map(torch.from_numpy, found))

    def register(function: Any, schema: str) -> Any:
        name = f"benchmark::{function.__name__}"
        return torch.library.custom_op(name, function, mutates_args=(), schema=schema)

    snake = register(forward, "(Tensor x, Tensor alpha) -> Tensor")
    gradients = register(backward, "(Tensor grad, Tensor x, Tensor alpha) -> (Tensor, Tensor)")
    snake.register_autograd(
        lambda ctx, grad: gradients(grad, *ctx.saved_tensors),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    return snake
