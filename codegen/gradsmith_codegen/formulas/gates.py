"""Keeps a branch that is not taken out of every derivative.

Masking the gradient that enters a branch is not enough: zero times the branch's NaN slope is NaN.
So each value that a branch reads passes through `mask_gradient`, which drops what comes back
wherever the branch was not taken. A value is live where some reader needs it; a gate goes
wherever a value is live in more places than its reader is.

The operands of `where` are branches. So is an operand of a clamp, which is not taken where it is
strictly beyond the bound, and that of a flat function such as `floor`, which is never taken. The
operand of a reduction is not taken where the range is empty.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from . import ir
from .ir import Expr, Indices
from .primitives import primitive_of

# Conditions that all hold. Empty means everywhere.
Region = tuple[Expr, ...]
# For a node and the position of an operand, where that operand is taken.
Branches = Mapping[tuple[Expr, int], Expr]

_NEVER = ir.constant(False)
_NOWHERE: Region = (_NEVER,)


class Conjunctions:
    """The condition of each region. A nested branch extends that of the branch around it."""

    def __init__(self) -> None:
        self._known: dict[Region, Expr] = {}

    def __call__(self, region: Region) -> Expr:
        length = len(region)
        while length > 1 and region[:length] not in self._known:
            length -= 1
        result = self._known.get(region[:length], region[0])
        for end in range(length, len(region)):
            result = self._known[region[: end + 1]] = result & region[end]
        return result


def differentiable_operands(node: Expr) -> Iterator[tuple[int, Expr]]:
    rules = primitive_of(node).rules if node.operands else ()
    for position, (rule, operand) in enumerate(zip(rules, node.operands, strict=True)):
        if rule is not None and operand.reads_tensors:
            yield position, operand


def insert_gates(roots: Sequence[Expr], more: Branches | None = None) -> dict[Expr, Expr]:
    """Maps each node to the same value with gates in place.

    `more` are branches of functions that do not choose by themselves.
    """
    order, more = ir.walk(roots), more or {}
    all_of = Conjunctions()
    live = _live_regions(roots, order, {**_branches(order), **more}, all_of)
    gated: dict[Expr, Expr] = {}
    for node in order:
        operands = [gated[operand] for operand in node.operands]
        if region := live.get(node):
            for position, operand in differentiable_operands(node):
                if region is not live[operand] and not set(region) <= set(live[operand]):
                    mask = all_of(region)
                    operands[position] = ir.call("mask_gradient", operands[position], mask)
        for position, operand in enumerate(operands):
            if taken := more.get((node, position)):
                # Forward mode needs a mask where the branch ends, too.
                operands[position] = ir.call("mask_gradient", operand, taken)
        # A choice and its masks share one condition, so they cannot round differently.
        is_same = node.is_condition or tuple(operands) == node.operands
        gated[node] = node if is_same else ir.with_operands(node, operands)
    return gated


def _branches(order: Sequence[Expr]) -> Branches:
    branches = {}
    # Values that may turn a zero adjoint into NaN. No other needs a mask behind a clamp.
    curved: set[Expr] = set()
    for node in order:
        if not node.operands or node.is_condition or node.op == "detach" or not node.reads_tensors:
            continue
        if not is_piecewise_linear(node) or not curved.isdisjoint(node.operands):
            curved.add(node)
        row = primitive_of(node)
        for position, operand in enumerate(node.operands):
            if node.op == "where" and position:
                branches[node, position] = node.operands[0] if position == 1 else ~node.operands[0]
            elif operand in curved and row.beyond:
                branches[node, position] = ~row.beyond(node, *node.operands)[position]
            elif operand in curved and row.rules[position] is None:
                branches[node, position] = _NEVER
        if node.op in ir.REDUCTIONS and not node.value.is_dense:
            has_terms = ir.reduce("sum", ir.ONE, node.value) > 0
            chosen = branches.get((node, 0))
            branches[node, 0] = has_terms & chosen if chosen else has_terms
    return branches


def is_piecewise_linear(node: Expr) -> bool:
    if node.op in ("multiply", "divide"):
        factors = node.operands if node.op == "multiply" else node.operands[1:]
        return any(factor.op in (ir.CONSTANT, ir.COUNT) for factor in factors)
    return primitive_of(node).is_piecewise_linear


def _live_regions(
    roots: Sequence[Expr], order: Sequence[Expr], branches: Branches, all_of: Conjunctions
) -> dict[Expr, Region]:
    needs: defaultdict[Expr, list[Region]] = defaultdict(list, {root: [()] for root in roots})
    live = {}
    for node in reversed(order):
        if node not in needs:
            continue
        region = union(needs[node], all_of) if node.operands else ()
        region = live[node] = _projected(region, node.indices, all_of)
        for position, operand in enumerate(node.operands):
            if branches.get((node, position)) is _NEVER:
                needs[operand].append(_NOWHERE)
        for position, operand in differentiable_operands(node):
            taken = branches.get((node, position))
            if taken is None or taken in region or region == _NOWHERE:
                needs[operand].append(region)
            else:
                needs[operand].append((*region, taken))
    return live


def union(regions: Sequence[Region], all_of: Conjunctions) -> Region:
    distinct = [region for region in dict.fromkeys(regions) if region != _NOWHERE] or [_NOWHERE]
    if len(distinct) == 1:
        return distinct[0]
    in_all = set(distinct[0]).intersection(*distinct[1:])
    common = tuple(filter(in_all.__contains__, distinct[0]))
    rests = dict.fromkeys(tuple(itertools.filterfalse(in_all.__contains__, r)) for r in distinct)
    if () in rests or any(len(rest) == 1 and (~rest[0],) in rests for rest in rests):
        return common
    return (*common, functools.reduce(Expr.__or__, map(all_of, rests)))


def _projected(region: Region, indices: Indices, all_of: Conjunctions) -> Region:
    """A value is live if it is needed at any value of the indices that it lacks."""
    outside = tuple(condition for condition in region if not condition.indices <= indices)
    if not outside:
        return region
    inside = tuple(condition for condition in region if condition.indices <= indices)
    needed = all_of(outside)
    return (*inside, ir.anywhere(needed, needed.indices - indices))


def remove_gates(node: Expr) -> Expr:
    return node.operands[0] if node.op == "mask_gradient" else node
