"""Keeps the branch that `where` does not take out of every derivative.

Masking the gradient that enters a branch is not enough: zero times the branch's NaN slope is NaN.
So each value that a branch reads passes through `mask_gradient`, which drops what comes back
wherever the branch was not taken. A value is live where some reader needs it; a gate goes
wherever a value is live in more places than its reader is.
"""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from . import ir
from .ir import Expr, Level
from .primitives import PRIMITIVES

# Conditions that all hold. Empty means everywhere.
Region = tuple[Expr, ...]


class _Conjunctions:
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
    rules = PRIMITIVES[node.op].rules if node.operands else ()
    for position, (rule, operand) in enumerate(zip(rules, node.operands, strict=True)):
        if rule is not None and operand.level is not Level.UNIFORM:
            yield position, operand


def insert_gates(roots: Sequence[Expr]) -> dict[Expr, Expr]:
    """Maps each node to the same value with gates in place."""
    order = ir.walk(roots)
    all_of = _Conjunctions()
    live = _live_regions(roots, order, all_of)
    gated: dict[Expr, Expr] = {}
    for node in order:
        operands = [gated[operand] for operand in node.operands]
        if region := live.get(node):
            for position, operand in differentiable_operands(node):
                if region is not live[operand] and not set(region) <= set(live[operand]):
                    mask = all_of(region)
                    operands[position] = ir.call("mask_gradient", operands[position], mask)
        gated[node] = ir.call(node.op, *operands) if operands else node
    return gated


def _live_regions(
    roots: Sequence[Expr], order: Sequence[Expr], all_of: _Conjunctions
) -> dict[Expr, Region]:
    needs: defaultdict[Expr, list[Region]] = defaultdict(list, {root: [()] for root in roots})
    live = {}
    for node in reversed(order):
        if node not in needs:
            continue
        region = _union(needs[node], all_of) if node.operands else ()
        region = live[node] = _at_level(region, node.level, all_of)
        for position, operand in differentiable_operands(node):
            if node.op == "where":
                taken = node.operands[0] if position == 1 else ~node.operands[0]
                needs[operand].append(region if taken in region else (*region, taken))
            else:
                needs[operand].append(region)
    return live


def _union(regions: Sequence[Region], all_of: _Conjunctions) -> Region:
    distinct = list(dict.fromkeys(regions))
    if len(distinct) == 1:
        return distinct[0]
    shared = set(distinct[0]).intersection(*distinct[1:])
    common = tuple(filter(shared.__contains__, distinct[0]))
    rests = dict.fromkeys(tuple(itertools.filterfalse(shared.__contains__, r)) for r in distinct)
    if () in rests or any(len(rest) == 1 and (~rest[0],) in rests for rest in rests):
        return common
    return (*common, functools.reduce(Expr.__or__, map(all_of, rests)))


def _at_level(region: Region, level: Level, all_of: _Conjunctions) -> Region:
    """A slice's value is live if any element of the slice needs it."""
    if level is Level.ELEMENT:
        return region
    finer = tuple(condition for condition in region if condition.level > level)
    if not finer:
        return region
    coarse = tuple(condition for condition in region if condition.level <= level)
    return (*coarse, ir.call("sum", ir.as_number(all_of(finer))) > 0)


def remove_gates(node: Expr) -> Expr:
    return node.operands[0] if node.op == "mask_gradient" else node
