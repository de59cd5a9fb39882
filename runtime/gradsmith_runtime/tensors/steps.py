"""The step axis of one call of a recurrence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..launch.native import Array
from .domain import Domain
from .standard import ops
from .tensor import Tensor, adopt

_Start = TypeVar("_Start", bound=Tensor | None)


class Steps:
    __slots__ = ("_count", "_ndim", "_op", "_shapes", "axis", "reverse")

    def __init__(self, op: str, axis: int, reverse: bool, *tensors: Tensor | None) -> None:
        """`tensors` are those that have the step axis, or broadcast along it."""
        shapes = [tensor._data.shape for tensor in tensors if tensor is not None]
        self._op, self._ndim, self.reverse = op, max(map(len, shapes)), reverse
        self._shapes = shapes
        self.axis = normalize_axis_index(axis, self._ndim, op)
        from_end = self._ndim - self.axis
        lengths = {shape[-from_end] for shape in shapes if len(shape) >= from_end} - {1}
        # If they disagree, the kernel says so, with the names of the operands.
        self._count = min(lengths, default=1)

    def with_step_axis(self, name: str, start: _Start) -> _Start:
        """A start, which lacks the step axis, as a view that broadcasts along it."""
        if start is None:
            return start
        missing = self._ndim - 1 - start.ndim
        if missing < 0:
            raise ValueError(
                f"{self._op}: {name} is a start, which lacks the step axis, so it can have at most "
                f"{self._ndim - 1} axes; its shape is {start.shape}"
            )
        shape = (1,) * missing + start.shape
        shape = (*shape[: self.axis], 1, *shape[self.axis :])
        for other in self._shapes:
            pairs = zip(reversed(shape), reversed(other), strict=False)
            if any(ours != theirs and 1 not in (ours, theirs) for ours, theirs in pairs):
                raise ValueError(
                    f"{self._op}: {name} of shape {start.shape} does not broadcast "
                    f"against an argument of shape {other} without its step axis, "
                    f"{self.axis - self._ndim}"
                )
        return cast(_Start, ops.reshape(start, shape))

    def is_first(self) -> Array:
        flags = np.zeros(self._count, np.bool_)
        flags[slice(-1, None) if self.reverse else slice(1)] = True
        return flags.reshape((self._count,) + (1,) * (self._ndim - 1 - self.axis))

    def unroll_backward(
        self,
        domain: Domain,
        step: Callable[..., Sequence[Any]],
        sequences: Sequence[Tensor | Array | None],
        gradient_count: int,
        state_count: int,
    ) -> list[Any]:
        """Backward through time in recorded ops: each gradient's share at each element.

        `step` takes one step of each sequence and then the states' gradients. It returns the
        shares at that step, and then the states' gradients for the step before.
        """
        if not self._count:
            return [0] * gradient_count
        lanes = Domain(domain.dtype, (domain.shape[: self.axis] + domain.shape[self.axis + 1 :],))
        columns = [self._apart(domain, sequence) for sequence in sequences]
        carried: Sequence[Any] = [0] * state_count
        rows: list[Any] = [None] * self._count
        for index in range(self._count) if self.reverse else reversed(range(self._count)):
            results = step(*(column[index] for column in columns), *map(lanes.number, carried))
            rows[index] = [lanes.spread(lanes.number(share)) for share in results[:gradient_count]]
            carried = results[gradient_count:]
        return [ops.stack(shares, self.axis) for shares in zip(*rows, strict=True)]

    def _apart(self, domain: Domain, sequence: Tensor | Array | None) -> Any:
        if sequence is None:
            return [domain.number(0)] * self._count
        tensor = sequence if isinstance(sequence, Tensor) else adopt(sequence)
        return ops.unstack(domain.spread(domain.number(tensor)), self.axis)
