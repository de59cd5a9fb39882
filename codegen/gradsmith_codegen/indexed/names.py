"""The names that a formula defines. Each is written out where it is read, or stored."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ..definitions.syntax import Program
from ..diagnostics import DefinitionError
from ..formulas import ir
from ..formulas.ir import Expr, Index, Role
from ..naming import Namer
from . import bounds, terms
from .faults import Fault, Found
from .linear import plus
from .model import Array, Definition
from .reads import out_of_range
from .sizes import Sizes, stored
from .solving import scatter_keys
from .terms import TRUE, all_of, choose
from .traits import is_static, traits

if TYPE_CHECKING:
    from .expressions import IndexedConverter


@dataclass(frozen=True, eq=False)
class Case:
    """`name[places] = value`. A place is an index, or a whole number."""

    places: tuple[str | int, ...]
    value: ast.expr
    program: Program
    target: ast.expr

    def error(self, message: str, suggestion: str = "") -> DefinitionError:
        return self.program.error(self.target, message, suggestion)

    def overlaps(self, other: Case) -> bool:
        pairs = zip(self.places, other.places, strict=True)
        return all(a == b or isinstance(a, str) or isinstance(b, str) for a, b in pairs)

    def applies_to(self, subscripts: Sequence[Expr]) -> Expr:
        pairs = zip(subscripts, self.places, strict=True)
        return all_of(terms.compare("equal", x, ir.integer(n)) for x, n in pairs if type(n) is int)


@dataclass(eq=False)
class Name:
    text: str
    cases: list[Case] = field(default_factory=list)
    shape: tuple[Expr, ...] | None = None  # of an output
    # The places that take the terms of a scatter.
    scattered: set[int] = field(default_factory=set)

    @property
    def rank(self) -> int:
        return len(self.cases[0].places)

    def label(self, place: int) -> str:
        return next((x for case in self.cases if isinstance(x := case.places[place], str)), "case")


class Names:
    def __init__(self, reader: IndexedConverter, sizes: Sizes, namer: Namer) -> None:
        self._reader, self.sizes, self._namer = reader, sizes, namer
        self.defined: dict[str, Name] = {}
        self.definitions: list[Definition] = []  # of what is stored
        self.labels: dict[Expr, str] = {}
        self._known: dict[tuple[Case, tuple[Expr, ...], bool], tuple[Expr, Found]] = {}
        self._arrays: dict[tuple[tuple[Index, ...], Expr], Array] = {}

    def define(self, text: str, case: Case, shape: tuple[Expr, ...] | None) -> None:
        """Reads the case once with indices that have no bounds, which finds its errors."""
        name = self.defined.get(text, Name(text, shape=shape))
        rank = name.rank if name.cases else len(case.places if shape is None else shape)
        if len(case.places) != rank:
            source = "above" if shape is None else "in the layout"
            hint = f"Write {text}[{', '.join('ijklmnpq'[:rank])}] = ..." if rank else ""
            raise case.error(f"{text} has {counted(rank)} {source}, not {len(case.places)}", hint)
        for other in name.cases:
            if case.overlaps(other):
                line = other.program.text.place_of(other.program.offset(other.target)).line
                message = f"this overlaps the definition of {text} on line {line}"
                raise case.error(message, "A name has one value at each place.")
        places = [
            ir.integer(place) if isinstance(place, int) else ir.variable(Index(place))
            for place in case.places
        ]
        states = self._reader.states
        states.is_surveying = True
        value, _ = self._evaluated(case, tuple(places))
        states.is_surveying = False
        if states.by_name:  # so that each read of a state is seen again, with bounds
            self._known.clear()
        targets = {target for node in ir.walk([value]) for target in scatter_keys(node)}
        name.scattered |= {k for k, place in enumerate(places) if place.value in targets}
        name.cases.append(case)
        self.defined[text] = name

    def _evaluated(self, case: Case, subscripts: tuple[Expr, ...]) -> tuple[Expr, Found]:
        reader, pairs = self._reader, zip(case.places, subscripts, strict=True)
        indices = {place: value for place, value in pairs if isinstance(place, str)}
        key = case, tuple(indices.values()), reader.states.is_stepping
        if key not in self._known:
            outer = reader.indices, reader.program
            reader.indices, reader.program = indices, case.program
            try:
                with reader.faults.apart() as found:
                    self._known[key] = reader.convert(case.value), found
            finally:
                reader.indices, reader.program = outer
        return self._known[key]

    def read(self, name: Name, subscripts: tuple[Expr, ...], node: ast.expr) -> Expr:
        faults = self._reader.faults
        for axis, length in enumerate(name.shape or ()):
            faults.add_subscript(out_of_range(name.text, axis, name.rank), subscripts[axis], length)
        if gap := self.gap(name, subscripts):
            message = f"no case defines {name.text}[{', '.join(gap)}], which this reads"
            raise self._reader.program.error(node, message)
        value = self.inlined(name, subscripts)
        return self._stored(name, subscripts, value) or value

    def inlined(self, name: Name, subscripts: tuple[Expr, ...]) -> Expr:
        faults, value = self._reader.faults, None
        for case in reversed(name.cases):
            if (applies := case.applies_to(subscripts)) is not terms.FALSE:
                result, found = self._evaluated(case, subscripts)
                with faults.under(applies):
                    faults.add(found)
                value = choose(applies, result, value or result)
        if self.gap(name, subscripts) is None:
            self.require_case(name, subscripts)
        if value and value.operands:
            self.labels.setdefault(value, name.text)
        return value or ir.ZERO

    def require_case(self, name: Name, subscripts: Sequence[Expr]) -> None:
        is_covered = terms.any_of(case.applies_to(subscripts) for case in name.cases)
        pairs = zip(subscripts, name.cases[0].places, strict=True)
        shown = next((x for x, place in pairs if isinstance(place, int)), None)
        if shown and self.gap(name, subscripts) != []:
            message = f"no case of {name.text} has the subscript {{}}"
            fault = Fault(message, shown, ir.ZERO, terms.negated(is_covered))
            self._reader.faults.add({fault: TRUE})

    def gap(self, name: Name, subscripts: Sequence[Expr]) -> list[str] | None:
        """A place that is read and has no case; [] if there is none; None if only a call tells."""

        def search(cases: list[Case], axis: int) -> list[str] | None:
            if not cases or axis == name.rank:
                return [] if cases else ["..."]
            numbers = {n for case in cases if isinstance(n := case.places[axis], int)}
            general = [case for case in cases if isinstance(case.places[axis], str)]
            if not numbers:
                return (rest := search(cases, axis + 1)) and [name.label(axis), *rest]
            low, high = bounds.hull(subscripts[axis])
            is_known = low and high and low.op == high.op == ir.CONSTANT
            if not (low and high and is_known):
                return [] if search(general, axis + 1) == [] else None
            # Of the values that no case names, one stands for all.
            for value in range(low.value, min(high.value, low.value + len(numbers)) + 1):
                fitting = [case for case in cases if case.places[axis] == value] + general
                if (rest := search(fitting, axis + 1)) != []:
                    is_sure = subscripts[axis].op in (ir.CONSTANT, ir.VARIABLE)
                    return [str(value), *rest] if rest and is_sure else None
            return []

        return (found := search(name.cases, 0)) and [*found[:-1], *["..."] * name.rank][: name.rank]

    def _stored(self, name: Name, subscripts: tuple[Expr, ...], inlined: Expr) -> Expr | None:
        """A read of an array, where writing the name out would multiply the work.

        That is so for a reduction under a stencil, and for a scatter at any place but an index.
        """
        moved = [k for k, x in enumerate(subscripts) if x.op != ir.VARIABLE and not is_static(x)]
        is_scatter = not name.scattered.isdisjoint(moved)
        is_stencil = any(len(subscripts[k].indices) > 1 for k in moved) and not any(
            traits(subscript).reads_arrays for subscript in subscripts
        )
        if not (is_scatter or (is_stencil and traits(inlined).has_reduction)):
            return None
        if self._reader.states.is_read_by(inlined):
            return None
        axes: dict[int, Index] = {}
        is_inside = []
        for k, subscript in enumerate(subscripts):
            if is_static(subscript):
                continue
            low, high = bounds.hull(subscript)
            stop = high and plus(high, 1)
            if not (low and stop):
                if k not in name.scattered:
                    return None
                # Keys usually count from 0, and stay below some length. Others take the slow way.
                low, stop = ir.ZERO, self.sizes.longest()
                is_inside += terms.within(subscript, low, stop)
            index = Index(name.label(k), start=low, stop=stop)
            axes[k] = terms.fresh(index, frozenset(axes.values()))
        if not is_scatter and self.sizes.storable(axes.values()) is None:
            return None
        places = tuple(ir.variable(axes[k]) if k in axes else x for k, x in enumerate(subscripts))
        with self._reader.faults.apart():
            value = self.inlined(name, places)
        definition, own = stored(name.text, Role.STORED, list(axes.values()), value)
        at = terms.substitute(own, {index: subscripts[k] for k, index in axes.items()})
        return choose(all_of(is_inside), terms.read(self.store(definition), at), inlined)

    def store(self, definition: Definition) -> Array:
        key = definition.indices, definition.value
        if key not in self._arrays:
            array = replace(definition.array, name=self._namer.claim(definition.array.name))
            self._arrays[key] = array
            self.definitions.append(replace(definition, array=array))
        return self._arrays[key]


def counted(subscripts: int) -> str:
    return {0: "no subscripts", 1: "1 subscript"}.get(subscripts, f"{subscripts} subscripts")
