"""The standard ops, as the runtime sees them.

Tensor methods and the engine need ops, but ops are generated code that imports the runtime.
So the standard package hands its functions in when it is imported.
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .native import Kernel
    from .tensor import Tensor


class _StandardOps:
    _module: ModuleType
    _add_kernel: Kernel

    def private(self, name: str) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(self._module, name)
        return function

    def add_into(self, total: Tensor, term: Tensor) -> bool:
        """`total += term` with no check and no record. Returns whether it could be done."""
        data = total._data
        return self._add_kernel.into((data,), data.dtype, data, term._data) is not None

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Tensor]: ...


ops = _StandardOps()


def register_standard_ops(module: ModuleType) -> None:
    ops._module, ops._add_kernel = module, module._kernels.add_forward
    for name in module.__all__:
        setattr(ops, name, getattr(module, name))
