"""The operators and methods of Tensor that are standard ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..launch.native import quickened
from .standard import ops

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from .tensor import Tensor, TensorLike

    Axis = int | Sequence[int] | None
    Binary = Callable[[Any, TensorLike], Tensor]

_functions: dict[str, Callable[..., Tensor]] = vars(ops)


def _unary(op: str) -> Callable[[Any], Tensor]:
    def method(self: Tensor) -> Tensor:
        return _functions[op](self)

    method.__doc__ = f"See `gradsmith.{op}`."
    return method


def _binary(op: str) -> Binary:
    def method(self: Tensor, other: TensorLike) -> Tensor:
        return _functions[op](self, other)

    method.__doc__ = f"See `gradsmith.{op}`."
    return method


def _operator(op: str, *, reflected: bool = False) -> Binary:
    def method(self: Tensor, other: TensorLike) -> Any:
        if not isinstance(other, _OPERAND_TYPES) and not _takes_pandas(op, self, other):
            # Left to Python, `x += rows` would bind a new tensor and leave x as it was.
            return ops.rows.edit_in_place(op, self, other) if op.endswith("_") else NotImplemented
        return _functions[op](other, self) if reflected else _functions[op](self, other)

    return method if reflected else quickened("operator", _functions, op)(method)


def _with_reflection(op: str) -> tuple[Binary, Binary]:
    return _operator(op), _operator(op, reflected=True)


def _takes_pandas(op: str, tensor: Tensor, other: Any) -> bool:
    """Whether `other` is of pandas, whose operator would lose history or an edit."""
    is_pandas = hasattr(other, "__pandas_priority__")
    return is_pandas and (op.endswith("_") or tensor._has_history_to_lose())


def _ints(values: tuple[int | Sequence[int], ...]) -> Any:
    """Lets a shape be given as one sequence or as separate numbers."""
    return values[0] if len(values) == 1 else values


class TensorMethods:
    __slots__ = ()

    __add__, __radd__ = _with_reflection("add")
    __iadd__ = _operator("add_")
    __sub__, __rsub__ = _with_reflection("subtract")
    __isub__ = _operator("subtract_")
    __mul__, __rmul__ = _with_reflection("multiply")
    __imul__ = _operator("multiply_")
    __truediv__, __rtruediv__ = _with_reflection("divide")
    __itruediv__ = _operator("divide_")
    __floordiv__, __rfloordiv__ = _with_reflection("floor_divide")
    __ifloordiv__ = _operator("floor_divide_")
    __mod__, __rmod__ = _with_reflection("remainder")
    __imod__ = _operator("remainder_")
    __pow__, __rpow__ = _with_reflection("pow")
    __ipow__ = _operator("pow_")
    __matmul__, __rmatmul__ = _with_reflection("matmul")
    __and__, __rand__ = _with_reflection("bitwise_and")
    __or__, __ror__ = _with_reflection("bitwise_or")
    __xor__, __rxor__ = _with_reflection("bitwise_xor")
    __lshift__, __rlshift__ = _with_reflection("bitwise_left_shift")
    __rshift__, __rrshift__ = _with_reflection("bitwise_right_shift")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __neg__ = _unary("negative")
    __pos__ = _unary("positive")
    __abs__ = _unary("abs")
    __invert__ = _unary("bitwise_invert")

    add_ = _binary("add_")
    sub_ = subtract_ = _binary("subtract_")
    mul_ = multiply_ = _binary("multiply_")
    div_ = divide_ = _binary("divide_")
    pow_ = _binary("pow_")
    pow = _binary("pow")
    matmul = _binary("matmul")

    abs = _unary("abs")
    ceil = _unary("ceil")
    clone = copy = _unary("copy")
    cos = _unary("cos")
    erf = _unary("erf")
    exp = _unary("exp")
    expm1 = _unary("expm1")
    floor = _unary("floor")
    isfinite = _unary("isfinite")
    isinf = _unary("isinf")
    isnan = _unary("isnan")
    log = _unary("log")
    log1p = _unary("log1p")
    relu = _unary("relu")
    round = _unary("round")
    rsqrt = _unary("rsqrt")
    sigmoid = _unary("sigmoid")
    sign = _unary("sign")
    sin = _unary("sin")
    sqrt = _unary("sqrt")
    square = _unary("square")
    tan = _unary("tan")
    tanh = _unary("tanh")

    def copy_(self: Any, source: TensorLike) -> Tensor:
        """Overwrites every element with `source`, broadcast."""
        target: Tensor = self
        target[...] = source
        return target

    fill_ = copy_

    def zero_(self) -> Tensor:
        return self.copy_(0)

    def astype(self, dtype: DTypeLike) -> Tensor:
        return ops.astype(self, dtype)

    def clip(self, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
        return ops.clip(self, min, max)

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        return ops.reshape(self, _ints(shape))

    def flatten(self) -> Tensor:
        return ops.reshape(self, -1)

    def transpose(self, *axes: int | Sequence[int]) -> Tensor:
        """NumPy's `transpose`: the axes in their new order, reversed by default."""
        return ops.permute_dims(self, _ints(axes) if axes else None)

    @property
    def T(self) -> Tensor:  # noqa: N802
        return ops.permute_dims(self, None)

    @property
    def mT(self) -> Tensor:  # noqa: N802
        return ops.matrix_transpose(self)

    def squeeze(self, axis: Axis = None) -> Tensor:
        return ops.squeeze(self, axis)

    def expand_dims(self, axis: int | Sequence[int] = 0) -> Tensor:
        return ops.expand_dims(self, axis)

    def broadcast_to(self, *shape: int | Sequence[int]) -> Tensor:
        return ops.broadcast_to(self, _ints(shape))

    def moveaxis(self, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
        return ops.moveaxis(self, source, destination)

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        return ops.swapaxes(self, axis1, axis2)

    def split(self, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
        return list(ops.split(self, indices_or_sections, axis))

    def flip(self, axis: Axis = None) -> Tensor:
        return ops.flip(self, axis)

    def roll(self, shift: int | Sequence[int], axis: Axis = None) -> Tensor:
        return ops.roll(self, shift, axis)

    def tile(self, *repetitions: int | Sequence[int]) -> Tensor:
        return ops.tile(self, _ints(repetitions))

    def repeat(self, repeats: TensorLike, axis: int | None = None) -> Tensor:
        """NumPy's `repeat`, element by element. PyTorch's is `tile` here."""
        return ops.repeat(self, repeats, axis)

    def tril(self, k: int = 0) -> Tensor:
        return ops.tril(self, k)

    def triu(self, k: int = 0) -> Tensor:
        return ops.triu(self, k)

    def take(self, indices: TensorLike, axis: int | None = None) -> Tensor:
        return ops.take(self, indices, axis)

    def take_along_axis(self, indices: TensorLike, axis: int = -1) -> Tensor:
        return ops.take_along_axis(self, indices, axis)

    def scatter_add(self, indices: TensorLike, values: TensorLike, axis: int = -1) -> Tensor:
        return ops.scatter_add(self, indices, values, axis)

    def sort(self, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
        """A sorted copy. Unlike NumPy's method, it leaves this tensor as it is."""
        return ops.sort(self, axis, descending, stable)

    def argsort(self, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
        return ops.argsort(self, axis, descending, stable)

    def topk(self, k: int, axis: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
        values, indices = ops.topk(self, k, axis, largest)
        return values, indices

    def sum(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return ops.sum(self, axis, keepdims)

    def mean(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return ops.mean(self, axis, keepdims)

    def max(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return ops.max(self, axis, keepdims)

    def min(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return ops.min(self, axis, keepdims)

    def prod(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return ops.prod(self, axis, keepdims)

    def any(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return ops.any(self, axis, keepdims)

    def all(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return ops.all(self, axis, keepdims)

    def logsumexp(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return ops.logsumexp(self, axis, keepdims)

    def argmax(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return ops.argmax(self, axis, keepdims)

    def argmin(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return ops.argmin(self, axis, keepdims)

    def var(self, axis: Axis = None, correction: float = 0, keepdims: bool = False) -> Tensor:
        return ops.var(self, axis, correction, keepdims)

    def std(self, axis: Axis = None, correction: float = 0, keepdims: bool = False) -> Tensor:
        return ops.std(self, axis, correction, keepdims)

    def norm(self, ord: float = 2, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return ops.norm(self, ord, axis, keepdims)

    def cumulative_sum(self, axis: int | None = None, include_initial: bool = False) -> Tensor:
        return ops.cumulative_sum(self, axis, include_initial)

    def cumulative_prod(self, axis: int | None = None, include_initial: bool = False) -> Tensor:
        return ops.cumulative_prod(self, axis, include_initial)

    def softmax(self, axis: int = -1) -> Tensor:
        return ops.softmax(self, axis)

    def log_softmax(self, axis: int = -1) -> Tensor:
        return ops.log_softmax(self, axis)


_OPERAND_TYPES = (TensorMethods, float, int, np.ndarray, np.generic, list, tuple)
