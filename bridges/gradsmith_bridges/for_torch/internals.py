"""Every private name of PyTorch that the bridge uses. tests/peers/test_torch_internals.py says what
each must do.

Most are aliases and not wrappers, because the eager path calls them for every op.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch._functorch.autograd_function import custom_function_call
from torch._subclasses.functional_tensor import FunctorchFunctionalizeAPI
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.jit import is_tracing  # type: ignore[attr-defined]
from torch.overrides import has_torch_function_unary

# The binary whose OpenMP runtime has PyTorch's threads.
LIBRARY_PATH = torch._C.__file__
# The dispatch key at which an op is seen before any transform of torch.func handles it.
BEFORE_TRANSFORMS = "FuncTorchDynamicLayerFrontMode"

assert_later = torch._assert_async
below_autograd = torch._C._AutoDispatchBelowAutograd
has_storage = torch._C._has_storage
is_batched = _functorch.is_batchedtensor
is_fx_tracing = torch.fx._symbolic_trace.is_fx_symbolic_tracing
is_jit_tracing = is_tracing
is_transforming = torch._C._are_functorch_transforms_active
is_view = Tensor._is_view
is_zeros = Tensor._is_zerotensor  # which have no memory
set_forward_mode = forward_ad._set_fwd_grad_enabled
_dispatch_mode_count = torch._C._len_torch_dispatch_stack

IS_BEFORE_2_13 = torch.__version__ < "2.13"

_graphs_open_dual_levels = False


@contextmanager
def _without_transforms_before_2_13() -> Iterator[None]:
    """A vmap rule runs with the key off that a dispatch mode needs, and PyTorch then asserts."""
    snapshot = torch._C.DispatchKey.PythonTLSSnapshot
    with torch._C._DisableFuncTorch(), torch._C._SetExcludeDispatchKeyGuard(snapshot, False):
        yield


without_transforms: Callable[[], Any] = (
    _without_transforms_before_2_13 if IS_BEFORE_2_13 else torch._C._DisableFuncTorch
)


def is_watched() -> bool:
    """Whether a tracer or a transform must see each call."""
    return bool(
        _dispatch_mode_count()
        or has_torch_function_unary(None)  # None has none, but a mode covers everything
        or is_transforming()
        or is_tracing()
    )


def is_recording() -> bool:
    """Whether a tracer would take any value that is read now for a constant."""
    return bool(_dispatch_mode_count() or is_tracing() or torch.compiler.is_compiling())


def is_capturing() -> bool:
    """Whether calls are going into a graph that may be differentiated later."""
    if torch.compiler.is_exporting() or is_tracing():
        return True
    # torch.compile traces the backward pass along with the forward one.
    return bool(_dispatch_mode_count() and get_proxy_mode() and not torch.compiler.is_compiling())


def is_in_dual_level() -> bool:
    return forward_ad._current_level >= 0


def may_have_tangents() -> bool:
    """Spares most calls the cost of `has_tangent`.

    A graph from torch.compile opens its dual level without telling Python. So once one has been
    traced with a level open, any later call may be inside it.
    """
    if forward_ad._current_level < 0:
        return _graphs_open_dual_levels
    # Before 2.13, only its mode of fake tensors shows that torch.compile is tracing.
    if torch.compiler.is_compiling() or (IS_BEFORE_2_13 and _dispatch_mode_count()):
        notice_dual_level()
    return True


def notice_dual_level() -> None:
    global _graphs_open_dual_levels
    _graphs_open_dual_levels = True


def has_tangent(tensor: Tensor | None) -> bool:
    # The batches of `is_grads_batched` cannot be unpacked, and no compiled graph makes them dual.
    if tensor is None or (_functorch.is_legacy_batchedtensor(tensor) and not is_in_dual_level()):
        return False
    return forward_ad.unpack_dual(tensor, level=0).tangent is not None


def without_tangent(tensor: Tensor) -> Any:
    if not is_batched(tensor):
        return forward_ad.unpack_dual(tensor, level=0).primal
    # vmap has no rule for unpacking, so this goes beneath it.
    primal = without_tangent(torch.func.debug_unwrap(tensor, recurse=False))
    axis, level = _functorch.maybe_get_bdim(tensor), _functorch.maybe_get_level(tensor)
    return _functorch._add_batch_dim(primal, axis, level)


def unchecked_apply(function: Any) -> Any:
    """The `apply` of an `autograd.Function`, less its checks for transforms."""
    return super(torch.autograd.Function, function).apply


def allow_functionalize(is_ours: Callable[[Any], bool]) -> None:
    """Lets `torch.func.functionalize` pass an `autograd.Function` whose first argument `is_ours`.

    It refuses them all, since one may edit its inputs.
    """
    rules, key = custom_function_call.functorch_table, _functorch.TransformType.Functionalize
    refuse = rules[key]

    def rule(interpreter: Any, function: Any, *operands: Any) -> Any:
        if not (operands and is_ours(operands[0])):
            return refuse(interpreter, function, *operands)
        level: Any = FunctorchFunctionalizeAPI(interpreter)
        unwrapped = level.unwrap_tensors(operands)
        with level.redispatch_to_next():
            results = function.apply(*unwrapped)
        return level.wrap_tensors(results)

    rules[key] = rule
