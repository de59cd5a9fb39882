"""The steps of a scan as nests of loops: which nests can be one, and where threads can cut them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..formulas import ir
from ..formulas.ir import Expr, Index
from ..indexed import terms
from ..indexed.linear import difference
from ..indexed.model import READ, SORT, Array, Definition
from ..indexed.ranges import Range
from ..indexed.solving import scatter_keys
from ..indexed.terms import TRUE
from ..indexed.traits import BINDERS, is_static
from .statements import Store


@dataclass
class Fill:
    """One nest of loops within a step."""

    stores: list[Store]
    box: dict[Index, Range]
    condition: Expr
    sources: Sequence[Definition] = ()  # what it computes, over all steps

    @property
    def arrays(self) -> list[Array]:
        return [store.place.value.array for store in self.stores]

    @property
    def reads(self) -> list[Expr]:
        """With the places that it writes."""
        return [x for x in ir.walk(x for store in self.stores for x in store[:2]) if x.op == READ]


@dataclass
class Repeat:
    counter: Expr
    span: Range
    is_reversed: bool
    body: list[Fill | Repeat]
    condition: Expr = TRUE
    windows: frozenset[Array] = frozenset()  # what it writes that nothing outside it reads

    @property
    def fills(self) -> list[Fill]:
        return [
            x for item in self.body for x in (item.fills if isinstance(item, Repeat) else [item])
        ]


def fused(body: Sequence[Fill | Repeat]) -> list[Fill | Repeat]:
    """Neighbours over the same elements share a nest, and so what they both compute."""
    items: list[Fill | Repeat] = []
    for item in body:
        last = items[-1] if items else None
        if isinstance(item, Fill) and isinstance(last, Fill) and (store := _joining(last, item)):
            sources = [*last.sources, *item.sources]
            items[-1] = Fill([*last.stores, store], last.box, last.condition, sources)
        else:
            items.append(item)
    return items


def _joining(first: Fill, second: Fill) -> Store | None:
    """The store of the second within the nest of the first, if it can go there."""
    is_alike = [*first.box.values()] == [*second.box.values()]
    nodes = ir.walk(store.value for store in (*first.stores, *second.stores))
    if not is_alike or first.condition is not second.condition:
        return None
    if any(scatter_keys(node) or node.op == SORT for node in nodes):
        return None
    moved = dict(zip(second.box, terms.variables(first.box), strict=True))
    place, value = terms.substitute(second.stores[0][:2], moved)
    written, known = dict(zip(first.arrays, first.stores, strict=True)), {}
    for read in ir.walk([value]):
        if read.op != READ or not (store := written.get(read.value.array)):
            continue
        pairs = list(zip(read.operands, store.place.operands, strict=True))
        gaps = [difference(a, b) for a, b in pairs if is_static(a) and is_static(b)]
        if any(gap.constant and not gap.terms for gap in gaps):
            continue  # it is of another step
        is_bound = any(read in ir.walk(x.operands) for x in ir.walk([value]) if x.op in BINDERS)
        if read.operands != store.place.operands or is_bound:
            return None
        known[read] = store.value
    return Store(place, terms.rewrite([value], replacing=known)[value])


def independent_indices(loop: Repeat) -> list[Index] | None:
    """An index of each fill, along which the loop can be cut since nothing is read across it."""
    fills = loop.fills
    written = {array for fill in fills for array in fill.arrays}
    reads = [[x for x in fill.reads if x.value.array in written] for fill in fills]

    def following(first: Index, span: Range) -> list[Index] | None:
        chosen, axes = {0: ir.variable(first)}, dict[Array, int]()
        for _ in fills:
            for k, own in enumerate(reads):
                known = [x.operands[axes[x.value.array]] for x in own if x.value.array in axes]
                if k not in chosen and not known:
                    continue
                subscript = chosen[k] if k in chosen else chosen.setdefault(k, known[0])
                if subscript.op != ir.VARIABLE or fills[k].box.get(subscript.value) != span:
                    return None
                if any(x.op in BINDERS and subscript.value in terms.loops_of(x) for x in nodes[k]):
                    return None
                for read in own:
                    found = [j for j, x in enumerate(read.operands) if x is subscript]
                    if not found or axes.setdefault(read.value.array, found[0]) not in found:
                        return None
        return [chosen[k].value for k in range(len(fills))] if len(chosen) == len(fills) else None

    nodes = [ir.walk(store.value for store in fill.stores) for fill in fills]
    for index, span in fills[0].box.items():
        if span.stop.op != ir.CONSTANT and (found := following(index, span)):
            return found
    return None
