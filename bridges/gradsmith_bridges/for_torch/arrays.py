"""Runs kernels on the memory of PyTorch's tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gradsmith_runtime.launch.native import Array, DType, get_num_threads, guest_of, set_num_threads

from ..differentiation import Values
from ..rules import Body, Formula, Shapes
from .internals import LIBRARY_PATH, is_watched

PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_dtype_of = attrgetter("dtype")
_on_torchs_threads = guest_of(LIBRARY_PATH)


def plain_arrays(tensors: Values) -> list[Array | None] | None:
    """The tensors as arrays; None if the call must go through the dispatcher."""
    if is_watched():
        return None
    arrays: list[Array | None] = []
    try:
        for tensor in tensors:
            if tensor is None:
                arrays.append(None)
            elif type(tensor) in PLAIN_TYPES:
                arrays.append(tensor.numpy())
            else:
                return None
    except (RuntimeError, TypeError):  # it has no memory of its own, as under is_grads_batched
        return None
    return arrays


def arrays_of(tensors: Values) -> list[Array | None]:
    return [None if tensor is None else tensor.numpy(force=True) for tensor in tensors]


def _launch(kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
    ours, theirs = get_num_threads(), torch.get_num_threads()
    if ours == theirs:
        made = _on_torchs_threads(kernel, *arguments)
    else:
        set_num_threads(theirs)
        try:
            made = _on_torchs_threads(kernel, *arguments)
        finally:
            set_num_threads(ours)
    if type(made) is np.ndarray:
        return [torch.from_numpy(made)]
    if made is None:
        return [None]
    return [None if array is None else torch.from_numpy(array) for array in made]


def run_body(rule: Body, arrays: Values, attributes: Any) -> list[Any]:
    dtype = rule.element_type(arrays, _dtype_of)
    return _launch(rule.kernel, dtype, arrays, *rule.settings(*attributes))


def run_formula(
    rule: Formula, dtype: DType, arrays: Values, attributes: Any, keeps: bool, batch: int = 0
) -> list[Any]:
    scalars = rule.forward_scalars(*arrays, *attributes) if rule.scalars else ()
    if not rule.reduces:
        return _launch(rule.kernel, dtype, *arrays, *scalars)
    axis = rule.setting(attributes, "axis", -1)
    if batch:
        axis = rule.axes(max(x.ndim for x in arrays if x is not None), attributes, batch)
    if rule.states:
        reverse = rule.setting(attributes, "reverse")
        return _launch(rule.kernel, dtype, axis, reverse, keeps, *arrays, *scalars)
    keepdims = rule.setting(attributes, "keepdims")
    return _launch(rule.kernel, dtype, axis, keepdims, *arrays, *scalars)


def run_backward(
    rule: Formula,
    dtype: DType,
    axis: Any,
    reverse: bool,
    shapes: Shapes,
    wanted: Sequence[bool],
    arrays: Values,
    scalars: Sequence[Any],
) -> list[Any]:
    assert rule.derivative and rule.derivative.kernel
    leading = (axis, reverse) if rule.states else (axis,) if rule.reduces else ()
    edges = tuple([is_wanted or None for is_wanted in wanted])
    return _launch(rule.derivative.kernel, dtype, *leading, shapes, edges, *arrays, *scalars)
