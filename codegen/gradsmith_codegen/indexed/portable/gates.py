"""Keeps what is left out of a value out of all its derivatives, as formulas/gates.py does.

Besides the branches there, a term is dead where its reduction does not take it, and an element of
a table where no live lookup reads it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...formulas import ir
from ...formulas.gates import Conjunctions, Region, is_piecewise_linear, union
from ...formulas.ir import Expr, Index, Indices
from ...formulas.overflow import finite_branches
from ...formulas.primitives import primitive_of
from .. import terms
from ..linear import plus
from .nodes import FOLD, LOOKUP, TABLE, Terms, fold, moved, terms_of
from .scans import RESULT, SCAN


def gated(root: Expr) -> dict[Expr, Expr]:
    """Maps each node through which the root has derivatives to the same value with gates."""
    return _Gates(root).insert()


def _varying(node: Expr) -> Iterator[tuple[int, Expr]]:
    """The operands that get a gradient."""
    rules = primitive_of(node).rules if node.operands and node.type.kind == "real" else ()
    for position, (rule, operand) in enumerate(zip(rules, node.operands, strict=False)):
        if rule and operand.reads_tensors and operand.type.kind == "real":
            yield position, operand


def _kind(node: Expr) -> str:
    return node.value.kind if node.op == FOLD else ""


def _is_linear(node: Expr) -> bool:
    is_copy = node.op in (TABLE, LOOKUP) or _kind(node) in ("sum", "max", "min")
    # The slope of `abs` is NaN at NaN.
    return is_copy or (is_piecewise_linear(node) and node.op != "abs")


class _Gates:
    def __init__(self, root: Expr) -> None:
        self._root, self._order, self._all_of = root, ir.walk([root]), Conjunctions()
        self._finite = finite_branches(self._order)
        # Values that may turn a zero adjoint into NaN. All others count as live everywhere.
        self._curved: set[Expr] = set()
        for node in self._order:
            operands = [operand for _, operand in _varying(node)]
            is_flat = not operands or (_is_linear(node) and self._curved.isdisjoint(operands))
            # A step has its own gates, so a scan is like an input.
            if not is_flat and node.op not in (SCAN, RESULT):
                self._curved.add(node)
        # That a range is not empty. It needs no mask: a reduction over nothing is a constant.
        self._assumed: set[Expr] = set()

    def insert(self) -> dict[Expr, Expr]:
        live = self._live_regions()
        masks: dict[tuple[Expr, int], list[Expr]] = {}
        spoiled: set[Expr] = set()  # where these are dead, their adjoints may be NaN
        for node in (x for x in reversed(self._order) if x in live and x in self._curved):
            region = self._at_operands(node, self._masks(live[node]))
            if (
                _kind(node) == "dot"
                or node.op == LOOKUP
                or (_is_linear(node) and node not in spoiled)
            ):
                continue
            for position, operand in _varying(node):
                if set(region) <= set(live[operand]):
                    spoiled.add(operand)
                else:
                    masks[node, position] = region
        new: dict[Expr, Expr] = {}
        for node in (x for x in self._order if x in live):
            operands = list(node.operands)
            varying = dict(_varying(node))
            for position, operand in enumerate(operands):
                if position in varying:
                    # Forward mode needs a mask where an overflowed branch ends, too.
                    finite = [x] if (x := self._finite.get((node, position))) else []
                    mask = [*masks.get((node, position), ()), *finite]
                    operands[position] = self._masked(new[operand], mask)
                elif operand.type.kind == "real" and node.op != "detach":
                    operands[position] = ir.call("detach", operand)
            new[node] = self._rebuilt(node, operands, self._masks(live[node]), node in spoiled)
        return new

    def _rebuilt(self, node: Expr, operands: list[Expr], region: list[Expr], spoiled: bool) -> Expr:
        if _kind(node) == "dot":
            operands[2:2] = self._at_operands(node, region)
        elif chosen := self._chosen(node):
            # The gates' copy of the terms may round otherwise, and must not choose another.
            taken = terms_of(node)
            operands[-1] = taken._replace(conditions=[*taken.conditions, chosen]).node
        rebuilt = ir.with_operands(node, operands) if operands else node
        return self._masked(rebuilt, region) if node.op == LOOKUP and spoiled else rebuilt

    def _masked(self, value: Expr, region: Sequence[Expr]) -> Expr:
        return ir.call("mask_gradient", value, self._all_of(tuple(region))) if region else value

    def _masks(self, region: Region) -> list[Expr]:
        return [condition for condition in region if not self._is_assumed(condition)]

    def _is_assumed(self, condition: Expr) -> bool:
        is_joined = condition.op in ("logical_and", "logical_or")
        return (
            all(map(self._is_assumed, condition.operands))
            if is_joined
            else condition in self._assumed
        )

    def _live_regions(self) -> dict[Expr, Region]:
        needs: defaultdict[Expr, list[Region]] = defaultdict(list, {self._root: [()]})
        live = {}
        for node in (x for x in reversed(self._order) if x in needs):
            indices = frozenset(node.value.binds) if node.op == TABLE else node.indices
            region = live[node] = union([_projected(x, indices) for x in needs[node]], self._all_of)
            for position, operand in _varying(node):
                is_needed = operand in self._curved
                needs[operand].append(self._needed(node, position, region) if is_needed else ())
        return live

    def _needed(self, node: Expr, position: int, region: Region) -> Region:
        """Where a node that is live in the region needs an operand."""
        if node.op == LOOKUP:
            masks = self._masks(region)
            return (*(x for x in region if x not in masks), *_reached(node, masks))
        taken = [self._finite.get((node, position)), self._chosen(node)]
        if node.op == FOLD:
            taken += self._taken(terms_of(node))
        elif node.op == "where":
            taken.append(node.operands[0] if position == 1 else ~node.operands[0])
        elif beyond := primitive_of(node).beyond:
            taken.append(~beyond(node, *node.operands)[position])
        return tuple(dict.fromkeys([*self._at_operands(node, region), *filter(None, taken)]))

    def _taken(self, taken: Terms) -> list[Expr]:
        ranges = [(i.start, i.stop) for i in (*taken.loops, *taken.places) if i.start and i.stop]
        filled = [x for pair in ranges if (x := terms.compare("less", *pair)) is not terms.TRUE]
        self._assumed.update(x for x in filled if x not in taken.conditions)
        inside = [x for n, at in taken.places.items() for x in terms.within(at, n.start, n.stop)]
        return [*filled, *taken.conditions, *inside]

    def _at_operands(self, node: Expr, region: Sequence[Expr]) -> list[Expr]:
        """A region of a scatter's results, as one of its terms."""
        return [moved(x, terms_of(node).places) for x in region] if node.op == FOLD else [*region]

    def _chosen(self, node: Expr) -> Expr | None:
        """Where a term is not beyond the extreme."""
        if _kind(node) not in ("max", "min") or node not in self._curved:
            return None
        term, top = node.operands[0], moved(node, terms_of(node).places)
        return ~(term < top if _kind(node) == "max" else top < term)


