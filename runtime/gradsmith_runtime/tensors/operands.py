"""Turns what a caller passed for a tensor into one, by NumPy's rules of promotion."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..launch.native import Array, DType, core
from .standard import ops
from .tensor import Tensor, adopt, borrow, real_array, refuse_masked

BOOL, INT32, INT64, FLOAT32, FLOAT64 = map(
    np.dtype, ("bool", "int32", "int64", "float32", "float64")
)
FLOATS = (FLOAT32, FLOAT64)
NUMBERS = (*FLOATS, INT32, INT64)
ALL_DTYPES = (*NUMBERS, BOOL)

_Value = TypeVar("_Value")

# Exact types: a NumPy scalar is a float too, but it carries a dtype.
_PYTHON_SCALARS = frozenset({bool, int, float})
_FOREIGN = {"torch": "is a PyTorch tensor", "jax": "is traced by JAX"}


def as_tensor(op: str, name: str, value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if type(value) is np.ndarray and value.dtype in ALL_DTYPES:
        return borrow(value)
    if isinstance(value, list | tuple) and holds_history(value):
        raise TypeError(
            f"{op}: {name} is a list of tensors, whose gradients would be lost; stack them first, "
            "or pass x.detach() for each that is a constant here"
        )
    refuse_masked(op, value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{op}: {name}: {error}") from None
    except (TypeError, RuntimeError) as error:
        if (module := _framework_of(value)) is None or "resolve_neg" in str(error):
            raise
        raise TypeError(
            f"{op}: {name} {_FOREIGN[module]}, and this function takes only values that NumPy can "
            f"read. Use the op in the package's `.{module}` module, such as gradsmith_ops.{module}"
        ) from error
    if array.dtype.kind not in "biuf":
        found = f"dtype {array.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
        raise TypeError(f"{op}: {name} must be a tensor, an array or a real number, not {found}")
    is_new = isinstance(value, int | float | list | tuple | np.generic)
    return (adopt if is_new else borrow)(real_array(op, array))


def _framework_of(value: Any) -> str | None:
    if isinstance(value, list | tuple):
        return next(filter(None, map(_framework_of, value)), None)
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((package for package in packages if package in _FOREIGN), None)


def holds_history(values: Iterable[Any]) -> bool:
    return any(
        value._edge is not None
        if isinstance(value, Tensor)
        else isinstance(value, list | tuple) and holds_history(value)
        for value in values
    )


def as_tensor_list(op: str, name: str, values: Any) -> list[Tensor]:
    if not isinstance(values, list | tuple):
        raise TypeError(f"{op}: {name} must be a list of tensors, not {type(values).__name__}")
    return [
        value if isinstance(value, Tensor) else as_tensor(op, f"{name}[{index}]", value)
        for index, value in enumerate(values)
    ]


def require_real(x: Array, dtype: DType) -> None:
    """Refuses a conversion to `dtype` that would drop an imaginary part."""
    if x.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError(
            f"complex values cannot become {dtype}; return their real and imaginary parts from "
            "the kernel that made them"
        )


def require_fits(op: str, name: str, x: Array, dtype: DType) -> None:
    """Refuses a conversion to an integer `dtype` that would wrap. A float may lose its fraction."""
    if dtype.kind in "iu" and x.size and not np.can_cast(x.dtype, dtype):
        limits = np.iinfo(dtype)
        if not (limits.min - 1 < x.min().item() and x.max().item() < limits.max + 1):
            raise OverflowError(f"{op}: {name} has values that do not fit {dtype}")


def as_fixed(op: str, name: str, value: Any, dtype: DType) -> Tensor:
    """A tensor of exactly `dtype`, from one of the same kind or a lesser kind."""
    tensor = as_tensor(op, name, value)
    given = tensor._data.dtype
    if given == dtype:
        return tensor
    if tensor.size and not np.can_cast(given, dtype, "same_kind"):
        raise TypeError(f"{op}: {name} must have dtype {dtype}, not {given}")
    require_fits(op, name, tensor._data, dtype)
    return ops.astype(tensor, dtype)


def as_fixed_list(op: str, name: str, values: Any, dtype: DType) -> list[Tensor]:
    return [as_fixed(op, name, tensor, dtype) for tensor in as_tensor_list(op, name, values)]


def as_tensors(op: str, names: Sequence[str], *values: Any) -> Sequence[Any]:
    """Tensors that keep their dtypes; a Python number takes that of the others."""
    for value in values:
        if not isinstance(value, Tensor):
            break
    else:
        return values
    operands = _convert_all_but_scalars(op, names, values)
    dtypes = [tensor._data.dtype for tensor in operands if isinstance(tensor, Tensor)]
    dtypes = [dtype for dtype in dtypes if dtype.kind == "f"] or dtypes
    return [
        _converted(op, value, np.result_type(*dtypes, value))
        if type(value) in _PYTHON_SCALARS
        else value
        for value in operands
    ]


def promote_with_lists(
    op: str, names: Sequence[str], dtypes: Sequence[DType], /, *values: Any
) -> Sequence[Any]:
    """Tensors of one dtype out of `dtypes`. `?` in a name allows None; `[]` means a list."""
    operands = _convert_all_but_scalars(op, names, values)
    dtype = _common_dtype(op, names, dtypes, operands)
    return [_converted(op, value, dtype) for value in operands]


def _refuse_rounding(op: str, operands: list[Any], *, adds_up: bool) -> None:
    """No integer kernel holds uint64, so an op that is exact for other integers gets float64.

    An op that widens all integers to int64, as a sum does, must be exact for their total too.
    """
    values = [item._data if isinstance(item, Tensor) else item for item in operands]
    if any(type(x) is float or (type(x) is np.ndarray and x.dtype.kind == "f") for x in values):
        return
    for x in values:
        if np.any(_in_two_floats(x)[1]) or (adds_up and np.sum(x, dtype=FLOAT64) >= 2**53):
            raise OverflowError(
                f"{op} computes uint64 in float64, which would round beyond 2**53; convert it "
                "first, with astype('int64'), or with astype('float64') if rounding is fine"
            )


core.set_general_promote(promote_with_lists)
# The same, but done in C where all tensors have one allowed dtype that any numbers can take.
promote: Callable[..., Sequence[Any]] = core.promote


def comparable(op: str, names: Sequence[str], x: Any, y: Any) -> Sequence[Any]:
    """Operands that are ordered as x and y are, even if no dtype holds both without rounding."""
    is_float = type(x) is Tensor and x._data.dtype.kind == "f"
    if is_float and (
        y._data.dtype.kind == "f" if type(y) is Tensor else type(y) in _PYTHON_SCALARS
    ):
        return x, y
    operands = _convert_all_but_scalars(op, names, (x, y))
    a, b = (value._data if isinstance(value, Tensor) else value for value in operands)
    if _promotes_exactly(a, b):
        return operands
    (a_rounded, a_rest), (b_rounded, b_rest) = _in_two_floats(a), _in_two_floats(b)
    try:
        is_tie = a_rounded == b_rounded
    except ValueError:
        return operands  # the op says what is wrong with their shapes
    return adopt(np.where(is_tie, a_rest, a_rounded)), adopt(np.where(is_tie, b_rest, b_rounded))


def _promotes_exactly(a: Any, b: Any) -> bool:
    common = np.result_type(a, b)
    if common in (FLOAT64, np.uint64):
        return _fits_float64(a) and _fits_float64(b)
    limit = 2**63 if common == INT64 else 2**31
    return common.kind in "fc" or all(abs(n) < limit for n in (a, b) if type(n) is int)


def _fits_float64(value: Any) -> bool:
    if not isinstance(value, np.ndarray):
        return type(value) is not int or abs(value) <= 2**53
    is_wide = value.dtype.kind in "iu" and value.itemsize == 8 and value.size
    return not is_wide or max(-int(value.min()), int(value.max())) <= 2**53


def _in_two_floats(value: Any) -> tuple[Any, Any]:
    """The nearest float64, and what it lacks of an integer."""
    if type(value) is int:
        return np.float64(value), float(value - int(float(value)))
    rounded = np.asarray(value, FLOAT64)
    if _fits_float64(value):
        return rounded, 0.0
    low = value & 0xFFFFFFFF
    return rounded, (value - low).astype(FLOAT64) - rounded + low


def _convert_all_but_scalars(op: str, names: Sequence[str], values: Sequence[Any]) -> list[Any]:
    operands: list[Any] = []
    for name, value in zip(names, values, strict=True):
        if value is None and name.endswith("?"):
            operands.append(None)
        elif "[" in name:
            operands.append(as_tensor_list(op, name.rstrip("[]?"), value))
        elif type(value) in _PYTHON_SCALARS:
            operands.append(value)
        else:
            operands.append(as_tensor(op, name.rstrip("?"), value))
    return operands


def _flatten(operands: Sequence[Any]) -> list[Any]:
    nested = (value if isinstance(value, list) else [value] for value in operands)
    return [item for items in nested for item in items if item is not None]


def _common_dtype(
    op: str, names: Sequence[str], dtypes: Sequence[DType], operands: Sequence[Any]
) -> DType:
    kinds = [item._data.dtype if isinstance(item, Tensor) else item for item in _flatten(operands)]
    if not kinds:
        return FLOAT64 if FLOAT64 in dtypes else dtypes[0]
    common: DType = np.result_type(*kinds)
    if common.char in "LQd" and np.uint64 in kinds and INT64 in dtypes and FLOAT64 in dtypes:
        _refuse_rounding(op, _flatten(operands), adds_up=INT32 not in dtypes)
    if common in dtypes:
        return common
    if common.kind == "f":
        widening = [FLOAT32, FLOAT64]
    else:
        widening = [INT64, FLOAT64, FLOAT32] if common == BOOL else [INT32, INT64, FLOAT64, FLOAT32]
    only_numbers = not any(isinstance(kind, np.dtype) for kind in kinds)
    for dtype in [*widening, INT32]:
        into_float = dtype.kind == "f" and (common.kind in "biu" or only_numbers)
        if dtype in dtypes and (into_float or np.can_cast(common, dtype)):
            return dtype
    given = ", ".join(
        f"{name.rstrip('[]?')} is {getattr(item, 'dtype', type(item).__name__)}"
        for name, value in zip(names, operands, strict=True)
        for item in _flatten([value])
    )
    hint = "; complex values have no arithmetic here" if common.kind == "c" else ""
    raise TypeError(f"{op} is defined for {', '.join(map(str, dtypes))}, but {given}{hint}")


def cast(op: str, value: _Value, dtype: DType) -> _Value:
    """A tensor or a list of them, in `dtype`. None stays."""
    if isinstance(value, list):
        items: Any = [cast(op, item, dtype) for item in value]
        return items  # type: ignore[no-any-return]
    if isinstance(value, Tensor) and value.dtype.kind in "iu" and dtype.kind == "i":
        return as_fixed(op, "an output", value, dtype)  # type: ignore[return-value]
    converted: _Value = _converted(op, value, dtype)
    return converted


def _converted(op: str, value: Any, dtype: DType) -> Any:
    if isinstance(value, Tensor):
        return value if value._data.dtype == dtype else ops.astype(value, dtype)
    if isinstance(value, list):
        return [_converted(op, item, dtype) for item in value]
    try:
        return None if value is None else adopt(np.array(value, dtype))
    except OverflowError as error:
        raise OverflowError(f"{op}: {error}") from None
