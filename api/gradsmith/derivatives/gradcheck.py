"""Compares derivatives with finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradsmith_runtime.errors import GradError
from gradsmith_runtime.launch.native import Array
from gradsmith_runtime.tensors.grad_mode import enable_grad
from gradsmith_runtime.tensors.routing import flatten
from gradsmith_runtime.tensors.tensor import Tensor

from .functional import jacobian_by_rows, pull_back

Function = Callable[..., Any]


def float_results(result: Any) -> list[Tensor]:
    items = flatten(*(result if isinstance(result, tuple | list) else [result]))
    return [item for item in items if isinstance(item, Tensor) and item.dtype.kind == "f"]


def flat_values(values: Sequence[Tensor | Array]) -> Array:
    arrays = (x._data if isinstance(x, Tensor) else x for x in values)
    return np.concatenate([np.zeros(0), *(array.ravel() for array in arrays)])


def reverse_jacobian(
    f: Function, points: Sequence[Array], create_graph: bool = False
) -> list[Array]:
    """For each point, a matrix with a row for each element of `f`'s results."""
    probes = [Tensor(point, requires_grad=True) for point in points]
    with enable_grad():
        results = float_results(f(*probes))
    matrices = []
    for probe in probes:
        blocks = [
            jacobian_by_rows(y, probe, create_graph)._data.reshape(y.size, probe.size)
            for y in results
        ]
        matrices.append(np.concatenate([np.zeros((0, probe.size)), *blocks]))
    return matrices


def shifted_values(f: Function, points: Sequence[Array], position: int, step: float) -> Array:
    """`f`'s results with one element of one point moved by `step`: a column for each element."""
    columns = []
    for index in np.ndindex(points[position].shape):
        probes = [Tensor(point, requires_grad=True) for point in points]
        probes[position]._data[index] += step
        with enable_grad():
            columns.append(flat_values(float_results(f(*probes))))
    return np.array(columns).T


def gradient_function(f: Function, count: int) -> Function:
    """`f`'s gradients, as a function of its `count` arguments followed by the seeds."""

    def gradients(*values: Tensor) -> list[Tensor]:
        inputs, seeds = values[:count], values[count:]
        return pull_back(float_results(f(*inputs)), inputs, seeds, create_graph=True)

    return gradients


def _closed_over(f: Function, inputs: Any) -> tuple[Function, list[Array]]:
    """`f` as a function of only the tensors that require a gradient, and their values."""
    args = list(inputs) if isinstance(inputs, tuple | list) else [inputs]
    varied = [x for x in flatten(*args) if isinstance(x, Tensor) and x.requires_grad]
    if not varied:
        raise ValueError("gradcheck: no input requires a gradient, so there is nothing to check")
    if any(x.dtype != np.float64 for x in varied):
        raise TypeError("gradcheck: finite differences need float64 inputs")

    def closed(*probes: Tensor) -> Any:
        remaining = iter(probes)

        def replaced(x: Any) -> Any:
            if type(x) is list:
                return [replaced(item) for item in x]
            return next(remaining) if isinstance(x, Tensor) and x.requires_grad else x

        return f(*map(replaced, args))

    return closed, [x._data for x in varied]


def gradcheck(
    f: Function,
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Checks the gradient of `f(*inputs)` by each float64 input that requires one.

    Returns True, or raises GradError at the entry that is furthest off.
    """
    closed, points = _closed_over(f, inputs)
    for position, computed in enumerate(reverse_jacobian(closed, points)):
        if not len(computed):
            raise ValueError("gradcheck: f returns no float tensor, so there is nothing to check")
        above, below = (shifted_values(closed, points, position, step) for step in (eps, -eps))
        measured = (above - below).reshape(computed.shape) / (2 * eps)
        excess = np.nan_to_num(abs(computed - measured) - atol - rtol * abs(measured), nan=np.inf)
        if not (excess > 0).any():
            continue
        if not raise_exception:
            return False
        row, column = np.unravel_index(excess.argmax(), excess.shape)
        raise GradError(
            f"gradcheck: the derivative of result element {row} by element {column} of "
            f"differentiated input {position} is {computed[row, column]:.8g}, but finite "
            f"differences give {measured[row, column]:.8g}"
        )
    return True


def gradgradcheck(f: Function, inputs: Any, **options: Any) -> bool:
    """`gradcheck` of the gradients of `f`, with the same options."""
    closed, points = _closed_over(f, inputs)
    probes = [Tensor(point, requires_grad=True) for point in points]
    random = np.random.default_rng(0)
    seeds = [
        Tensor(random.normal(size=y.shape), requires_grad=True)
        for y in float_results(closed(*probes))
    ]
    return gradcheck(gradient_function(closed, len(points)), [*probes, *seeds], **options)
