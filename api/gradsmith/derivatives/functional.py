"""Derivatives of whole functions: jvp, value_and_grad, jacobian and hessian."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradsmith_bridges.linearity import patterned
from gradsmith_runtime.errors import MissingDerivativeError
from gradsmith_runtime.launch.native import next_order
from gradsmith_runtime.launch.settings import Scope
from gradsmith_runtime.tensors.grad_mode import (
    enable_grad,
    is_grad_enabled,
    is_inside_transform,
    no_grad,
)
from gradsmith_runtime.tensors.operands import as_tensor
from gradsmith_runtime.tensors.selected_rows import as_dense
from gradsmith_runtime.tensors.standard import ops
from gradsmith_runtime.tensors.tensor import Tensor, TensorLike, adopt

from ..loops.steps import edges_leaving
from .transposing import gradients, places_in

Function = Callable[..., Any]

# A column of a Jacobian costs about this many rows.
_ROWS_PER_COLUMN = 4


def _evaluate(caller: str, f: Function, /, *args: Any, **kwargs: Any) -> Any:
    with Scope(is_inside_transform, True), enable_grad():
        result = f(*args, **kwargs)
    for item in result if caller == "jvp" and isinstance(result, tuple | list) else [result]:
        if not isinstance(item, Tensor):
            found = type(item).__name__
            raise TypeError(f"{caller}: f must return a Tensor, not {found}.{_way_out(item)}")
    return result


def _way_out(result: Any) -> str:
    if isinstance(result, tuple | list | dict):
        return " Return the one to differentiate, or join several with gs.stack or gs.concat."
    if isinstance(result, np.ndarray | np.generic | float | int):
        return " It has no history. If it is a constant on purpose, wrap it in gs.tensor()."
    return ""


def _probe(caller: str, value: TensorLike) -> Tensor:
    """A copy to differentiate by. It keeps the value's history, so that calls can nest."""
    given = as_tensor(caller, "the point", value)
    copy = ops.astype(given, given.dtype if given.dtype.char in "fd" else np.float64)
    return copy.requires_grad_()


def _zeros_like(model: Tensor) -> Tensor:
    return adopt(np.zeros(model.shape, model.dtype))


def _has_outer_history(values: Sequence[Tensor], probes: Sequence[Tensor], start: int) -> bool:
    """Whether the caller could differentiate the result by a tensor from outside the call.

    The call began at the order `start`. Any older node leads to such a tensor.
    """
    keepers = {probe._keeper for probe in probes}
    leaving = edges_leaving([value._edge for value in values], start)
    return any(node.order > start or node not in keepers for node, _ in leaving)


def pull_back(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    seeds: Sequence[Any],
    create_graph: bool,
    to_transpose: bool = False,
) -> list[Tensor]:
    """`grad`, dense, and with zeros for an input that the outputs do not depend on."""
    pairs = [pair for pair in zip(outputs, seeds, strict=True) if pair[0].requires_grad]
    live_outputs, live_seeds = [output for output, _ in pairs], [seed for _, seed in pairs]
    with enable_grad() if create_graph else no_grad():
        found = gradients(live_outputs, inputs, live_seeds, True, create_graph, True, to_transpose)
        found = tuple(map(as_dense, found))
    return [_zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True)]


def _push_forward(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor]
) -> Callable[[Sequence[Any], bool], list[Tensor]]:
    """Forward mode as the transpose of reverse mode.

    The reverse pass is linear in its seeds, so its gradient by them is the Jacobian's product
    with a tangent. That holds for an authored gradient as for a derived one.
    """
    live = [output for output in outputs if output.requires_grad]
    # Any seeds would do but zeros, which a rule may treat apart so as to mask an infinity.
    seeds = [Tensor(patterned(places_in(output), 11), requires_grad=True) for output in live]
    pulled = pull_back(live, inputs, seeds, create_graph=True, to_transpose=True)

    def push(tangents: Sequence[Any], create_graph: bool) -> list[Tensor]:
        found = iter(pull_back(pulled, seeds, tangents, create_graph))
        return [next(found) if y.requires_grad else _zeros_like(y) for y in outputs]

    return push


