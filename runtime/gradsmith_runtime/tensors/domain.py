"""The array namespace that the portable form of a formula calls, where it is named `xp`.

Any name that the class lacks is a primitive of the formula language, as in `xp.exp(x)`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..launch.native import DType, Shape
from ..launch.shapes import broadcast_shapes
from . import draws
from .backend import TENSORS, Backend
from .lengths import positions
from .operands import BOOL
from .routing import sum_to_shape

# The primitives whose first operand stays a Python int.
TAKE_ORDER = (
    "polygamma",
    "_mills_fraction",
    "_i0e_derivative",
    "_i1e_derivative",
    "_sinc_derivative",
)


@dataclass
class Domain:
    """One call of a formula op: its dtype T, and the shape that its tensors broadcast to."""

    dtype: DType
    shapes: Sequence[Any]  # of the tensor arguments; None for an absent one
    axis: int | Sequence[int] | None = ()  # reduced
    widened: DType | None = None  # the dtype of the arithmetic, if it is not T
    backend: Backend = TENSORS
    like: Any = None  # a tensor on the device of the call

    def __post_init__(self) -> None:
        shapes = self.shapes
        self.shape: Shape = (shapes[0] if len(shapes) == 1 else broadcast_shapes(shapes)) or ()
        self.arithmetic = self.dtype if self.widened is None else self.widened
        rank, axis = len(self.shape), self.axis
        axes = range(rank) if axis is None else (axis,) if isinstance(axis, int) else axis
        self.axes = tuple([k % rank for k in axes]) if rank else ()
        self.count = math.prod([self.shape[k] for k in self.axes])  # elements in one slice

    @property
    def slice_shape(self) -> Shape:
        return tuple([1 if k in self.axes else n for k, n in enumerate(self.shape)])

    def primitive(self, name: str) -> Callable[..., Any]:
        return self.backend.primitive(name)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in TAKE_ORDER:
            return lambda n, x: self.primitive(name)(n, self.number(x))
        return lambda *operands: self.primitive(name)(*map(self.number, operands))

    def number(self, value: Any) -> Any:
        """A tensor or a number, in the dtype of the arithmetic. An absent one reads as 0."""
        tensor = self.backend.converted(0 if value is None else value, self.arithmetic, self.like)
        return self.materialize(tensor) if isinstance(value, float) else tensor

    def condition(self, value: Any) -> Any:
        return self.backend.converted(False if value is None else value, BOOL, self.like)

    def per_slice(self, value: Any) -> Any:
        """Gives a value that lacks the reduced axes those axes back, with length 1."""
        value = self.number(value)
        return value if value.ndim in (0, len(self.shape)) else value.reshape(self.slice_shape)

    def materialize(self, value: Any) -> Any:
        return self.backend.materialize(value)

    # A condition is a tensor, or a bool if only attributes decide it.

    def logical_and(self, x: Any, y: Any) -> Any:
        return x & y

    def logical_or(self, x: Any, y: Any) -> Any:
        return x | y

    def logical_not(self, x: Any) -> Any:
        return x ^ True

    def where(self, condition: Any, x: Any, y: Any) -> Any:
        return self.primitive("where")(condition, self.number(x), self.number(y))

    def mask_gradient(self, x: Any, condition: Any) -> Any:
        return self.primitive("mask_gradient")(self.number(x), condition)

    def authored(self, op: str, rule: Callable[..., Any], value: Any, *arguments: Any) -> Any:
        """The `value` of an inlined op, with that op's gradient by its arguments.

        `rule` takes a domain, what is wanted, the adjoint, the value and the arguments.
        """
        backend, dtype = self.backend, self.arithmetic
        tensors = [x if self._is_condition(x) else self.number(x) for x in arguments]
        shapes = [tensor.shape for tensor in tensors]

        def pull_back(wanted: Any, adjoint: Any, *values: Any) -> Any:
            xp = Domain(dtype, shapes, backend=backend, like=adjoint)
            return rule(xp, wanted, adjoint, *values)

        value = self._broadcast(self.number(value), broadcast_shapes(shapes))
        return backend.with_gradient(op, pull_back, value, tensors)

    def _is_condition(self, value: Any) -> bool:
        return hasattr(value, "shape") and self.backend.meta_of(value)[1] == BOOL

    def uniform(self, seed: Any, call: int, *indices: Any) -> Any:
        return draws.uniform(self, seed, call, self._positions(), *indices)

    def normal(self, seed: Any, call: int, *indices: Any) -> Any:
        return draws.normal(self, seed, call, self._positions(), *indices)

    def _positions(self) -> Any:
        return positions(self.shape, self.backend, self.like)

    def sum(self, value: Any) -> Any:
        value = self._broadcast(self.number(value), self.shape)
        return self.number(value.sum(self.axes, keepdims=True)) if self.axes else value

    def max(self, value: Any) -> Any:
        return self._extreme("max", self.number(value))

    def min(self, value: Any) -> Any:
        return self._extreme("min", self.number(value))

    def _extreme(self, name: str, value: Any) -> Any:
        if self.count == 0:
            return self.sum(value)
        # Not of a broadcast copy, which a compiler may compute again and round differently.
        rank = len(self.shape)
        axes = tuple([k - rank for k in self.axes if rank - k <= value.ndim])
        return self.primitive(name)(value, axes, True) if axes else value

    def _broadcast(self, tensor: Any, shape: Any) -> Any:
        fits = tensor.ndim == len(shape) and tensor.shape == shape
        return tensor if fits else self.backend.ops.broadcast_to(tensor, shape)

    def output(self, value: Any, dtype: DType | None = None) -> Any:
        return self._broadcast(self._cast(self.number(value), dtype), self.shape)

    def reduced_output(self, value: Any, keepdims: bool, dtype: DType | None = None) -> Any:
        value = self._broadcast(self._cast(self.number(value), dtype), self.slice_shape)
        kept = tuple([n for k, n in enumerate(self.shape) if k not in self.axes])
        return value if keepdims else value.reshape(kept)

    def gradient(self, argument: int, adjoint: Any, dtype: DType | None = None) -> Any:
        """The gradient of a tensor argument, from its adjoint at each element."""
        adjoint = self._broadcast(self.number(adjoint), self.shape)
        return self._cast(sum_to_shape(adjoint, self.shapes[argument]), dtype)

    def zero_gradient(self, argument: int, dtype: DType | None = None) -> Any:
        return self.backend.zeros(
            self.shapes[argument], self.dtype if dtype is None else dtype, self.like
        )

    def _cast(self, tensor: Any, dtype: DType | None) -> Any:
        return self.backend.converted(tensor, self.dtype if dtype is None else dtype)
