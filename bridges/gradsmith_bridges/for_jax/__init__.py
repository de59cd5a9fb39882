"""What a generated `jax.py` imports."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

try:
    import jax
except ModuleNotFoundError as error:
    error.add_note("These ops need JAX: pip install 'gradsmith[jax]'")
    raise
import jax.numpy as jnp
from jax import Array as Tensor
from jax.typing import ArrayLike, DTypeLike

from gradsmith_runtime.launch.native import DType

from ..framework import Framework, Launcher, type_name
from ..halves import BFLOAT16
from ..rules import Compiled
from . import (
    autodiff,
    bounds,
    checks,
    gathering,
    launching,
    meshes,
    overflow,
    primitives,
    standard_ops,
)
from .varying import as_varying, varying_axes

__all__ = ["DTypeLike", "Tensor", "TensorLike", "runtime"]

TensorLike: TypeAlias = ArrayLike | Sequence[Any]


class _Jax(Framework[Tensor]):
    title, module, ops = "JAX", "jax", standard_ops
    tensor_type = Tensor
    traces_subscript_checks = False

    checked = staticmethod(checks.checked)  # type: ignore[assignment]
    apply = staticmethod(autodiff.apply)
    concrete = staticmethod(bounds.concrete)  # type: ignore[assignment]
    spelling = staticmethod(primitives.spelling)
    materialize = staticmethod(primitives.materialize)
    on_shards = staticmethod(meshes.on_shards)
    longer = staticmethod(jax.core.max_dim)  # type: ignore[assignment]
    detach = staticmethod(jax.lax.stop_gradient)  # type: ignore[assignment]
    where = staticmethod(jnp.where)  # type: ignore[assignment]
    is_float = staticmethod(primitives.is_float)  # type: ignore[assignment]

    def launcher(self, rule: Compiled, name: str, rules: ModuleType) -> Launcher:
        return launching.XlaLauncher(self, rule, name, rules)

    def as_tensor(self, op: str, name: str, value: Any) -> Any:
        if isinstance(value, Tensor):
            return value
        if not isinstance(value, (np.ndarray, np.generic, list, tuple, *self.numbers)):
            raise TypeError(f"{op}: {name} must be a JAX array or a number, not {type_name(value)}")
        values = self.concrete(value)
        if values is None or values.dtype.kind not in "iu":
            return jnp.asarray(value)
        return self.fitted(op, name, values, values.dtype)

    def dtype_of(self, tensor: Any) -> DType:
        dtype: DType = tensor.dtype
        return dtype

    def common_dtype(self, values: Sequence[Any]) -> DType:
        common: DType = jnp.result_type(*values)
        # NumPy has no kind for the floats of 8 bits.
        return self.FLOAT32 if common.kind == "V" and common != BFLOAT16 else common

    def promotes_as(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        dtype = self.common_dtype([value.dtype])
        return dtype.type(0).item() if jax.typeof(value).weak_type else dtype

    def narrowed(self, value: Any, dtype: DType, message: str) -> Any:
        narrow = value.astype(dtype)
        if self.is_float(value):
            is_outside = (value < np.iinfo(dtype).min) | (value >= np.iinfo(dtype).max + 1.0)
        else:
            is_outside = (narrow.astype(value.dtype) != value) | ((narrow < 0) != (value < 0))
        return checks.checked(narrow, is_outside, OverflowError(message))

    def comparable(self, op: str, names: Sequence[str], x: Any, y: Any) -> Any:
        return bounds.comparable(*super().comparable(op, names, x, y))

    def stored_as(self, dtype: DType) -> DType:
        stored: DType = jax.dtypes.canonicalize_dtype(dtype)
        return stored

    def converted(self, value: Any, dtype: DType, like: Any = None) -> Any:
        if (
            dtype.kind not in "iu"
            or isinstance(value, jax.core.Tracer)
            or jax.export.is_symbolic_dim(value)
        ):
            return jnp.asarray(value, self.stored_as(dtype))
        # Under jit too, known integers stay known, so that they can be checked as indices.
        with jax.ensure_compile_time_eval():
            return jnp.asarray(value, self.stored_as(dtype))

    def arange(self, count: int, like: Any) -> Any:
        return jnp.arange(count)

    def largest(self, tensor: Any) -> int | None:
        values = self.concrete(tensor)
        return None if values is None else int(values.max())

    def take_rows(self, table: Any, rows: Any) -> Any:
        return gathering.gather(table, (rows,))

    def add_rows(self, table: Any, rows: Any, values: Any) -> Any:
        return gathering.add_at(table, (rows,), values)

    def max_rows(self, table: Any, rows: Any, values: Any) -> Any:
        return table.at[rows].max(values)

    def native(self, op: str) -> Callable[..., Any]:
        function = super().native(op)
        if op in overflow.GROWING:
            return functools.partial(overflow.without_overflow, op, function)

        def convert(x: Any, dtype: DType | None, *others: Any) -> Any:
            if dtype is not None and self.stored_as(dtype) != dtype:  # else it is meant to wrap
                x = self.fitted(op, "x", x, dtype)
            return function(x, dtype, *others)

        return convert if op in ("asarray", "astype") else function

    def loop(
        self, step: Callable[..., Any], carried: Any, count: int, reverse: bool, like: Any
    ) -> Sequence[Any]:
        carried = as_varying(carried, varying_axes([like]))
        rows: Sequence[Any] = jax.lax.scan(step, carried, jnp.arange(count), reverse=reverse)[1]
        return rows

    def matmul(self, left: Any, right: Any) -> Any:
        return jnp.matmul(left, right, precision="highest")

    def vjp(self, function: Callable[..., Any], primals: Sequence[Any], seeds: Any) -> Any:
        return jax.vjp(function, *primals)[1](seeds)

    def as_scalar(self, op: str, name: str, value: Any) -> Any:
        if jax.export.is_symbolic_dim(value):
            return value
        is_array = isinstance(_static(op, name, value), Tensor)
        return super().as_scalar(op, name, np.asarray(value) if is_array else value)

    def as_int(self, op: str, name: str, value: Any) -> Any:
        is_open = jax.export.is_symbolic_dim(value)
        return value if is_open else super().as_int(op, name, _static(op, name, value))

    def as_float(self, op: str, name: str, value: Any) -> Any:
        return value if jax.export.is_symbolic_dim(value) else super().as_float(op, name, value)

    def as_list(self, op: str, name: str, values: Any, convert: Callable[..., Any]) -> Any:
        return super().as_list(op, name, _static(op, name, values), convert)

    def as_bool(self, op: str, name: str, value: Any) -> bool:
        return super().as_bool(op, name, _static(op, name, value))


def _static(op: str, name: str, value: Any) -> Any:
    if isinstance(value, jax.core.Tracer):
        raise TypeError(
            f"{op}: {name} is an attribute, so it cannot be traced or get a gradient. Make it "
            "static, as with static_argnames, or declare it as a Tensor."
        )
    return value


runtime = _Jax()
