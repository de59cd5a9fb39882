"""Shares a matrix product that is too large to store, by storing one band of its rows at a time.

Attention's gradients all read the scores. Without bands each of them computes its own. With them,
whatever reads the scores runs once for each band: a result with a row for each query fills the
band's rows, and a sum over the queries keeps a running total.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..formulas import ir
from ..formulas.ir import Expr, Index, Role
from ..naming import Namer
from . import bounds, terms
from .contractions import is_matrix_product
from .model import READ, REDUCE, SORT, Array, Definition, Program
from .sizes import Sizes, is_bounded, stored
from .solving import scatter_keys
from .traits import BINDERS, arrays_in, outside_binders

_MOST_TRIES = 64


@dataclass(frozen=True)
class Bands:
    """A program whose definitions run before, within or after a loop over bands of rows."""

    program: Program
    rows: Expr  # how many in all
    axes: Mapping[Array, int]  # of each array that is filled band by band
    held: Collection[Array]  # those of them that exist only for the present band
    totals: Mapping[Array, Index]  # each is one sum, of which this loop runs over the rows
    later: Collection[Array]  # what needs all bands

    @property
    def earlier(self) -> list[Definition]:
        others = {*self.axes, *self.totals, *self.later}
        return [x for x in self.program.definitions if x.array not in others]


def large_products(program: Program, sizes: Sizes) -> list[tuple[Expr, ...]]:
    """The shapes of the matrix products that may not be stored."""
    shapes = (
        tuple(index.stop or ir.ZERO for index in terms.in_order(node.indices))
        for node in ir.walk(program.values)
        if is_matrix_product(node) and sizes.storable(node.indices) is None
        if is_bounded(node.indices)
    )
    return list(dict.fromkeys(shapes))


def in_bands(program: Program, sizes: Sizes, kept: Collection[Expr]) -> Bands | None:
    """None unless bands can hold the arrays that `sizes` does not allow, and share one of them.

    Where there is a choice, the rows do not have one of the `kept` lengths.
    """
    large = {x.array: x for x in program.definitions if sizes.storable(x.indices) is None}
    readers = [x for x in program.definitions for array in _reads(x) if array in large]
    if len(readers) <= len(large) or any(array.role is not Role.STORED for array in large):
        return None
    touching = {*large, *(x.array for x in readers)}
    affected = _with_readers(program, touching)
    if any(array in affected for check in program.checks for array in arrays_in(check.values)):
        return None
    needed = _with_sources(program, touching)
    inside = [x for x in program.definitions if x.array in affected & needed]
    sources = [x.array for x in inside if affected.isdisjoint(_reads(x))]
    choices = (sorted(range(len(x.shape)), key=lambda k: x.shape[k] in kept) for x in sources)
    for axes in itertools.islice(itertools.product(*choices), _MOST_TRIES):
        chosen = dict(zip(sources, axes, strict=True))
        if found := _Attempt(program, large, chosen).run(inside, affected):
            return found
    return None


def _reads(definition: Definition) -> list[Array]:
    return arrays_in([definition.value])


def _with_readers(program: Program, arrays: Collection[Array]) -> set[Array]:
    found = set(arrays)
    for definition in program.definitions:
        if not found.isdisjoint(_reads(definition)):
            found.add(definition.array)
    return found


def _with_sources(program: Program, arrays: Collection[Array]) -> set[Array]:
    found = set(arrays)
    for definition in reversed(program.definitions):
        found.update(_reads(definition) if definition.array in found else ())
    return found


class _Attempt:
    """From an axis for each array that starts the loop, finds that of the others."""

    def __init__(self, program: Program, held: Collection[Array], axes: dict[Array, int]) -> None:
        self._program, self._held, self._axes = program, held, axes
        array, axis = next(iter(axes.items()))
        self._rows, self._width = array.shape[axis], set(array.shape)
        self._totals: dict[Array, Index] = {}
        self._namer = Namer(x.name for x in program.arrays)

    def run(self, inside: Sequence[Definition], affected: set[Array]) -> Bands | None:
        if any(array.shape[axis] is not self._rows for array, axis in self._axes.items()):
            return None
        definitions, unfinished = list[Definition](), set[Array]()
        for definition in self._program.definitions:
            if definition in inside:
                if not unfinished.isdisjoint(_reads(definition)):
                    return None
                if not self._fills_rows(definition):
                    if definition.array in self._held or not (parts := self._split(definition)):
                        return None
                    *others, definition = parts
                    definitions += others
                    unfinished.add(definition.array)
            definitions.append(definition)
        program = replace(self._program, definitions=tuple(definitions))
        later = affected.difference(self._axes, self._totals)
        return Bands(program, self._rows, self._axes, set(self._held), self._totals, later)

    def _row_indices(self, roots: Sequence[Expr]) -> Iterator[Index | None]:
        """For each read of what the loop fills, its row; None if that may lie in another band."""
        for node in ir.walk(roots):
            if node.op == READ and node.value.array in self._axes:
                row = node.operands[self._axes[node.value.array]]
                is_plain = row.op == ir.VARIABLE and row.value.start is ir.ZERO
                yield row.value if is_plain and row.value.stop is self._rows else None

    def _one_row(self, roots: Sequence[Expr]) -> Index | None:
        """The index that is free in the roots, and gives the row of all those reads."""
        rows = set(self._row_indices(roots))
        row = rows.pop() if len(rows) == 1 else None
        for node in ir.walk(roots):
            is_hiding = node.op in BINDERS and row in terms.loops_of(node)
            if is_hiding and any(self._row_indices([node])):
                return None
        return row

    def _is_costly_to_repeat(self, node: Expr) -> bool:
        """Each band would look at every term of a scatter or a sort."""
        if not scatter_keys(node):
            return node.op == SORT
        lengths = [bounds.extent(index) for index in node.value.loops]
        return len(lengths) > 1 or lengths[0] not in self._width

    def _fills_rows(self, definition: Definition) -> bool:
        if any(map(self._is_costly_to_repeat, outside_binders([definition.value]))):
            return False
        if definition.array in self._axes:
            return True
        if (row := self._one_row([definition.value])) not in definition.indices:
            return False
        self._axes[definition.array] = definition.indices.index(row)
        return True

    def _split(self, definition: Definition) -> list[Definition]:
        """An array for each part that reads a band, and last itself. Empty if impossible."""
        parts, reads = [], {}
        for node in outside_binders([definition.value]):
            if node.op not in (READ, *BINDERS) or not any(
                x in self._held for x in arrays_in([node])
            ):
                continue
            indices = [index for index in definition.indices if index in node.indices]
            name = self._namer.claim(f"{definition.array.name}_part")
            part, subscripts = stored(name, Role.STORED, indices, node)
            if not (self._fills_rows(part) or self._keeps_total(part)):
                return []
            parts.append(part)
            reads[node] = terms.read(part.array, subscripts)
        value = terms.rewrite([definition.value], replacing=reads)[definition.value]
        return [*parts, replace(definition, value=value)]

    def _keeps_total(self, part: Definition) -> bool:
        node = part.value
        if node.op != REDUCE or node.value.kind != "sum" or node.type != ir.REAL:
            return False
        row = self._one_row(node.operands)
        if node.value.is_ordered or scatter_keys(node) or not row or row not in node.value.loops:
            return False
        self._totals[part.array] = row
        return True
