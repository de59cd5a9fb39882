"""Whether a call is being compiled for kernels, which JAX says only when it lowers the call."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import jax
from jax.interpreters import mlir

from ..differentiation import Values

_is_lowered_for_kernels: ContextVar[bool | None] = ContextVar("for_kernels", default=None)


def has_kernels(tensors: Values, numbers: Values = ()) -> bool:
    """Until it is lowered, a traced call counts as one that does, since that is quick to trace."""
    if (known := _is_lowered_for_kernels.get()) is not None:
        return known
    arrays = [x for x in tensors if x is not None]
    if any(map(jax.export.is_symbolic_dim, [*numbers, *(n for x in arrays for n in x.shape)])):
        return False
    concrete = (
        x for x in arrays if isinstance(x, jax.Array) and not isinstance(x, jax.core.Tracer)
    )
    return all(device.platform == "cpu" for x in concrete for device in x.devices())


def register_lowering(primitive: Any, function: Callable[..., Any]) -> None:
    """Lowers by tracing `function` for each platform.

    `lax.platform_dependent` would trace the portable form for the CPU too, and knows of no export.
    """

    def rule_for(is_cpu: bool) -> Callable[..., Any]:
        def lower(context: Any, *operands: Any, **parameters: Any) -> Any:
            is_exported = context.module_context.lowering_parameters.for_export
            token = _is_lowered_for_kernels.set(is_cpu and not is_exported)
            try:
                rule = mlir.lower_fun(function, multiple_results=True)
                return rule(context, *operands, **parameters)
            finally:
                _is_lowered_for_kernels.reset(token)

        return lower

    mlir.register_lowering(primitive, rule_for(True), platform="cpu")
    mlir.register_lowering(primitive, rule_for(False))
