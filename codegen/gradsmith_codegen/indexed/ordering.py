"""Finds the loops that fill states in order, or the read that no order serves.

States that read each other share a loop over their first axis. A read of an earlier step is then
settled. Those that may be of the same step give the order within it, and where they still form a
circle, a loop over the next axis. This is the method of Allen and Kennedy.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..formulas import ir
from ..formulas.ir import Expr
from .linear import Linear, difference
from .model import Array, Definition, Scan
from .proofs import ONE, facts_of, follows
from .terms import TRUE
from .uses import uses_in


class UnorderedError(Exception):
    def __init__(self, reader: Array, read: Expr) -> None:
        self.reader, self.read = reader, read


class _Edge(NamedTuple):
    reader: Definition
    read: Expr
    facts: list[Linear]


def scans_of(definitions: Sequence[Definition]) -> list[Scan]:
    arrays = [definition.array for definition in definitions]
    edges = [
        _Edge(x, use.read, facts_of(use.conditions))
        for x in definitions
        for use in uses_in(x.value, x.indices, TRUE, arrays)
    ]
    scans = []
    for group, circle in _components(arrays, edges):
        if circle:
            try:
                scans.append(_scan(group, circle, 0, is_reversed=False))
            except UnorderedError as forward:
                try:
                    scans.append(_scan(group, circle, 0, is_reversed=True))
                except UnorderedError:
                    raise forward from None
    return scans


def _scan(arrays: Sequence[Array], edges: Sequence[_Edge], axis: int, is_reversed: bool) -> Scan:
    for edge in edges:
        if axis >= min(len(edge.reader.indices), len(edge.read.operands)):
            raise UnorderedError(edge.reader.array, edge.read)
    is_own = all(x.read.operands[axis] is ir.variable(x.reader.indices[axis]) for x in edges)
    if is_own and len({array.shape[axis] for array in arrays}) == 1:
        return _scan(arrays, edges, axis + 1, is_reversed)
    unsettled = []
    for edge in edges:
        lag = difference(ir.variable(edge.reader.indices[axis]), edge.read.operands[axis])
        lag *= -1 if is_reversed else 1
        if not follows(lag, edge.facts):
            raise UnorderedError(edge.reader.array, edge.read)
        if not follows(lag - ONE, edge.facts):
            unsettled.append(edge._replace(facts=[*edge.facts, lag, lag * -1]))
    step = (
        _scan(group, circle, axis + 1, is_reversed) if circle else group[0]
        for group, circle in _components(arrays, unsettled)
    )
    return Scan(axis, is_reversed, tuple(step))


def _components(
    arrays: Sequence[Array], edges: Sequence[_Edge]
) -> list[tuple[list[Array], list[_Edge]]]:
    """The arrays that read each other, with those reads. Each group follows those that it reads."""
    reads = {array: {array} for array in arrays}
    for edge in edges:
        reads[edge.reader.array].add(edge.read.value.array)
    for middle in arrays:
        for found in reads.values():
            found |= reads[middle] if middle in found else set()
    groups: dict[frozenset[Array], list[Array]] = {}
    for array in sorted(arrays, key=lambda array: len(reads[array])):
        groups.setdefault(frozenset(reads[array]), []).append(array)
    return [
        (group, [x for x in edges if x.reader.array in group and x.read.value.array in group])
        for group in groups.values()
    ]
