"""The slots of a TensorArray, as an immutable tree.

A write copies one path, so the states that a checkpointed loop keeps share all the other slots.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gradsmith_runtime.launch.native import next_order
from gradsmith_runtime.tensors.tensor import Tensor

_BITS = 5
_MASK = (1 << _BITS) - 1

# The order at which it was last written, and its branches, or at the bottom its tensors.
_Branch = tuple[int, tuple[Any, ...]]
_EMPTY: _Branch = (0, ())


class Slots(NamedTuple):
    length: int = 0
    shift: int = 0  # how many low bits of a position the root leaves to its branches
    root: _Branch = _EMPTY

    def get(self, position: int) -> Tensor:
        item: Any = self.root
        for shift in range(self.shift, -1, -_BITS):
            item = item[1][position >> shift & _MASK]
        tensor: Tensor = item
        return tensor

    def put(self, position: int, tensor: Tensor) -> Slots:
        """With `tensor` in that slot, which may be the one after the last."""
        length, shift, root = self
        if position >> shift > _MASK:
            shift, root = shift + _BITS, (0, (root,))
        return Slots(
            max(length, position + 1), shift, _put(root, shift, position, tensor, next_order())
        )

    def tensors(self, since: int = 0) -> Iterator[Tensor]:
        """In order. It may skip those that were written before the order `since`."""
        return _tensors(self.root, self.shift, since)

    def mapped(self, change: Callable[[Tensor], Tensor], since: int = 0) -> Slots:
        """With `change` applied to `tensors(since)`."""
        return self._replace(root=_mapped(self.root, self.shift, change, since))


def _put(branch: _Branch, shift: int, position: int, item: Any, order: int) -> _Branch:
    items, place = branch[1], position >> shift & _MASK
    if shift:
        below = items[place] if place < len(items) else _EMPTY
        item = _put(below, shift - _BITS, position, item, order)
    return order, (*items[:place], item, *items[place + 1 :])


def _tensors(branch: _Branch, shift: int, since: int) -> Iterator[Tensor]:
    order, items = branch
    if since and order > since:
        return
    if not shift:
        yield from items
        return
    for below in items:
        yield from _tensors(below, shift - _BITS, since)


def _mapped(branch: _Branch, shift: int, change: Callable[[Tensor], Tensor], since: int) -> _Branch:
    order, items = branch
    if since and order > since:
        return branch
    if shift:
        items = tuple([_mapped(below, shift - _BITS, change, since) for below in items])
    else:
        items = tuple(map(change, items))
    return next_order(), items
