"""Which values are small enough to store. The op's own tensors are the measure."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from ..formulas import ir
from ..formulas.ir import Expr, Index, Role
from . import bounds, terms
from .linear import minus, plus
from .model import Array, Definition
from .traits import is_integer

_MOST_FREE = 16  # short axes of a fixed length may multiply the size by this


def lengths_in(node: Expr) -> set[Expr]:
    return {leaf for leaf in ir.walk([node]) if leaf.op == ir.ATTRIBUTE and is_integer(leaf)}


def is_bounded(indices: Iterable[Index]) -> bool:
    return all(index.start and index.stop for index in indices)


def long_indices(indices: Iterable[Index]) -> list[Index]:
    """Bounded indices, without those of a small fixed length."""
    sizes = {index: bounds.extent(index) for index in terms.in_order(indices)}
    fixed = {i: n.value for i, n in sizes.items() if n and n.op == ir.CONSTANT}
    return [i for i in sizes if i not in fixed or math.prod(fixed.values()) > _MOST_FREE]


class Sizes:
    def __init__(self, tensors: Iterable[Array], more: Iterable[tuple[Expr, ...]] = ()) -> None:
        self._shapes = list(dict.fromkeys([*(tensor.shape for tensor in tensors), *more]))
        self.highest_rank = max(map(len, self._shapes), default=0)

    def allowing(self, shapes: Iterable[tuple[Expr, ...]]) -> Sizes:
        return Sizes((), [*self._shapes, *shapes])

    def storable(self, indices: Iterable[Index]) -> list[Index] | None:
        """The indices as axes, if they span no more than some tensor does, and in its order."""
        indices = terms.in_order(indices)
        if not is_bounded(indices):
            return None
        long = long_indices(indices)
        for shape in self._shapes if long else [()]:
            if (places := _matched(long, dict(enumerate(shape)))) is not None:
                return sorted(indices, key=lambda index: places.get(index, -1))
        return None

    def longest(self) -> Expr:
        named = [axis for shape in self._shapes for axis in shape]
        longest = ir.ZERO
        for length in dict.fromkeys(named):
            longest = bounds.maximum(longest, length)
        return longest


def _matched(indices: Sequence[Index], axes: dict[int, Expr]) -> dict[Index, int] | None:
    """An axis for each index that is about as long."""
    if not indices:
        return {}
    if len(indices) > len(axes):
        return None
    index, size = indices[0], bounds.extent(indices[0])
    assert size
    for axis in sorted(axes, key=lambda axis: axes[axis] is not size):
        if _is_about(size, axes[axis]):
            others = {k: length for k, length in axes.items() if k != axis}
            if (rest := _matched(indices[1:], others)) is not None:
                return {index: axis, **rest}
    return None


def _is_about(size: Expr, length: Expr) -> bool:
    if bounds.is_at_most(size, length):
        return True
    is_product = any(
        node.op == "multiply" and all(map(lengths_in, node.operands)) for node in ir.walk([size])
    )
    shared = lengths_in(size) & lengths_in(length)
    return not is_product and any(leaf.role is Role.LENGTH for leaf in shared)


def stored(
    name: str, role: Role, indices: Sequence[Index], value: Expr
) -> tuple[Definition, tuple[Expr, ...]]:
    """An array that holds a value of bounded indices, and the subscripts at which to read it."""
    own: list[Index] = []
    subscripts, moved = [], {}
    for index in indices:
        size = bounds.extent(index)
        assert index.start and size
        size = bounds.maximum(size, ir.ZERO)
        new = index
        if index.start is not ir.ZERO or index.stop is not size:
            new = Index(index.name, start=ir.ZERO, stop=size)
            new = terms.fresh(new, frozenset((*indices, *own)))
            moved[index] = plus(ir.variable(new), index.start)
        own.append(new)
        subscripts.append(minus(ir.variable(index), index.start))
    dtype = {"integer": "int64", "condition": "bool"}.get(value.type.kind)
    array = Array(name, role, ir.Type.of(dtype), tuple(i.stop for i in own if i.stop))
    return Definition(array, tuple(own), *terms.substitute([value], moved)), tuple(subscripts)
