"""The operations in which a formula's gradient is spelled, on another framework's tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gradsmith_runtime.launch.native import DType, Shape

from .differentiation import sum_to_shape

if TYPE_CHECKING:
    from .framework import Framework


class Domain:
    """The broadcast shape of one call.

    Choices and sums are the framework's own. Every other function is the standard op of that
    name, so that ties and kinks have the slopes that the language gives them.
    """

    def __init__(self, fw: Framework[Any], dtype: DType, shape: Shape, axes: Shape) -> None:
        self._fw, self._dtype, self._shape, self._axes = fw, dtype, shape, axes
        self.count = math.prod(shape[axis] for axis in axes)
        self.detach = fw.detach

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(
            import_module(f"gradsmith_ops.{self._fw.module}"), name
        )
        return function

    def number(self, value: Any) -> Any:
        """A tensor or a number in the dtype of the arithmetic. An absent one reads as 0."""
        return self._fw.converted(0 if value is None else value, self._dtype)

    def where(self, condition: Any, x: Any, y: Any) -> Any:
        x, y = (self._operand(branch) for branch in (x, y))
        if isinstance(condition, bool):
            return x if condition else y
        return self._fw.where(condition, x, y)

    def _operand(self, value: Any) -> Any:
        if isinstance(value, bool):
            return self._fw.converted(value, self._fw.BOOL)
        return self.number(value) if isinstance(value, self._fw.numbers) else value

    def mask_gradient(self, x: Any, condition: Any) -> Any:
        x = self._operand(x)
        return self.where(condition, x, self.detach(x))

    def logical_and(self, x: Any, y: Any) -> Any:
        return x & y

    def logical_or(self, x: Any, y: Any) -> Any:
        return x | y

    def logical_not(self, x: Any) -> Any:
        return x ^ True

    def per_slice(self, value: Any) -> Any:
        """Gives a value that lacks the reduced axes those axes back, with length 1."""
        if value is None or value.ndim in (0, len(self._shape)):
            return value
        return value.reshape([1 if k in self._axes else n for k, n in enumerate(self._shape)])

    def _spread(self, value: Any) -> Any:
        return self._fw.own.broadcast_to(self.number(value), self._shape)

    def sum(self, value: Any) -> Any:
        spread = self._spread(value)
        return spread.sum(self._axes, keepdims=True) if self._axes else spread

    def max(self, value: Any) -> Any:
        return self._extreme("max", value)

    def min(self, value: Any) -> Any:
        return self._extreme("min", value)

    def _extreme(self, name: str, value: Any) -> Any:
        if self.count == 0:
            return self.sum(value)
        # Not of a broadcast copy, which a compiler may compute again and round differently.
        value, rank = self.number(value), len(self._shape)
        axes = tuple(axis - rank for axis in self._axes if rank - axis <= value.ndim)
        return self.__getattr__(name)(value, axes, True) if axes else value

    def gradient(self, share: Any, shape: Any, dtype: DType) -> Any:
        """The gradient of a tensor, given its share at each element."""
        return self._fw.converted(sum_to_shape(self._spread(share), shape), dtype)

    def unroll(
        self, step: Callable[..., Any], values: Sequence[Any], states: int, reverse: bool
    ) -> Sequence[Any]:
        """Backward through time: each gradient's share at each element.

        `step` takes a domain, one step of each value, and the states' gradients. It returns the
        shares at that step, and then the states' gradients for the step before.
        """
        fw, (axis,) = self._fw, self._axes
        lanes = Domain(fw, self._dtype, self._shape[:axis] + self._shape[axis + 1 :], ())
        moving = [k for k, value in enumerate(values) if not isinstance(value, fw.numbers)]
        sequences = [
            fw.own.moveaxis(fw.own.broadcast_to(values[k], self._shape), (axis,), (0,))
            for k in moving
        ]

        def advance(carried: Any, items: Sequence[Any]) -> tuple[Any, Any]:
            now = dict(zip(moving, items, strict=True))
            given = [now.get(k, value) for k, value in enumerate(values)]
            results = [lanes._spread(result) for result in step(lanes, *given, *carried)]
            return results[-states:], results[:-states]

        shares = fw.scan(advance, [lanes._spread(0)] * states, sequences, reverse)
        return [fw.own.moveaxis(share, (0,), (axis,)) for share in shares]
