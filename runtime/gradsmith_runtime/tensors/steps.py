"""The axis of the time steps in one call of a recurrence."""

from __future__ import annotations

from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from ..launch.shapes import broadcast_shapes, with_rank


class Steps:
    __slots__ = ("_op", "_rank", "_shapes", "axis", "count")

    def __init__(self, op: str, axis: int, *tensors: Any) -> None:
        """`tensors` are those that have the step axis, or broadcast along it."""
        self._shapes = [tensor.shape for tensor in tensors if tensor is not None]
        self._op, self._rank = op, max(map(len, self._shapes))
        # From the end, so that it stays the same under `vmap`.
        self.axis = normalize_axis_index(axis, self._rank, op) - self._rank
        # If the shapes disagree, the kernel says so, with the names of the operands.
        self.count = full[self.axis] if (full := broadcast_shapes(self._shapes)) else 0

    def with_step_axis(self, name: str, start: Any) -> Any:
        """A start, which lacks the step axis, as a view that broadcasts along it."""
        if start is None:
            return None
        if start.ndim >= self._rank:
            raise ValueError(
                f"{self._op}: {name} is a start, which lacks the step axis, so it can have at most "
                f"{self._rank - 1} axes; its shape is {tuple(start.shape)}"
            )
        shape, place = with_rank(start.shape, self._rank - 1), self._rank + self.axis
        shape = (*shape[:place], 1, *shape[place:])
        for other in self._shapes:
            if broadcast_shapes((shape, other)) is None:
                raise ValueError(
                    f"{self._op}: {name} of shape {tuple(start.shape)} does not broadcast "
                    f"against an argument of shape {tuple(other)} without its step axis, "
                    f"{self.axis}"
                )
        return start.reshape(shape)
