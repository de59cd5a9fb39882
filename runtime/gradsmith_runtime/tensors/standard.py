"""The standard ops, as the runtime sees them.

Tensor methods and the engine need ops, but ops are generated code that imports the runtime.
So the standard package hands its functions in when it is imported.
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..launch.native import Array, Kernel
    from .tensor import Tensor

_WORTH_A_KERNEL = 1 << 12


class _StandardOps:
    _module: ModuleType
    numpy: ModuleType  # what NumPy's functions do with tensors
    rows: ModuleType  # edits of a dense tensor by SelectedRows
    indexed: ModuleType  # the namespace of indexed formulas' portable form
    _add_kernel: Kernel
    _copy_kernel: Kernel

    def private(self, name: str) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(self._module, name)
        return function

    def add_into(self, total: Array, term: Array) -> bool:
        """`total += term`, threaded, with no record. Returns whether it could be done."""
        return self._add_kernel.into((total,), total.dtype, total, term) is not None

    def add_arrays(self, a: Array, b: Array) -> Array:
        """`a + b` in the dtype of `a`. On short strided rows it is faster than NumPy."""
        total: Array = self._add_kernel(a.dtype, a, b)
        return total

    def copy_into(self, target: Array, source: Array) -> None:
        """`target[...] = source`, by a kernel where that pays."""
        is_large = source.size >= _WORTH_A_KERNEL and source.shape == target.shape
        is_plain = is_large and source.dtype == target.dtype and source.dtype.char in "fd"
        if not is_plain or self._copy_kernel.into((target,), target.dtype, source) is None:
            target[...] = source

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Tensor]: ...


ops = _StandardOps()


def IndexedDomain(*arguments: Any, **keywords: Any) -> Any:  # noqa: N802
    return ops.indexed.IndexedDomain(*arguments, **keywords)


def register_standard_ops(
    module: ModuleType, numpy: ModuleType, rows: ModuleType, indexed: ModuleType
) -> None:
    ops.numpy, ops.rows, ops.indexed = numpy, rows, indexed
    ops._module, kernels = module, module._kernels
    ops._add_kernel, ops._copy_kernel = kernels.add_forward, kernels.positive_forward
    for name in module.__all__:
        setattr(ops, name, getattr(module, name))
