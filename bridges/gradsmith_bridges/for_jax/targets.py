"""Which kernels a call is being compiled for, which JAX says only when it lowers the call."""

from __future__ import annotations

import enum
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import jax
from jax.interpreters import mlir

from ..differentiation import Values
from .gpus import is_cuda


class Target(enum.Enum):
    C = enum.auto()
    CUDA = enum.auto()
    PORTABLE = enum.auto()


_chosen: ContextVar[Target | None] = ContextVar("target", default=None)
_OF_PLATFORM = {"cpu": Target.C, "cuda": Target.CUDA}


def target_of(tensors: Values, numbers: Values = ()) -> Target:
    """Until it is lowered, a traced call counts as one of C, since that is quick to trace."""
    if known := _chosen.get():
        return known
    arrays = [x for x in tensors if x is not None]
    lengths = (n for x in arrays for n in getattr(x, "shape", ()))  # `grad` may pass a number
    if any(map(jax.export.is_symbolic_dim, [*numbers, *lengths])):
        return Target.PORTABLE
    concrete = (
        x for x in arrays if isinstance(x, jax.Array) and not isinstance(x, jax.core.Tracer)
    )
    others = [device for x in concrete for device in x.devices() if device.platform != "cpu"]
    if not others:
        return _OF_PLATFORM["cpu"]
    return Target.CUDA if all(map(is_cuda, others)) else Target.PORTABLE


def _run_for(target: Target, function: Callable[..., Any], /, *operands: Any, **named: Any) -> Any:
    token = _chosen.set(target)
    try:
        return function(*operands, **named)
    finally:
        _chosen.reset(token)


def implement(primitive: Any, function: Callable[..., Any]) -> None:
    """Evaluates by calling `function`, and lowers by tracing it for each platform.

    `lax.platform_dependent` would trace the portable form for the CPU too, and knows of no export.
    """

    def rule_for(platform: str) -> Callable[..., Any]:
        def lower(context: Any, *operands: Any, **parameters: Any) -> Any:
            is_exported = context.module_context.lowering_parameters.for_export
            target = _OF_PLATFORM.get(platform, Target.PORTABLE)
            rule = mlir.lower_fun(function, multiple_results=True)
            target = Target.PORTABLE if is_exported else target
            return _run_for(target, rule, context, *operands, **parameters)

        return lower

    # Under vmap, `function` sees only tracers, which lie on no device.
    primitive.def_impl(lambda *xs, **named: _run_for(target_of(xs), function, *xs, **named))
    for platform in _OF_PLATFORM:
        mlir.register_lowering(primitive, rule_for(platform), platform=platform)
    mlir.register_lowering(primitive, rule_for("other"))
