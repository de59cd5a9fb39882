"""Checks an op's attributes, and gives them a form that the caller cannot change afterwards."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ..errors import GradError
from ..launch.native import DType
from .tensor import Tensor

_Item = TypeVar("_Item")

Scalar: TypeAlias = "float | np.generic | Tensor"


class _Required:
    def __repr__(self) -> str:
        return "<left out>"


# Python wants a default for an argument that follows one with a default. No check accepts this.
REQUIRED: Any = _Required()


def _refuse(op: str, name: str, expected: str, value: object) -> TypeError:
    return TypeError(f"{op}: {name} must be {expected}, not {value!r}")


def as_bool(op: str, name: str, value: Any) -> bool:
    if value is True or value is False:
        return value
    if isinstance(value, np.bool_ | numbers.Integral):
        return bool(value)
    raise _refuse(op, name, "True or False", value)


def as_int(op: str, name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise _refuse(op, name, "an integer", value) from None


def as_scalar(op: str, name: str, value: Any) -> float:
    """A Python bool, int or float, whichever `value` is."""
    if isinstance(value, Tensor) and value.requires_grad:
        raise GradError(
            f"{op}: {name} is an attribute and gets no gradient; pass a number, or declare it "
            "as a Tensor"
        )
    if isinstance(value, Tensor | np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if isinstance(value, int | float):
        return value
    if isinstance(value, numbers.Real):
        return float(value)
    raise _refuse(op, name, "a real number", value)


def as_float(op: str, name: str, value: Any) -> float:
    return value if type(value) is float else float(as_scalar(op, name, value))


def as_str(op: str, name: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    raise _refuse(op, name, "a string", value)


def as_dtype(op: str, name: str, value: Any) -> DType:
    if isinstance(value, numbers.Real):  # NumPy would take the dtype of one of its own scalars
        raise TypeError(
            f"{op}: {name} must be a dtype, not {value!r}. A shape is one argument: write (2, 3), "
            "not 2, 3"
        )
    try:
        dtype: DType = np.dtype(value)
    except TypeError:
        raise _refuse(op, name, "a dtype", value) from None
    if value is None or dtype.kind not in "biufc":
        raise _refuse(op, name, "a numeric dtype", value)
    return dtype.newbyteorder("=") if not dtype.isnative else dtype


def as_place(op: str, name: str, value: Any) -> str:
    if value == "cpu":
        return "cpu"
    raise ValueError(f'{op}: {name} must be "cpu", not {value!r}')


def as_list(
    op: str, name: str, values: Any, convert: Callable[[str, str, Any], _Item]
) -> tuple[_Item, ...]:
    """A tuple of converted items. One item stands for a list of one."""
    if isinstance(values, Tensor | np.ndarray):
        values = values.tolist()
    if isinstance(values, str) or not isinstance(values, Iterable):
        return (convert(op, name, values),)
    return tuple([convert(op, f"each of {name}", value) for value in values])


def as_ints(op: str, name: str, values: Any) -> tuple[int, ...]:
    if type(values) is int:
        return (values,)
    if type(values) is tuple:
        for value in values:
            if type(value) is not int:
                break
        else:
            return values
    return as_list(op, name, values, as_int)
