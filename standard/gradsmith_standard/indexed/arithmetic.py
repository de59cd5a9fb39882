"""The elementwise functions of indexed formulas, on fields and on Python numbers."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gradsmith_runtime.launch.native import DType
from gradsmith_runtime.tensors import draws
from gradsmith_runtime.tensors.backend import Backend
from gradsmith_runtime.tensors.domain import Domain
from gradsmith_runtime.tensors.operands import BOOL, INT64

from .fields import CONDITION, INTEGER, REAL, Field, Value, axes_of

_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}
# Every function that keeps integers, for Python's own.
_ON_INTEGERS: dict[str, Callable[..., Any]] = _OPERATORS | {
    "floor_divide": lambda a, b: a // b if b else 0,
    "remainder": lambda a, b: a % b if b else 0,
    "abs": abs,
    "minimum": min,
    "maximum": max,
    "shift_left": lambda a, b: a << b if 0 <= b < 64 else 0,
    "shift_right": lambda a, b: a >> b if b >= 0 else 0,
}
_MAY_WRAP = ("add", "subtract", "multiply")
_LARGEST_INT = 2**53


def _wrapped(number: Any) -> Any:
    return (number + 2**63) % 2**64 - 2**63 if isinstance(number, int) else number


def _is_number(value: Value) -> bool:
    """A symbolic length is neither a number nor a field."""
    return isinstance(value, int | float)


class Arithmetic:
    """Any name that the class lacks is a primitive of the language, as in `xp.exp(x)`."""

    def __init__(self, dtype: DType, backend: Backend, like: Any) -> None:
        self.dtype, self.backend, self.like = dtype, backend, like
        self._reals = Domain(dtype, [()], backend=backend, like=like)
        self._rounds_alike = False

    def __getattr__(self, name: str) -> Callable[..., Value]:
        if name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(self._call, name)

    def _call(self, name: str, *operands: Value) -> Value:
        has_fields = any(isinstance(x, Field) for x in operands)
        if name in _ON_INTEGERS and REAL not in map(self.kind, operands):
            if not has_fields:
                return _wrapped(_ON_INTEGERS[name](*map(_wrapped, operands)))
            return self._on_integers(name, *map(self.integers, operands))
        if all(map(_is_number, operands)):
            # It stays a number under a tracer too, so that it can bound a range.
            return getattr(Domain(self.dtype, [()]), name)(*operands).item()
        fields = [self.reals(x) for x in operands]
        if self._rounds_alike and name not in _OPERATORS:
            fields = [self.apply(self.backend.unvectorized, x) for x in fields]
        return self.apply(_OPERATORS.get(name) or self.backend.primitive(name), *fields)

    def round_alike(self) -> None:
        """From now on, a function gives the same bits wherever in a tensor its operand lies."""
        self._rounds_alike = True

    def apply(self, function: Callable[..., Any], *fields: Field) -> Field:
        axes = axes_of(*fields)
        return Field(self, function(*[field.along(axes) for field in fields]), axes)

    def kind(self, value: Value) -> builtins.int:
        if isinstance(value, Field):
            letter = self.backend.meta_of(value.tensor)[1].kind
            return CONDITION if letter == "b" else INTEGER if letter in "iu" else REAL
        name = type(value).__name__.lower()  # PyTorch has SymFloat and SymBool
        return REAL if "float" in name else CONDITION if "bool" in name else INTEGER

    # Conversions. Each gives a field.

    def _converted(self, value: Value, dtype: DType) -> Field:
        tensor = value.tensor if isinstance(value, Field) else value
        return Field(self, self.backend.converted(tensor, dtype, self.like), axes_of(value))

    def reals(self, value: Value) -> Field:
        if isinstance(value, Field):
            return self._converted(value, self.dtype)
        return Field(self, self._reals.number(value))

    def integers(self, value: Value) -> Field:
        value = _wrapped(value)
        if isinstance(value, int) and not self.lowest <= value < -self.lowest:
            raise OverflowError(f"{value} does not fit int32, in which JAX stores int64. {_ADVICE}")
        return self._converted(value, INT64)

    def condition(self, value: Value) -> Field:
        return self._converted(value, BOOL)

    def field(self, value: Value) -> Field:
        return (self.condition, self.integers, self.reals)[self.kind(value)](value)

    @functools.cached_property
    def lowest(self) -> builtins.int:
        """The lowest integer. JAX may have only 32 bits."""
        return int(np.iinfo(self.backend.stored_as(INT64)).min)

    # Integers

    def exact(self, result: Field, estimate: Callable[[], Value]) -> Field:
        """With 32 bits, it is an error if a real estimate of the result shows that they wrapped."""
        if self.lowest < -(2**31):
            return result
        error = OverflowError(
            f"an integer does not fit int32, in which JAX stores int64. {_ADVICE}"
        )
        has_wrapped = self.abs(estimate()) >= 2.0**31
        return self.apply(lambda x, y: self.backend.checked(x, y, error), result, has_wrapped)

    def _on_integers(self, name: str, *operands: Field) -> Value:
        first, last = operands[0], operands[-1]
        if name not in ("shift_left", "shift_right"):
            result = self.apply(_OPERATORS.get(name) or self.backend.primitive(name), *operands)
            if name not in _MAY_WRAP:
                return result
            return self.exact(result, lambda: self._call(name, *map(self.reals, operands)))
        count = self.minimum(self.maximum(last, 0), self.lowest.bit_length() - 1)
        if name == "shift_right":
            return self.where(last < 0, 0, self.apply(operator.rshift, first, count))
        kept = self.where(self.logical_and(last >= 0, last < 64), first, 0)
        return self.exact(
            self.apply(self.backend.shift_left, kept, count), lambda: kept * self.pow(2, count)
        )

    def int(self, x: Value) -> Value:
        if self.kind(x) != REAL:
            return x
        if _is_number(x):
            x = Domain(self.dtype, [()]).number(x).item()
            return int(max(-_LARGEST_INT, min(x, _LARGEST_INT))) if x == x else -_LARGEST_INT
        x = self.detach(self.reals(x))
        limit = float(_LARGEST_INT)
        x = self.where(x != x, max(-limit, self.lowest / 2), self.clip(x, -limit, limit))
        return self.exact(self.integers(x), lambda: x)

    def real(self, x: Value) -> Value:
        return float(_wrapped(x)) if _is_number(x) else self.reals(x)

    def _draw(self, draw: Callable[..., Any], *integers: Value) -> Field:
        axes = axes_of(*integers)
        given = [
            self.integers(x).along(axes) if isinstance(x, Field) else _wrapped(x) for x in integers
        ]
        return Field(self, draw(self._reals, *given), axes)

    uniform = functools.partialmethod(_draw, draws.uniform)
    normal = functools.partialmethod(_draw, draws.normal)

    # Conditions

    def logical_and(self, *conditions: Value) -> Value:
        fields = [self.condition(x) for x in conditions if isinstance(x, Field)]
        if not all(x for x in conditions if not isinstance(x, Field)):
            return False
        return (
            functools.reduce(functools.partial(self.apply, operator.and_), fields)
            if fields
            else True
        )

    def logical_or(self, x: Value, y: Value) -> Value:
        if isinstance(x, Field) and isinstance(y, Field):
            return self.apply(operator.or_, self.condition(x), self.condition(y))
        x, y = (y, x) if isinstance(x, Field) else (x, y)
        return True if x else y

    def logical_not(self, x: Value) -> Value:
        return self.apply(operator.invert, self.condition(x)) if isinstance(x, Field) else not x

    def where(self, condition: Value, x: Value, y: Value) -> Value:
        is_real = REAL in (self.kind(x), self.kind(y))
        if not isinstance(condition, Field):
            chosen = x if condition else y
            return self.real(chosen) if is_real else chosen
        sides = map(self.reals if is_real else self.integers, (x, y))
        return self.apply(self.backend.primitive("where"), self.condition(condition), *sides)

    # These change no value.

    def _has_slope(self, x: Value) -> bool:
        return isinstance(x, Field) and self.kind(x) == REAL

    def detach(self, x: Value) -> Value:
        return self.apply(self.backend.primitive("detach"), x) if self._has_slope(x) else x

    def materialize(self, x: Value) -> Value:
        return self.apply(self.backend.materialize, x) if self._has_slope(x) else x

    def mask_gradient(self, x: Value, condition: Value) -> Value:
        if not (isinstance(condition, Field) and self._has_slope(x)):
            return x if isinstance(condition, Field) or condition else self.detach(x)
        return self.where(condition, x, self.detach(x))

    def authored(self, op: str, rule: Callable[..., Any], value: Value, *arguments: Value) -> Value:
        fields = [
            self.condition(x) if self.kind(x) == CONDITION else self.reals(x) for x in arguments
        ]
        call = functools.partial(self._reals.authored, op, rule)
        return self.apply(call, self.reals(value), *fields)

    def is_finite(self, x: Value) -> Value:
        return self.abs(x) < math.inf


_ADVICE = "Set jax_enable_x64."
