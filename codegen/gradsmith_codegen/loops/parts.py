"""Finds the parts of a value that are computed a tile at a time, and how large the tiles may be.

Those are the matrix products, the costly values that a reduction would compute again for each value
of an index that they lack, and the reductions around either.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..formulas import ir
from ..formulas.ir import Expr, Index, Indices
from ..formulas.target import Target
from ..indexed.contractions import Side, contraction
from ..indexed.model import REDUCE
from ..indexed.ranges import narrowed
from ..indexed.solving import ragged_indices
from ..indexed.storage import is_costly
from ..indexed.terms import conjuncts, is_integer_test
from ..indexed.traits import BINDERS, Where, traits

Limit = tuple[Indices, int]  # how many elements a tile may span along some indices


class TileSizes(NamedTuple):
    """The most elements along each side of a matrix product, and in any tile."""

    rows: int
    columns: int
    # A side that is costly to compute meets more of the other side at once.
    costly: int
    beside_costly: int
    depth: int
    costly_depth: int
    size: int


class Parts:
    def __init__(self, target: Target, sizes: TileSizes) -> None:
        self._target, self._sizes = target, sizes
        self._tiled: dict[tuple[Expr, tuple[Index, ...]], bool] = {}

    def of(
        self, roots: Sequence[Expr], order: Sequence[Index], inside: Expr | None = None
    ) -> list[Expr]:
        """The outermost ones. `inside` is the reduction whose operands the roots are, if any."""

        def is_part(node: Expr) -> bool:
            return self.is_tiled(node, order) or bool(inside and self._is_repeated(node, inside))

        nodes = ir.walk(roots, stop_at=Where(lambda node: node.op in BINDERS or is_part(node)))
        return list(filter(is_part, nodes))

    def _is_repeated(self, node: Expr, inside: Expr) -> bool:
        is_inner = not node.indices <= inside.indices and not node.indices >= inside.indices
        return is_inner and node.type.kind == "real" and is_costly(node, self._target)

    def is_tiled(self, node: Expr, order: Sequence[Index]) -> bool:
        if node.op != REDUCE:
            return False
        key = node, tuple(index for index in order if index in node.indices)
        if key not in self._tiled:
            inner = [*key[1], *node.value.loops]
            self._tiled[key] = _may_be_tiled(node) and bool(
                contraction(node, key[1]) or self.of(node.operands, inner, node)
            )
        return self._tiled[key]

    def limits(self, parts: Sequence[Expr], order: Sequence[Index]) -> Iterator[Limit]:
        sizes = self._sizes
        for part in parts:
            if not self.is_tiled(part, order):
                yield part.indices, sizes.size
                yield from self.limits(self.of([part], order), order)
                continue
            inner = [*order, *part.value.loops]
            if not (found := contraction(part, order)):
                yield part.indices, sizes.size
                yield from self.limits(self.of(part.operands, inner, part), inner)
                continue
            left, right = (_is_computed(side) for side in found[:2])
            sides = (sizes.costly, sizes.beside_costly)[:: 1 if left else -1]
            rows, columns = sides if left != right else (sizes.rows, sizes.columns)
            yield frozenset(found.left.own), rows
            yield frozenset(found.right.own), columns
            yield frozenset(part.value.loops), sizes.costly_depth if left or right else sizes.depth
            yield part.indices, rows * columns if left != right else sizes.size
            operands = [x for side in found[:2] for x in (side.value, *side.conditions)]
            yield from self.limits(self.of(operands, inner), inner)


def _is_computed(side: Side) -> bool:
    return traits(side.value).has_reduction


def _may_be_tiled(node: Expr) -> bool:
    """Not where few of a tile's terms would count."""
    loops, conditions = node.value.loops, conjuncts(node.operands[1])
    if node.value.is_ordered or node.is_condition or node.operands[0].type.kind != "real":
        return False
    for condition in conditions:
        is_ragged = not set(loops).isdisjoint(ragged_indices(condition))
        if len(condition.indices) > 1 and (is_ragged or is_integer_test(condition, "equal")):
            return False
    plain = [condition for condition in conditions if not traits(condition).has_reduction]
    return all(narrowed(index, plain, frozenset(), {})[0] for index in loops)
