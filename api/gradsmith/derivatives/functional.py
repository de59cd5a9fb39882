"""Derivatives of whole functions: jvp, value_and_grad, jacobian and hessian."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradsmith_bridges.linearity import patterned
from gradsmith_runtime.errors import MissingDerivativeError
from gradsmith_runtime.launch.native import next_order
from gradsmith_runtime.launch.settings import Scope
from gradsmith_runtime.tensors.attributes import as_ints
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
from . import trees
from .transposing import gradients, places_in

Function = Callable[..., Any]
Argnums = int | Sequence[int]

# A column of a Jacobian costs about this many rows.
_ROWS_PER_COLUMN = 4


def _evaluate(f: Function, /, *args: Any, **kwargs: Any) -> Any:
    with Scope(is_inside_transform, True), enable_grad():
        return f(*args, **kwargs)


def _require_tensors(caller: str, results: Sequence[Any]) -> None:
    for item in results or [None]:
        if not isinstance(item, Tensor):
            found = type(item).__name__
            raise TypeError(f"{caller}: f must return a Tensor, not {found}.{_way_out(item)}")


def _way_out(result: Any) -> str:
    if isinstance(result, tuple | list | dict):
        return " Return one, or pass has_aux=True, or join several with gs.stack or gs.concat."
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
    result = _evaluate(f, *probes)
    is_single = not isinstance(result, tuple | list)
    values = [result] if is_single else list(result)
    _require_tensors("jvp", values)
    nested = is_grad_enabled() and _has_outer_history([*values, *directions], probes, start)
    pushed = _push_forward(values, probes)(directions, nested)
    values = values if nested else [value.detach() for value in values]
    return (values[0], pushed[0]) if is_single else (tuple(values), tuple(pushed))


class _Point:
    """One call of a function, at copies of the arguments that are differentiated by."""

    def __init__(self, caller: str, argnums: Argnums, args: Sequence[Any]) -> None:
        self.caller, self._start, self._is_one = caller, next_order(), np.ndim(argnums) == 0
        numbers = as_ints(caller, "argnums", argnums)
        if not all(-len(args) <= number < len(args) for number in numbers):
            raise TypeError(
                f"{caller}: argnums is {argnums}, but the call has {len(args)} positional arguments"
            )
        self._numbers = [number % len(args) for number in numbers]
        if len(set(self._numbers)) < len(numbers):
            raise ValueError(f"{caller}: argnums names an argument twice")
        self.args = list(args)
        given = [np.array(args[k]) if _is_array(args[k]) else args[k] for k in self._numbers]
        self._has_tensors = any(isinstance(x, Tensor) for x in trees.leaves(given))
        for number, tree in zip(self._numbers, given, strict=True):
            self.args[number] = trees.mapped(functools.partial(_probe, caller), tree)
        self._model = tuple(self.args[k] for k in self._numbers)
        self.probes: list[Tensor] = trees.leaves(self._model)

    def shaped(self, derivatives: Sequence[Any]) -> Any:
        """Takes one for each probe, and nests them as the arguments are."""
        nested = trees.with_leaves(self._model, derivatives)
        return nested[0] if self._is_one else nested

    def is_nested(self, results: Any) -> bool:
        # Inside another transform, even a derivative at a plain number must keep its history.
        may_nest = is_grad_enabled() and (self._has_tensors or is_inside_transform.get())
        tensors = [x for x in trees.leaves(results) if isinstance(x, Tensor)]
        return may_nest and _has_outer_history(tensors, self.probes, self._start)

    def released(self, item: Any) -> Any:
        if not isinstance(item, Tensor):
            return item
        return item.detach() if self._has_tensors else np.array(item.detach())


def _is_array(value: Any) -> bool:
    """A plain list or tuple of numbers is one, as it is for any op."""
    if type(value) not in (list, tuple) or not value:
        return False
    if all(isinstance(item, int | float | np.generic) for item in value):
        return True
    return all(map(_is_array, value)) and len({np.shape(item) for item in value}) == 1


def _transform(
    caller: str,
    f: Function,
    argnums: Argnums,
    has_aux: bool,
    derive: Callable[[_Point, Any, bool], Any],
    with_aux: Callable[[Any, Any], Any] = lambda derived, aux: (derived, aux),
) -> Function:
    @functools.wraps(f)
    def transformed(*args: Any, **kwargs: Any) -> Any:
        point = _Point(caller, argnums, args)
        result = value = _evaluate(f, *point.args, **kwargs)
        if has_aux:
            if not (isinstance(result, tuple | list) and len(result) == 2):
                raise TypeError(f"{caller}: with has_aux, f must return a pair")
            value = result[0]
        _require_tensors(caller, trees.leaves(value) if caller == "jacobian" else [value])
        is_nested = point.is_nested(result)
        derived = derive(point, value, is_nested)
        derived = with_aux(derived, result[1]) if has_aux else derived
        return derived if is_nested else trees.mapped(point.released, derived)

    return transformed


def _gradients(point: _Point, value: Tensor, create_graph: bool) -> Any:
    if value.size != 1:
        raise ValueError(f"{point.caller}: f must return one number, not shape {value.shape}")
    return point.shaped(pull_back([value], point.probes, [None], create_graph))


def _unit_vectors(model: Tensor) -> Any:
    for index in np.ndindex(model.shape):
        unit = _zeros_like(model)
        unit._data[index] = 1
        yield unit


def jacobian_by_rows(value: Tensor, probes: Sequence[Tensor], create_graph: bool) -> list[Tensor]:
    if not value.size:
        return [adopt(np.zeros(value.shape + probe.shape, probe.dtype)) for probe in probes]
    rows = [pull_back([value], probes, [unit], create_graph) for unit in _unit_vectors(value)]
    pairs = zip(zip(*rows, strict=True), probes, strict=True)
    return [ops.reshape(ops.stack(own), value.shape + probe.shape) for own, probe in pairs]


def _jacobian_by_columns(value: Tensor, probe: Tensor, create_graph: bool) -> Tensor:
    push = _push_forward([value], [probe])
    columns = [push([unit], create_graph)[0] for unit in _unit_vectors(probe)]
    return ops.reshape(ops.stack(columns, -1), value.shape + probe.shape)


def _jacobians(point: _Point, values: Any, create_graph: bool) -> Any:
    sizes = [probe.size for probe in point.probes]

    def of(value: Tensor) -> Any:
        if all(sizes) and value.size > _ROWS_PER_COLUMN * sum(sizes):
            # Some op or hook may have no forward mode. Rows need none.
            with contextlib.suppress(MissingDerivativeError):
                return point.shaped(
                    [_jacobian_by_columns(value, x, create_graph) for x in point.probes]
                )
        return point.shaped(jacobian_by_rows(value, point.probes, create_graph))

    return trees.mapped(of, values)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives `f`'s value, and its gradient by the arguments `argnums`.

    With `has_aux`, `f` returns its value and anything else, and that pair stands for the value.
    """
    return _transform(
        "value_and_grad",
        f,
        argnums,
        has_aux,
        lambda point, y, nested: (y, _gradients(point, y, nested)),
        lambda derived, aux: ((derived[0], aux), derived[1]),
    )


def jacobian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives `f`'s Jacobian: the result's nesting and axes, then the argument's."""
    return _transform("jacobian", f, argnums, has_aux, _jacobians)


def hessian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives the second derivatives of `f`, which returns one number."""

    def derive(point: _Point, value: Tensor, is_nested: bool) -> Any:
        return _jacobians(point, _gradients(point, value, True), is_nested)

    return _transform("hessian", f, argnums, has_aux, derive)