def jvp(f: Function, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """`f(*primals)`, and its derivative in the direction `tangents`.

    Each of the two is a tuple with one item for each argument of `f`, or one tensor.
    """
    primals, tangents = (x if isinstance(x, tuple | list) else (x,) for x in (primals, tangents))
    if len(primals) != len(tangents):
        raise ValueError(f"jvp: got {len(primals)} primals and {len(tangents)} tangents")
    start = next_order()
    probes = [_probe("jvp", primal) for primal in primals]
    directions = [as_tensor("jvp", "a tangent", tangent) for tangent in tangents]
    for index, (probe, direction) in enumerate(zip(probes, directions, strict=True)):
        if direction.shape != probe.shape:
            raise ValueError(f"jvp: tangent {index} has shape {direction.shape}, not {probe.shape}")
    result = _evaluate("jvp", f, *probes)
    is_single = not isinstance(result, tuple | list)
    values = [result] if is_single else list(result)
    nested = is_grad_enabled() and _has_outer_history([*values, *directions], probes, start)
    pushed = _push_forward(values, probes)(directions, nested)
    values = values if nested else [value.detach() for value in values]
    return (values[0], pushed[0]) if is_single else (tuple(values), tuple(pushed))


def _transform(
    caller: str, f: Function, derive: Callable[[Tensor, Tensor, bool], Sequence[Tensor]]
) -> Function:
    @functools.wraps(f)
    def transformed(x: TensorLike, /, *args: Any, **kwargs: Any) -> Any:
        start = next_order()
        probe = _probe(caller, x)
        result = _evaluate(caller, f, probe, *args, **kwargs)
        # Inside another transform, even a derivative at a plain number must keep its history.
        may_nest = is_grad_enabled() and (isinstance(x, Tensor) or is_inside_transform.get())
        results: list[Any]
        if may_nest and _has_outer_history([result], [probe], start):
            results = list(derive(result, probe, True))
        else:
            results = [item.detach() for item in derive(result, probe, False)]
            results = results if isinstance(x, Tensor) else list(map(np.array, results))
        return results[0] if len(results) == 1 else tuple(results)

    return transformed


def _gradient(caller: str, value: Tensor, probe: Tensor, create_graph: bool) -> Tensor:
    if value.size != 1:
        raise ValueError(f"{caller}: f must return one number, not shape {value.shape}")
    return pull_back([value], [probe], [None], create_graph)[0]


def _unit_vectors(model: Tensor) -> Any:
    for index in np.ndindex(model.shape):
        unit = _zeros_like(model)
        unit._data[index] = 1
        yield unit


def jacobian_by_rows(value: Tensor, probe: Tensor, create_graph: bool) -> Tensor:
    if not value.size:
        return adopt(np.zeros(value.shape + probe.shape, probe.dtype))
    rows = [pull_back([value], [probe], [unit], create_graph)[0] for unit in _unit_vectors(value)]
    return ops.reshape(ops.stack(rows), value.shape + probe.shape)


def _jacobian(value: Tensor, probe: Tensor, create_graph: bool) -> Tensor:
    if value.size > _ROWS_PER_COLUMN * probe.size > 0:
        try:
            push = _push_forward([value], [probe])
            columns = [push([unit], create_graph)[0] for unit in _unit_vectors(probe)]
            return ops.reshape(ops.stack(columns, -1), value.shape + probe.shape)
        except MissingDerivativeError:
            pass  # Some op or hook has no forward mode. Rows need none.
    return jacobian_by_rows(value, probe, create_graph)


def value_and_grad(f: Function) -> Function:
    """A function that gives `f`'s value and its gradient by the first argument."""
    return _transform(
        "value_and_grad", f, lambda y, x, nested: (y, _gradient("value_and_grad", y, x, nested))
    )


def jacobian(f: Function) -> Function:
    """A function that gives `f`'s Jacobian by the first argument: result axes, then argument's."""
    return _transform("jacobian", f, lambda y, x, nested: (_jacobian(y, x, nested),))


def hessian(f: Function) -> Function:
    """A function that gives the second derivatives of `f`, one number, by the first argument."""
    return _transform(
        "hessian", f, lambda y, x, nested: (_jacobian(_gradient("hessian", y, x, True), x, nested),)
    )
