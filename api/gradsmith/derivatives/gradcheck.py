"""Compares derivatives with finite differences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradsmith_runtime.errors import GradError
from gradsmith_runtime.launch.native import Array
from gradsmith_runtime.tensors.grad_mode import enable_grad
from gradsmith_runtime.tensors.routing import flatten
from gradsmith_runtime.tensors.tensor import Tensor

from .functional import Function, jacobian_by_rows, pull_back


def float_results(result: Any) -> list[Tensor]:
    items = flatten(*(result if isinstance(result, tuple | list) else [result]))
    return [item for item in items if isinstance(item, Tensor) and item.dtype.kind == "f"]


def flat_values(values: Sequence[Tensor | Array]) -> Array:
    arrays = (x._data if isinstance(x, Tensor) else x for x in values)
    return np.concatenate([np.zeros(0), *(array.ravel() for array in arrays)])


def _evaluate(f: Function, points: Sequence[Array]) -> tuple[list[Tensor], list[Tensor]]:
    """Leaves that hold the points, and `f`'s float results there."""
    probes = [Tensor(point, requires_grad=True) for point in points]
    with enable_grad():
        return probes, float_results(f(*probes))


def _shifted_values(f: Function, points: Sequence[Array], position: int, shift: float) -> Array:
    """`f`'s results with one element of one point moved by `shift`: a column for each element."""
    columns = []
    for index in np.ndindex(points[position].shape):
        moved = list(points)
        moved[position] = np.copy(points[position])
        moved[position][index] += shift
        columns.append(flat_values(_evaluate(f, moved)[1]))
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
    probes, results = _evaluate(closed, points)
    if not (rows := sum(y.size for y in results)):
        raise ValueError("gradcheck: f returns no float tensor, so there is nothing to check")
    # All before any shifted call, since f may edit a tensor that this graph has saved.
    jacobians = [[jacobian_by_rows(y, [probe], False)[0] for y in results] for probe in probes]
    for position, blocks in enumerate(jacobians):
        computed = flat_values(blocks).reshape(rows, probes[position].size)
        above, below = (_shifted_values(closed, points, position, shift) for shift in (eps, -eps))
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
    probes, results = _evaluate(closed, points)
    random = np.random.default_rng(0)
    seeds = [Tensor(random.normal(size=y.shape), requires_grad=True) for y in results]
    return gradcheck(gradient_function(closed, len(points)), [*probes, *seeds], **options)
