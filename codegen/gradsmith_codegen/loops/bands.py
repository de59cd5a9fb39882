"""The loop over bands: how large they are, and what each stage in it fills."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..formulas import ir
from ..formulas.ir import Expr, Index, Role
from ..indexed import bounds, terms
from ..indexed.bands import Bands
from ..indexed.linear import minus, plus, times
from ..indexed.model import READ, Array, Definition, counter
from ..indexed.ranges import Range
from ..indexed.solving import inequality
from ..indexed.storage import needed_where
from ..indexed.traits import arrays_in, traits
from ..naming import Namer
from .statements import Store, tile_length

# A band has about so many elements, and enough rows for a good matrix product. It has fewer rows
# only where it would outgrow both the largest tensor and the last of these.
_ELEMENTS, _ENOUGH_ROWS, _ALWAYS_AFFORDABLE = 1 << 18, 128, 1 << 22


class Share(NamedTuple):
    """What one stage writes for the present band."""

    stores: Sequence[Store]
    indices: Sequence[Index]
    row: Index | None = None  # it runs over only the band
    conditions: Sequence[Expr] = ()  # nothing reads an element at which one fails


class BandLoop:
    def __init__(self, bands: Bands, namer: Namer) -> None:
        self._bands, self._namer, program = bands, namer, bands.program
        held = [array for array in program.arrays if array in bands.held]
        width = _largest(
            [ir.ONE, *(bounds.product(_without(x.shape, bands.axes[x])) for x in held)]
        )
        affordable = _largest(
            [ir.integer(_ALWAYS_AFFORDABLE), *(bounds.product(x.shape) for x in program.inputs)]
        )
        least = bounds.minimum(ir.integer(_ENOUGH_ROWS), bounds.floor_divide(affordable, width))
        most = bounds.maximum(least, bounds.floor_divide(ir.integer(_ELEMENTS), width))
        self.height = tile_length(bands.rows, most)
        self.count = ir.call("maximum", bounds.ceil_divide(bands.rows, self.height), ir.ONE)
        self.number = counter("band", self.count)
        start = times(self.number, self.height)
        self.span = Range(start, ir.call("minimum", plus(start, self.height), bands.rows))
        self.labels = {self.height: "band_rows", start: "band_start", self.span.stop: "band_stop"}
        self._arrays = {x: self._one_band(x) for x in held} | self._totals_in_place()
        self.filled = {self._arrays.get(x, x) for x in (*bands.axes, *bands.totals)}

    def _one_band(self, array: Array) -> Array:
        axis = self._bands.axes[array]
        return replace(array, shape=(*array.shape[:axis], self.height, *array.shape[axis + 1 :]))

    def _totals_in_place(self) -> dict[Array, Array]:
        """A total is kept in the array that is computed from it, if that has its shape."""
        found: dict[Array, Array] = {}
        for x in self._bands.program.definitions:
            totals = [array for array in arrays_in([x.value]) if array in self._bands.totals]
            if totals and (totals[0].shape, totals[0].type) == (x.array.shape, x.array.type):
                found[totals[0]] = x.array
        return found

    def _moved(self, node: Expr) -> Expr:
        if node.op != READ or (array := node.value.array) not in self._arrays:
            return node
        at, fill = list(node.operands), node.value.fill
        if array in self._bands.held:
            fill = None if all(map(bounds.is_within, at, array.shape)) else fill
            at[self._bands.axes[array]] = minus(at[self._bands.axes[array]], self.span.start)
        return terms.read(self._arrays[array], at, fill)

    def _store(self, definition: Definition, value: Expr) -> Store:
        place = terms.read(definition.array, terms.variables(definition.indices))
        return Store(self._moved(place), terms.rewrite([value], self._moved)[value])

    def rows_of(self, group: Sequence[Definition]) -> Share:
        first = group[0]
        row = first.indices[self._bands.axes[first.array]]
        needed = [self._needed(x, row) for x in group]
        common = [x for x in needed[0] if all(x in others for others in needed)]
        return Share([self._store(x, x.value) for x in group], first.indices, row, common)

    def _needed(self, definition: Definition, row: Index) -> list[Expr]:
        """The bounds on the row and another index, such as `j <= i`, under which it is read."""
        if definition.array not in self._bands.held:
            return []
        found = []
        for node, conditions in needed_where(self._bands.program.values).items():
            if node.op == READ and node.value.array == definition.array:
                if len(node.indices) < len(node.operands) or any(
                    x.op != ir.VARIABLE for x in node.operands
                ):
                    return []
                indices = (x.value for x in node.operands)
                own = dict(zip(indices, terms.variables(definition.indices), strict=True))
                found.append(terms.substitute(conditions, own))
        return [
            x
            for x in found[0]
            if all(x in others for others in found) and x.indices > {row}
            if inequality(x) and not traits(x).reads_arrays
        ]

    def total_of(self, definition: Definition) -> Share:
        """Kahan's sum, so that the error does not grow with the number of bands."""
        row, at = self._bands.totals[definition.array], terms.variables(definition.indices)
        term, condition = definition.value.operands
        within = terms.all_of([condition, *terms.within(ir.variable(row), *self.span)])
        lost = replace(definition.array, name=self._namer.numbered("lost"), role=Role.STORED)
        before, carried = (
            terms.only_if([ir.call("less", ir.ZERO, self.number)], terms.read(array, at))
            for array in (definition.array, lost)
        )
        added = terms.rebuilt(definition.value, [term, within]) + carried
        total = before + added
        rest = terms.only_if([ir.call("abs", total) < math.inf], (before - total) + added)
        stores = [
            self._store(definition, total),
            self._store(replace(definition, array=lost), rest),
        ]
        return Share(stores, definition.indices)

    def afterwards(self, group: Sequence[Definition]) -> Share:
        stores = (self._store(x, x.value) for x in group)
        return Share([x for x in stores if x.value is not x.place], group[0].indices)


def _without(shape: Sequence[Expr], axis: int) -> list[Expr]:
    return [length for k, length in enumerate(shape) if k != axis]


def _largest(values: Sequence[Expr]) -> Expr:
    return functools.reduce(bounds.maximum, dict.fromkeys(values))
