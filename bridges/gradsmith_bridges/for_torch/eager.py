"""A short cut for the usual call: a formula on plain tensors, with nothing but autograd watching.

On a small tensor the general route, with its layers of calls, takes longer than PyTorch does.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from ..differentiation import Call, Values
from ..formula_ops import Derived
from ..indexed_ops import IndexedDerived
from . import autograd
from .arrays import PLAIN_TYPES, as_array, launch
from .internals import has_storage, has_tangent, is_watched, may_have_tangents, unchecked_apply


def shortened(
    op: Derived | IndexedDerived, general: Callable[..., Values]
) -> Callable[..., Values]:
    """`general`, for an op that has a tensor of the dtype T."""
    rule, count, typed = op.rule, op.output_count, op.rule.generic[0]
    kernel, arguments = rule.kernel, rule.launch_arguments

    def forward(ctx: Any, attributes: Any, *tensors: Any) -> Any:
        arrays: list[Any] = []
        shapes = []
        for tensor in tensors:
            array = None if tensor is None else as_array(tensor)
            arrays.append(array)
            shapes.append(None if array is None else array.shape)
        dtype = arrays[typed].dtype
        scalars, settings = arguments(arrays, attributes, True)
        results = launch(kernel, dtype, arrays, scalars, settings)
        ctx.op, ctx.call = op, Call(attributes, tuple(shapes), dtype)
        ctx.set_materialize_grads(False)
        if rule.kept:
            ctx.mark_non_differentiable(*results[count:])
        ctx.save_for_backward(*op.saved((*tensors, *results), ctx.needs_input_grad[1:]))
        return tuple(results)

    # The class gives its name to `grad_fn`.
    name = rule.op.title().replace("_", "")
    methods = {"forward": staticmethod(forward), "backward": staticmethod(autograd.backward)}
    function: Any = type(name, (torch.autograd.Function,), methods)
    record = unchecked_apply(function)  # `call` makes the checks

    def call(tensors: Values, attributes: Any = ()) -> Values:
        records, has_halves = False, False
        for tensor in tensors:
            if tensor is not None:
                if type(tensor) not in PLAIN_TYPES or not (tensor.is_cpu and has_storage(tensor)):
                    return general(tensors, attributes)
                records = records or tensor.requires_grad
                has_halves = has_halves or tensor.itemsize == 2
        if tensors[typed] is None or is_watched():
            return general(tensors, attributes)
        if has_halves and (tensors[typed].itemsize != 2 or rule.reads_exact_outputs):
            return general(tensors, attributes)
        if may_have_tangents() and any(map(has_tangent, tensors)):
            return general(tensors, attributes)
        try:
            if records and torch.is_grad_enabled():
                results: Values = record(attributes, *tensors)
                return results[:count]
            arrays: list[Any] = [None if tensor is None else as_array(tensor) for tensor in tensors]
            scalars, settings = arguments(arrays, attributes, False)
            return launch(kernel, arrays[typed].dtype, arrays, scalars, settings)[:count]
        except RuntimeError:  # from zeros that have no memory, which are too rare to ask about
            pass
        return general(tensors, attributes)

    return call