def _projected(region: Region, indices: Indices) -> Region:
    """A value is live if it is needed at any value of the indices that it lacks."""
    outside = [condition for condition in region if not condition.indices <= indices]
    if not outside:
        return region
    loops = terms.in_order(frozenset[Index]().union(*(x.indices for x in outside)) - indices)
    inside = [condition for condition in region if condition not in outside]
    return (*inside, fold("any", ir.CONDITION, [], Terms(loops, outside)))


def _reached(read: Expr, conditions: Sequence[Expr]) -> Region:
    """The elements of a table that a lookup reads where the conditions hold."""
    indices, subscripts = read.operands[0].value.binds, read.operands[1:]
    taken = read.indices | set(indices)  # the lookup may have an index of the table's, too
    renamed: dict[Index, Expr] = {}
    places: dict[Index, Expr] = {}
    for index, subscript in zip(indices, subscripts, strict=True):
        place = plus(subscript, index.start or 0)
        target = place.value if place.op == ir.VARIABLE else None
        if (
            not target
            or target in renamed
            or (target.start, target.stop) != (index.start, index.stop)
        ):
            target = terms.fresh(index, taken | set(places))
            places[target] = place
        renamed[target] = ir.variable(index)
    if not conditions and not places:
        return ()
    loops = terms.in_order(read.indices - set(renamed))
    reached = terms.all_of(conditions)
    if loops or places:
        reached = fold("any", ir.CONDITION, [], Terms(loops, conditions, places))
    return (moved(reached, {old: new for old, new in renamed.items() if new.value != old}),)
