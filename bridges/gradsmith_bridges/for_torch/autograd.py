"""Ops as `autograd.Function`s.

`torch.library.register_autograd` would do less at several times the cost: it has no forward mode
and does not work under `torch.func`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..differentiation import Op, Values, present, push_forward, scatter
from . import internals
from .devices import is_writing_onnx
from .internals import has_tangent, is_in_dual_level, is_transforming, may_have_tangents

_is_inside_registered_op = ContextVar("is_inside_registered_op", default=False)


@dataclass(slots=True)
class _Job:
    """One argument that `torch.func` does not look into, as it would into a tuple."""

    op: Op
    attributes: Any
    has_tangents: bool


internals.allow_functionalize(lambda argument: isinstance(argument, _Job))


def apply(op: Op, tensors: Values, attributes: Any) -> Values:
    results: Values
    if is_transforming():
        # torch.export takes no `autograd.Function` under a transform.
        if (
            op.is_registered
            and torch.compiler.is_exporting()
            and not _is_inside_registered_op.get()
        ):
            return op.run(tensors, attributes, True)
        results = _Transformed.apply(_Job(op, attributes, True), *tensors)
        return results
    has_tangents = may_have_tangents() and any(map(has_tangent, tensors))
    if (has_tangents or _requires_grad(tensors)) and not is_writing_onnx():
        results = _Recorded.apply(_Job(op, attributes, has_tangents), *tensors)
        return results
    return op.run(tensors, attributes, False)


def apply_keeping(op: Op, tensors: Values, attributes: Any) -> Values:
    """With all the results, as a registered op has them."""
    is_recorded = is_transforming() or (is_differentiated(tensors) and not is_writing_onnx())
    return apply(op, tensors, attributes) if is_recorded else op.run(tensors, attributes, True)


@contextlib.contextmanager
def inside_registered_op() -> Iterator[None]:
    token = _is_inside_registered_op.set(True)
    try:
        yield
    finally:
        _is_inside_registered_op.reset(token)


def is_under_own_transform() -> bool:
    """Whether `apply` has dealt with torch.func, and no graph awaits the op that would do so."""
    return is_transforming() and (_is_inside_registered_op.get() or not internals.is_capturing())


def _requires_grad(tensors: Values) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


def is_differentiated(tensors: Values) -> bool:
    """For a registered op, which a loaded program may call inside a dual level that it opened."""
    may_be_dual = may_have_tangents() or not internals.is_watched()
    has_tangents = may_be_dual and any(map(has_tangent, tensors))
    if has_tangents and not is_in_dual_level():
        internals.notice_dual_level()
    return has_tangents or _requires_grad(tensors)


def has_derivative(tensor: Tensor) -> bool:
    return tensor.requires_grad or (may_have_tangents() and has_tangent(tensor))


def _set_up(ctx: Any, job: _Job, tensors: Values, results: Values, wanted: Any) -> None:
    op = ctx.op = job.op
    ctx.call = op.remember(tensors, job.attributes, results)
    ctx.set_materialize_grads(False)
    if op.constant_results:
        constants = [results[k] for k in op.constant_results]
        ctx.mark_non_differentiable(*[x for x in constants if x is not None])
    if not job.has_tangents:
        ctx.save_for_backward(*op.saved((*tensors, *results), wanted))
        return
    saved = op.saved((*tensors, *results), (True,) * len(tensors))
    ctx.save_for_backward(*saved)
    ctx.save_for_forward(*saved)
    ctx.result_count, ctx.seeded = len(results), op.seeded(results)
    ctx.metas = [op.fw.meta_of(results[k]) for k in ctx.seeded]
    # Under vmap, marking them has no effect, and so they need tangents.
    floats = {
        k: x for k in op.constant_results if (x := results[k]) is not None and op.fw.is_float(x)
    }
    ctx.unmarked = {k: op.fw.meta_of(x) for k, x in floats.items() if internals.is_batched(x)}


def backward(ctx: Any, *grads: Any) -> Any:
    for grad in grads:
        if grad is not None:
            break
    else:
        return (None,) * len(ctx.needs_input_grad)
    wanted, saved = ctx.needs_input_grad[1:], ctx.saved_tensors
    if is_transforming():
        # These always ask for a graph, so it says nothing of whether another derivative follows.
        return None, *ctx.op.gradients(ctx.call, saved, grads, wanted)
    if torch.is_grad_enabled() or is_in_dual_level():
        return None, *ctx.op.pull_back(ctx.call, saved, grads, wanted)
    return None, *ctx.op.gradients(ctx.call, saved, grads, wanted, True)


def _jvp(ctx: Any, _: None, *tangents: Any) -> Any:
    op, varied = ctx.op, present(tangents)
    nothing = [None] * ctx.result_count
    zeros = [op.fw.zeros(*meta, tangents[varied[0]]) for meta in ctx.unmarked.values()]
    constant = scatter(zeros, [*ctx.unmarked], nothing)
    if not ctx.seeded:
        return tuple(constant)
    wanted = [tangent is not None for tangent in tangents]

    def through(rule: Any, saved: Values, seeds: Values) -> list[Tensor]:
        found = rule(ctx.call, saved, scatter(seeds, ctx.seeded, nothing), wanted)
        return [found[k] for k in varied]

    # PyTorch turns forward mode off here, even that of an outer torch.func.jvp, which would then
    # see zeros. So it goes back on, for values that have shed the tangent of this level.
    with internals.set_forward_mode(True):
        saved = [None if x is None else internals.without_tangent(x) for x in ctx.saved_tensors]
        seeds = [op.fw.zeros(*meta, tangents[varied[0]]) + 1 for meta in ctx.metas]
        pushed = push_forward(op, through, saved, seeds, [tangents[k] for k in varied])
        # An edit of the output in place must not reach the tangent of an input.
        return tuple(scatter([tangent.clone() for tangent in pushed], ctx.seeded, constant))


class _Recorded(torch.autograd.Function):
    """Without `setup_context`, which costs more than a small kernel does."""

    @staticmethod
    def forward(ctx: Any, job: _Job, *tensors: Any) -> Any:
        results = tuple(job.op.run(tensors, job.attributes, True))
        _set_up(ctx, job, tensors, results, ctx.needs_input_grad[1:])
        return results

    backward = staticmethod(backward)
    jvp = staticmethod(_jvp)


class _Transformed(torch.autograd.Function):
    """The form that `torch.func` needs."""

    generate_vmap_rule = True

    @staticmethod
    def forward(job: _Job, *tensors: Any) -> Any:
        return tuple(job.op.run(tensors, job.attributes, True))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        job, *tensors = inputs
        _set_up(ctx, job, tensors, output, (True,) * len(tensors))

    backward = staticmethod(backward)
    jvp = staticmethod(_jvp)
