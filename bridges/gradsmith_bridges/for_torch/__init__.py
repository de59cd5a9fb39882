"""What a generated `torch.py` imports."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np

try:
    import torch
except ModuleNotFoundError as error:
    error.add_note("These ops need PyTorch: pip install 'gradsmith[torch]'")
    raise
from torch import Tensor

from gradsmith_runtime.errors import GradError
from gradsmith_runtime.launch.native import Array, DType
from gradsmith_runtime.tensors.operands import FLOAT32, FLOAT64

from ..formula_ops import Derived
from ..framework import Framework, Launcher, type_name
from ..indexed_ops import IndexedDerived
from ..kernel_ops import Bound
from ..rules import Compiled, Rule
from . import autograd, checks, eager, internals, library, primitives, standard_ops
from .arrays import PLAIN_TYPES
from .compositions import Composition
from .dtypes import NUMPY_DTYPES, TORCH_DTYPES

__all__ = ["DTypeLike", "Tensor", "TensorLike", "runtime"]

TensorLike: TypeAlias = Tensor | np.ndarray[Any, Any] | float | Sequence[Any]
DTypeLike: TypeAlias = torch.dtype | np.dtype[Any] | type | str
_Function = TypeVar("_Function", bound=Callable[..., Any])

_FLOATS: dict[Any, DType] = {torch.float32: FLOAT32, torch.float64: FLOAT64}
_LARGEST_FLOAT32 = torch.finfo(torch.float32).max
_HALVES = (torch.float16, torch.bfloat16)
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
    spelling = staticmethod(primitives.spelling)

    def entry_point(self, function: _Function) -> _Function:
        # Dynamo passes over it, and the tracer behind Dynamo sees the registered ops. But Dynamo
        # does enter the very function that torch.compile is given, so that must be another one.
        @functools.wraps(torch.compiler.allow_in_graph(function))
        def entry(*arguments: Any, **keywords: Any) -> Any:
            return function(*arguments, **keywords)

        # Dynamo limits the graphs of each code object.
        renamed: Any = entry
        renamed.__code__ = renamed.__code__.replace(co_name=function.__name__)
        marked: _Function = torch.compiler.allow_in_graph(renamed)
        return marked

    def caller(self, op: Bound) -> Callable[..., Any]:
        if isinstance(op, Derived | IndexedDerived) and op.rule.generic:
            return eager.shortened(op)
        return op.call

    def launcher(self, rule: Compiled, name: str, rules: ModuleType) -> Launcher:
        return library.registered(library.TorchLauncher, rule, name, rules)

    def composition(
        self, rule: Rule, name: str, rules: ModuleType, call: Callable[..., Any]
    ) -> Callable[..., Any]:
        return library.registered(functools.partial(Composition, call=call), rule, name, rules)

    def promote(self, op: str, names: Sequence[str], dtypes: Sequence[DType], *values: Any) -> Any:
        # The usual call: tensors of one float dtype, and perhaps numbers or absent ones.
        common, are_tensors = None, True
        for value in values:
            if not isinstance(value, Tensor):
                are_tensors = False
            elif value.is_cpu and (common is None or common is value.dtype):
                common = value.dtype
            else:
                break
        else:
            if (dtype := _FLOATS.get(common)) is not None and dtype in dtypes:
                if are_tensors:
                    return values
                if all(map(_is_plain, names, values)):
                    return [self.cast(op, value, dtype) for value in values]
        return self.promote_with_lists(op, names, dtypes, *values)

    def as_tensor(self, op: str, name: str, value: Any) -> Any:
        if not isinstance(value, Tensor):
            if not isinstance(value, (np.ndarray, np.generic, list, tuple, *self.numbers)):
                kind = type_name(value)
                raise TypeError(f"{op}: {name} must be a torch.Tensor or a number, not {kind}")
            if isinstance(value, list | tuple) and any(isinstance(x, Tensor) for x in value):
                raise TypeError(f"{op}: {name} is a list of tensors; stack them first")
            # PyTorch refuses an array with negative strides.
            value = value.copy() if isinstance(value, np.ndarray) else value
            return torch.tensor(value, device="cpu")
        if not value.is_cpu:
            raise ValueError(
                f"{op}: {name} is on the device {value.device}, but gradsmith's kernels run on "
                "the CPU. Move it with .cpu()."
            )
        if value.layout is not torch.strided or value.dtype not in NUMPY_DTYPES:
            raise TypeError(f"{op}: {name} cannot be a {value.layout} tensor of {value.dtype}")
        is_widened = value.dtype in _HALVES and torch.is_autocast_enabled("cpu")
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
        if type(value) is int and dtype.kind == "f" and abs(value) >= 2**63:
            value = float(value)  # a product of attributes
        if type(value) is float and target is torch.float32 and abs(value) > _LARGEST_FLOAT32:
            value *= math.inf  # PyTorch would refuse it
        return torch.scalar_tensor(
            value, dtype=target, device=like.device if like is not None else "cpu"
        )

    def arange(self, count: int, like: Any) -> Any:
        return torch.arange(count, device=like.device if like is not None else "cpu")

    def largest(self, tensor: Any) -> int | None:
        # Under vmap it is the largest of the whole batch.
        values = None if internals.is_recording() else torch.func.debug_unwrap(tensor)
        if type(values) is not Tensor or values.is_meta or not internals.has_storage(values):
            return None
        with internals.without_transforms():
            return int(values.max()) if values.numel() else 0

    def unvectorized(self, tensor: Any) -> Any:
        # Its vector loops and their scalar tails round differently. A stride avoids the former.
        return torch.stack([tensor, tensor], -1)[..., 0]

    def max_rows(self, table: Any, rows: Any, values: Any) -> Any:
        return table.scatter_reduce(0, rows[:, None].expand(values.shape), values, "amax")

    def concrete(self, tensor: Any) -> Array | None:
        is_plain = type(tensor) in PLAIN_TYPES and internals.has_storage(tensor)
        return tensor.numpy(force=True) if is_plain and not internals.is_watched() else None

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

    def as_int(self, op: str, name: str, value: Any) -> int:
        return value if isinstance(value, torch.SymInt) else super().as_int(op, name, value)  # type: ignore[return-value]

    def as_dtype(self, op: str, name: str, value: Any) -> DType:
        if isinstance(value, torch.dtype) and value is not torch.bfloat16:
            value = NUMPY_DTYPES.get(value, value)
        return super().as_dtype(op, name, value)


def _is_plain(name: str, value: Any) -> bool:
    return name.endswith("?") if value is None else isinstance(value, (Tensor, float, int))


def _dtype_of_number(value: Any) -> torch.dtype:
    if isinstance(value, bool | torch.SymBool):
        return torch.bool
    return torch.int64 if isinstance(value, int | torch.SymInt) else torch.get_default_dtype()


runtime = _PyTorch()
