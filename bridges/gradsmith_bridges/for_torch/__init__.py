"""What a generated `torch.py` imports."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

try:
    import torch
except ModuleNotFoundError as error:
    error.add_note("These ops need PyTorch: pip install 'gradsmith[torch]'")
    raise
from torch import Tensor

from gradsmith_runtime.errors import GradError
from gradsmith_runtime.launch.native import Array, DType
from gradsmith_runtime.packages.package import package_of
from gradsmith_runtime.tensors.operands import FLOAT32, FLOAT64

from ..cuda.kernels import GpuOp
from ..formula_ops import Derived
from ..framework import Framework, Launcher, type_name
from ..indexed_ops import IndexedDerived
from ..kernel_ops import Bound
from ..rules import Compiled, Rule
from . import (
    autograd,
    checks,
    devices,
    dtensors,
    eager,
    entry_points,
    internals,
    library,
    primitives,
    sparse,
    standard_ops,
)
from .arrays import PLAIN_TYPES
from .compositions import Composition
from .dtypes import NUMPY_DTYPES, TORCH_DTYPES
from .registration import traced_number

__all__ = ["DTypeLike", "Tensor", "TensorLike", "runtime"]

TensorLike: TypeAlias = Tensor | np.ndarray[Any, Any] | float | Sequence[Any]
DTypeLike: TypeAlias = torch.dtype | np.dtype[Any] | type | str

_FLOATS: dict[Any, DType] = {torch.float32: FLOAT32, torch.float64: FLOAT64}
_HALVES = (torch.float16, torch.bfloat16)
_LARGEST = {dtype: torch.finfo(dtype).max for dtype in (torch.float32, *_HALVES)}
_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


class _PyTorch(Framework[Tensor]):
    title, module, ops = "PyTorch", "torch", standard_ops
    tensor_type = Tensor
    numbers = (bool, int, float, *_SYMBOLS)

    checked = staticmethod(checks.checked)
    apply = staticmethod(autograd.apply)
    detach = staticmethod(Tensor.detach)  # type: ignore[assignment]
    is_float = staticmethod(torch.is_floating_point)  # type: ignore[assignment]
    where = staticmethod(torch.where)  # type: ignore[assignment]
    shift_left = staticmethod(torch.bitwise_left_shift)  # type: ignore[assignment]
    spelling = staticmethod(primitives.spelling)
    on_shards = staticmethod(dtensors.on_shards)
    on_one_device = staticmethod(devices.on_one_device)
    entry_point = staticmethod(entry_points.entry_point)

    @property
    def traces_subscript_checks(self) -> bool:  # type: ignore[override]
        return not devices.is_writing_onnx()

    def caller(self, op: Bound) -> Callable[..., Any]:
        general = super().caller(op)
        if isinstance(op, Derived | IndexedDerived) and op.rule.generic:
            return eager.shortened(op, general)
        return general

    def launcher(self, rule: Compiled, name: str, rules: ModuleType) -> Launcher:
        made = library.registered(functools.partial(library.TorchLauncher, self), rule, name, rules)
        made.use(GpuOp(package_of(rules), name))
        return made

    def composition(
        self, rule: Rule, name: str, rules: ModuleType, call: Callable[..., Any]
    ) -> Callable[..., Any]:
        return library.registered(functools.partial(Composition, call=call), rule, name, rules)

    @contextlib.contextmanager
    def invoking(self, *arguments: Any) -> Iterator[None]:
        lists = (x if isinstance(x, list | tuple) else [x] for x in arguments)
        with super().invoking(*arguments), devices.with_invoke_device([*itertools.chain(*lists)]):
            yield

    def promote_for_kernel(
        self, op: str, names: Sequence[str], dtypes: Sequence[DType], *values: Any
    ) -> Any:
        # The usual call: tensors of one float dtype, and perhaps numbers or absent ones.
        common, are_tensors = None, True
        for value in values:
            if not isinstance(value, Tensor):
                are_tensors = False
            elif common is None or common is value.dtype:
                common = value.dtype
            else:
                break
        else:
            if (dtype := _FLOATS.get(common)) is not None and dtype in dtypes:
                if are_tensors:
                    return values
                if all(map(_is_plain, names, values)):
                    return [self.cast(op, value, dtype) for value in values]
        return super().promote_for_kernel(op, names, dtypes, *values)

    def _tensors_and_numbers(self, op: str, names: Sequence[str], values: Any) -> list[Any]:
        # A list or an array goes to the device of the tensors.
        with devices.with_invoke_device(values):
            return super()._tensors_and_numbers(op, names, values)

    def as_tensor(self, op: str, name: str, value: Any) -> Any:
        if not isinstance(value, Tensor):
            if not isinstance(value, (np.ndarray, np.generic, list, tuple, *self.numbers)):
                kind = type_name(value)
                raise TypeError(f"{op}: {name} must be a torch.Tensor or a number, not {kind}")
            if isinstance(value, list | tuple) and any(isinstance(x, Tensor) for x in value):
                raise TypeError(f"{op}: {name} is a list of tensors; stack them first")
            # PyTorch refuses an array with negative strides.
            value = value.copy() if isinstance(value, np.ndarray) else value
            return torch.tensor(value, device=devices.invoke_device.get() or "cpu")
        if value.layout is not torch.strided or value.dtype not in NUMPY_DTYPES:
            raise TypeError(f"{op}: {name} cannot be a {value.layout} tensor of {value.dtype}")
        is_widened = value.dtype in _HALVES and _is_autocast(value)
        return value.float() if is_widened else value

    def dtype_of(self, tensor: Any) -> DType:
        return NUMPY_DTYPES[tensor.dtype]

    def common_dtype(self, values: Sequence[Any]) -> DType:
        # As in PyTorch, a number or a tensor without axes counts only if it is of a higher kind.
        tiers: list[torch.dtype | None] = [None, None, None]
        for value in values:
            tier = 2 if not isinstance(value, Tensor) else int(value.ndim == 0)
            dtype = value.dtype if tier < 2 else _dtype_of_number(value)
            tiers[tier] = torch.promote_types(tiers[tier] or dtype, dtype)
        common, *others = filter(None, tiers)
        for dtype in others:
            if not torch.can_cast(dtype, common):
                common = dtype
        return NUMPY_DTYPES[common]

    def promotes_as(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return NUMPY_DTYPES[value.dtype]
        return {torch.bool: False, torch.int64: 0}.get(_dtype_of_number(value), 0.0)

    def narrowed(self, value: Any, dtype: DType, message: str) -> Any:
        tensor = value if isinstance(value, Tensor) else self.converted(value, self.INT64)
        return checks.narrowed(tensor, TORCH_DTYPES[dtype], message)

    def converted(self, value: Any, dtype: DType, like: Any = None) -> Any:
        target = TORCH_DTYPES[dtype]
        if isinstance(value, Tensor):
            return value if value.dtype is target else value.to(target)
        device = like.device if like is not None else "cpu"
        if isinstance(value, torch.SymFloat):
            return traced_number(value).to(device, target)
        if type(value) is int and dtype.kind == "f" and abs(value) >= 2**63:
            value = float(value)  # a product of attributes
        if type(value) is float and abs(value) > _LARGEST.get(target, math.inf):
            value *= math.inf  # PyTorch would refuse it
        return torch.scalar_tensor(value, dtype=target, device=device)

    def longer(self, length: Any, other: Any) -> Any:
        # torch.jit.trace makes tensors of lengths.
        return max(length, other) if internals.is_jit_tracing() else torch.sym_max(length, other)

    def fit_sparse(self, entry: str, grad: Any, meta: Any, edge: Any) -> Any:
        if grad.may_stay_sparse and sparse.may_be_sparse(grad.rows, grad.value):
            value = self.converted(grad.value, meta[1])
            return sparse.sparse_gradient(entry, grad.rows, value, meta[0])
        return super().fit_sparse(entry, grad, meta, edge)

    def arange(self, count: int, like: Any) -> Any:
        return torch.arange(count, device=like.device if like is not None else "cpu")

    def largest(self, tensor: Any) -> int | None:
        # Under vmap it is the largest of the whole batch.
        values = None if internals.is_recording() else torch.func.debug_unwrap(tensor)
        if type(values) is not Tensor or values.is_meta or not internals.has_storage(values):
            return None
        if values.is_cuda and torch.cuda.is_current_stream_capturing():
            return None
        with internals.without_transforms():
            return int(values.max()) if values.numel() else 0

    def unvectorized(self, tensor: Any) -> Any:
        # Its vector loops and their scalar tails round differently. A stride avoids the former.
        return torch.stack([tensor, tensor], -1)[..., 0]

    def matmul(self, left: Any, right: Any) -> Any:
        if not _is_autocast(left):
            return left @ right
        with torch.autocast(left.device.type, enabled=False):
            return left @ right

    def max_rows(self, table: Any, rows: Any, values: Any) -> Any:
        return table.scatter_reduce(0, rows[:, None].expand(values.shape), values, "amax")

    def concrete(self, tensor: Any) -> Array | None:
        is_plain = type(tensor) in PLAIN_TYPES and internals.has_storage(tensor)
        if not is_plain or not tensor.is_cpu or internals.is_watched():
            return None
        values: Array = tensor.detach().clone().numpy()  # which fixes the size of a storage
        return values

    def vjp(self, function: Callable[..., Any], primals: Sequence[Any], seeds: Any) -> Any:
        return torch.func.vjp(function, *primals)[1](seeds)

    def unshared(self, result: Any, tensors: Sequence[Any]) -> Any:
        is_shared = internals.is_view(result) or any(result is tensor for tensor in tensors)
        return result.clone() if is_shared else result

    def require_grad(self, *tensors: Any) -> None:
        for tensor in tensors:
            tensor.requires_grad_()

    def as_scalar(self, op: str, name: str, value: Any) -> float:
        if isinstance(value, Tensor) and value.numel() == 1:
            if autograd.has_derivative(value):
                raise GradError(
                    f"{op}: {name} is an attribute and gets no gradient; pass a number, or "
                    "declare it as a Tensor"
                )
            value = value.item()
        return value if isinstance(value, _SYMBOLS) else super().as_scalar(op, name, value)  # type: ignore[return-value]

    def as_float(self, op: str, name: str, value: Any) -> float:
        return value if type(value) is float else torch.sym_float(self.as_scalar(op, name, value))

    def as_int(self, op: str, name: str, value: Any) -> int:
        return value if isinstance(value, torch.SymInt) else super().as_int(op, name, value)  # type: ignore[return-value]

    def as_dtype(self, op: str, name: str, value: Any) -> DType:
        if isinstance(value, torch.dtype):
            value = NUMPY_DTYPES.get(value, value)
        return super().as_dtype(op, name, value)


def _is_autocast(tensor: Tensor) -> bool:
    kind = tensor.device.type
    return torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)


def _is_plain(name: str, value: Any) -> bool:
    return name.endswith("?") if value is None else isinstance(value, (Tensor, float, int))


def _dtype_of_number(value: Any) -> torch.dtype:
    if isinstance(value, bool | torch.SymBool):
        return torch.bool
    return torch.int64 if isinstance(value, int | torch.SymInt) else torch.get_default_dtype()


runtime = _PyTorch()
