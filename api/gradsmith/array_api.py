"""The namespace of the array API standard, which `x.__array_namespace__()` gives.

It is `gradsmith` itself, but for the functions that the standard gives other parameters.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import int8, int16, isdtype, uint8, uint16, uint32, uint64

import gradsmith as gs
from gradsmith import Tensor, TensorLike

__array_api_version__ = "2024.12"
__all__ = ["int8", "int16", "isdtype", "uint8", "uint16", "uint32", "uint64"]

_CREATORS = (
    *("arange", "asarray", "empty", "empty_like", "eye", "full", "full_like", "linspace"),
    *("ones", "ones_like", "zeros", "zeros_like"),
)


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _with_device(getattr(gs, name)) if name in _CREATORS else getattr(gs, name)


def _require_cpu(device: str | None) -> None:
    if device not in (None, "cpu"):
        raise ValueError(f"the only device is 'cpu', not {device!r}")


def _with_device(create: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def call(*args: Any, dtype: Any = None, device: str | None = None, **named: Any) -> Tensor:
        _require_cpu(device)
        return create(*args, **named) if dtype is None else create(*args, dtype=dtype, **named)

    return call


def _with_dtype(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def call(x: TensorLike, /, *, dtype: Any = None, **named: Any) -> Tensor:
        if dtype is None:
            return reduce(x, **named)
        return astype(reduce(astype(gs.asarray(x), dtype, copy=False), **named), dtype, copy=False)

    return call


sum, prod = _with_dtype(gs.sum), _with_dtype(gs.prod)
cumulative_sum, cumulative_prod = _with_dtype(gs.cumulative_sum), _with_dtype(gs.cumulative_prod)
conj = real = gs.positive


def astype(x: Tensor, dtype: Any, /, *, copy: bool = True, device: str | None = None) -> Tensor:
    _require_cpu(device)
    return gs.astype(x, dtype) if copy or x.dtype != dtype else x


def reshape(x: Tensor, /, shape: Any, *, copy: bool | None = None) -> Tensor:
    if copy is False:
        np.reshape(x.numpy(), shape, copy=False)  # it refuses what needs a copy
    return gs.reshape(gs.copy(x) if copy else x, shape)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    _require_cpu(device)
    return gs.copy(gs.from_dlpack(x)) if copy else gs.from_dlpack(x)


def broadcast_arrays(*arrays: Tensor) -> list[Tensor]:
    return gs.broadcast_arrays(arrays)


def meshgrid(*arrays: Tensor, indexing: str = "xy") -> list[Tensor]:
    return gs.meshgrid(arrays, indexing)


def concat(arrays: Any, /, *, axis: int | None = 0) -> Tensor:
    return gs.concat([gs.reshape(x, -1) for x in arrays] if axis is None else arrays, axis or 0)


def unstack(x: Tensor, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    return tuple(gs.unstack(x, axis))


def _dtype_of(value: Any) -> Any:
    return value.dtype if isinstance(value, Tensor) else value


def result_type(*arrays_and_dtypes: Any) -> Any:
    return np.result_type(*map(_dtype_of, arrays_and_dtypes))


def can_cast(from_: Any, to: Any, /) -> bool:
    return builtins.bool(np.can_cast(_dtype_of(from_), to))


def finfo(type: Any, /) -> Any:
    return np.finfo(_dtype_of(type))


def iinfo(type: Any, /) -> Any:
    return np.iinfo(_dtype_of(type))


class _Info:
    """NumPy's answers, for real dtypes."""

    _of_numpy: Any = np.__array_namespace_info__()

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> str:
        return "cpu"

    def devices(self) -> list[str]:
        return ["cpu"]

    def default_dtypes(self, *, device: str | None = None) -> dict[str, Any]:
        return _real(self._of_numpy.default_dtypes(device=device))

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, Any]:
        return _real(self._of_numpy.dtypes(device=device, kind=kind))


def _real(dtypes: dict[str, Any]) -> dict[str, Any]:
    return {name: dtype for name, dtype in dtypes.items() if dtype.kind != "c"}


__array_namespace_info__ = _Info
