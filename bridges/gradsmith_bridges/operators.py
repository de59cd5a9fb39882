"""What the operators of an `invoke` mean on another framework's tensors.

They give the values that they give on gradsmith's. The frameworks differ from that on integers
and bools, on mixed dtypes, and at the edges of `//`, `%` and `**`.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from gradsmith_runtime.launch.native import DType

from .halves import widened

if TYPE_CHECKING:
    from .framework import Framework

# Inside an `invoke`, the dtype of a float that is made of bools, integers and Python numbers.
invoke_float: ContextVar[DType | None] = ContextVar("invoke_float", default=None)

_COMPARISONS: dict[str, Callable[..., Any]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
# On floats these are left to the framework, so that its compiler can fuse them.
_SAME_ON_FLOATS: dict[str, Callable[..., Any]] = {
    **_COMPARISONS,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "matmul": operator.matmul,
    "negative": operator.neg,
}
_OPERATORS: dict[str, Callable[..., Any]] = {
    **_SAME_ON_FLOATS,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "pow": operator.pow,
    "positive": operator.pos,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_left_shift": operator.lshift,
    "bitwise_right_shift": operator.rshift,
    "bitwise_invert": operator.invert,
}
_STANDARD_NAMES = {function.__name__: name for name, function in _OPERATORS.items()}


@contextlib.contextmanager
def with_invoke_float(dtype: DType) -> Iterator[None]:
    token = invoke_float.set(dtype)
    try:
        yield
    finally:
        invoke_float.reset(token)


class Operators:
    """Has each operator under its name in the module `operator`."""

    def __init__(self, fw: Framework[Any]) -> None:
        self._fw = fw

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _STANDARD_NAMES:
            raise AttributeError(name)
        return lambda *operands: self._apply(_STANDARD_NAMES[name], operands)

    def _apply(self, name: str, operands: tuple[Any, ...]) -> Any:
        fw = self._fw
        tensors = [x for x in operands if isinstance(x, fw.tensor_type)]
        known = (fw.tensor_type, list, tuple, *fw.numbers)
        if not tensors or not all(isinstance(x, known) for x in operands):
            return _OPERATORS[name](*operands)
        kinds = {widened(x).kind for x in map(fw.promotes_as, tensors) if isinstance(x, np.dtype)}
        has_list = any(isinstance(x, list | tuple) for x in operands)
        is_whole_power = name == "pow" and type(operands[1]) is int and operands[1] > 0
        if name in _COMPARISONS and kinds & {"i", "u"}:
            with with_invoke_float(fw.FLOAT64):  # float32 would round the integers
                return self._standard(name)(*operands)
        if "f" in kinds and not has_list and (name in _SAME_ON_FLOATS or is_whole_power):
            return _OPERATORS[name](*self._promoted(name, operands))
        return self._standard(name)(*operands)

    def _standard(self, name: str) -> Any:
        return getattr(import_module(f"gradsmith_ops.{self._fw.module}"), name)

    def _promoted(self, name: str, operands: tuple[Any, ...]) -> Iterator[Any]:
        fw, dtype = self._fw, self._fw.promoted_dtype(operands)
        for position, x in enumerate(operands):
            if isinstance(x, fw.tensor_type):
                is_mask = name == "multiply" and fw.dtype_of(x) == fw.BOOL
                converts = not is_mask and fw.promotes_as(x) is not dtype
            else:
                # PyTorch would multiply the number by a reciprocal, which rounds twice.
                converts = name == "divide" and position == 0 and dtype == widened(dtype)
            yield fw.converted(x, dtype) if converts else x
