"""The names under `carry`. Each is an array, which a scan fills.

A state is read before its line, when its extent, its type and its direction are not known. So the
formula is read in rounds, each of which assumes what the one before found.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ..definitions.source import Text
from ..definitions.spec import python_name
from ..diagnostics import DefinitionError
from ..formulas import ir
from ..formulas.ir import Expr, Index, Role, Type
from . import bounds, terms
from .faults import Found
from .linear import linear, plus
from .model import NAN, Array, Definition, Scan
from .ordering import UnorderedError, scans_of
from .reads import Pad, add_faults, folded, has_nan, read_tensor
from .terms import all_of, any_of, choose, compare, negated
from .traits import arrays_in, is_integer

if TYPE_CHECKING:
    from .expressions import IndexedConverter

_Blame = Callable[[str, str], DefinitionError]  # from a message and a hint


class Assumed(NamedTuple):
    shape: tuple[Expr, ...] | None = None  # None until something reads it
    is_real: bool = False
    is_reversed: bool = False


@dataclass
class State:
    key: Text  # under `carry`
    start: Expr | Array
    extent: tuple[Expr, ...] | None
    assumed: Assumed
    array: Array
    pads: tuple[Pad, ...]
    reach: list[tuple[Expr, ...]] = field(default_factory=list)  # the end of each read

    @property
    def extent_hint(self) -> str:
        lengths = ", ".join("..." for _ in self.array.shape)
        return f"Give the length of each axis: `extent: {{{self.key.name}: [{lengths}]}}`."


class States:
    def __init__(self, reader: IndexedConverter, assumed: Mapping[str, Assumed]) -> None:
        self._reader, self._assumed = reader, assumed
        self.by_name: dict[str, State] = {}
        self.definitions: list[Definition] = []
        self.scans: list[Scan] = []
        self.faults: dict[Array, Found] = {}
        self.is_surveying = False  # while indices have no bounds, a read says nothing of its reach
        self.is_stepping = False  # while a state's own line is read
        self._errors: dict[Expr, DefinitionError] = {}

    def declare(
        self,
        name: str,
        key: Text,
        rank: int,
        start: Expr | Array,
        extent: tuple[Expr, ...] | None,
        array_name: str,
    ) -> None:
        assumed = self._assumed.get(name, Assumed(extent, start.type.kind == "real"))
        unknown = tuple(ir.attribute(f"{name}@{k}", ir.INTEGER) for k in range(rank))
        type = ir.REAL if assumed.is_real else Type.of("int64")
        array = Array(array_name, Role.STORED, type, assumed.shape or unknown)
        self.by_name[name] = State(key, start, extent, assumed, array, (None,) * rank)

    def read(self, state: State, given: Sequence[Expr], blame: _Blame) -> Expr:
        self._note_reach(state, given, blame)
        array, start, axes = state.array, state.start, range(len(given))
        subscripts = folded(given, array.shape, state.pads)
        sides = [
            (compare("less", x, ir.ZERO), compare("less_equal", length, x))
            for x, length in zip(subscripts, array.shape, strict=True)
        ]
        walls = [(any_of(sides[k]), pad) for k in axes if isinstance(pad := state.pads[k], Expr)]
        starts = [
            sides[k][state.assumed.is_reversed]
            for k in axes
            if not state.pads[k] and (k == 0 or isinstance(start, Expr))
        ]
        is_start, is_wall = any_of(starts), any_of(test for test, _ in walls)
        outside = [x for k in axes if not state.pads[k] for x in sides[k] if x not in starts]
        with self._reader.faults.under(negated(is_start)):
            add_faults(state.key.name, given, array.shape, state.pads, self._reader.faults)
            with self._reader.faults.under(negated(is_wall)):
                self._require_case(state, subscripts)
        if isinstance(start, Array):
            own = subscripts[1:] if start.shape else []
            pads = self._reader.pads.get(start, (None,) * len(own))
            with self._reader.faults.under(is_start, negated(is_wall)):
                start = read_tensor(start, own, pads, self._reader.faults)
        # A constant costs least as the fill of the read itself.
        number = start.operands[0] if start.op == "real" else start
        is_fill = number.op == ir.CONSTANT and number is not NAN
        read = terms.read(array, subscripts, number if is_fill else ir.ZERO)
        value = read if is_fill else choose(is_start, start, read)
        for test, pad in walls:
            value = value if is_fill and pad is number else choose(test, pad, value)
        if self.is_stepping and read not in self._errors:
            message = f"this read of {state.key.name} cannot be shown to be of an earlier place"
            hint = "Earlier is the order of the subscripts: h[t - 1, j], or h[t, j - 1]."
            self._errors[read] = blame(message, hint)
        spoilt = any_of([all_of([any_of(outside), negated(is_start)]), *map(has_nan, given)])
        return choose(spoilt, NAN, value) if state.assumed.is_real else value

    def _require_case(self, state: State, subscripts: Sequence[Expr]) -> None:
        name = self._reader.names.defined.get(python_name(state.key.name))
        if name and not self.is_surveying:
            self._reader.names.require_case(name, subscripts)

    def _note_reach(self, state: State, subscripts: Sequence[Expr], blame: _Blame) -> None:
        if state.extent or self.is_surveying:
            return
        ends = [bounds.hull(subscript).high for subscript in subscripts]
        if None in ends:
            message = f"a subscript of {state.key.name} comes from data, so it needs an `extent`"
            raise blame(message, state.extent_hint)
        state.reach.append(tuple(plus(end, 1) for end in ends if end))

    def settle(self) -> dict[str, Assumed]:
        """Reads the line of each state, once all else is read. Gives what to assume next."""
        reader, found = self._reader, {}
        self.is_stepping = True
        for text, state in self.by_name.items():
            found[text] = state.assumed
            if state.assumed.shape is None:
                continue
            name, indices = reader.names.defined[text], list[Index]()
            for axis, length in enumerate(state.assumed.shape):
                index = Index(name.label(axis), start=ir.ZERO, stop=length)
                indices.append(terms.fresh(index, frozenset(indices)))
            with reader.faults.apart() as faults, reader.faults.under(loops=indices):
                value = ir.as_number(reader.names.inlined(name, terms.variables(indices)))
            self.faults[state.array] = faults
            value = terms.as_real(value) if state.assumed.is_real else value
            found[text] = state.assumed._replace(is_real=not is_integer(value))
            self.definitions.append(Definition(state.array, tuple(indices), value))
        self.is_stepping = False
        try:
            self.scans = scans_of(self.definitions)
        except UnorderedError as error:
            raise self._unordered(error) from None
        backward = {array for scan in self.scans if scan.is_reversed for array in scan.arrays}
        for text, state in self.by_name.items():
            if state.array in backward and not state.extent:
                message = f"{text} reads only later places, so it needs an `extent`"
                raise state.key.error(0, message, state.extent_hint)
            is_reversed = state.assumed.is_reversed or state.array in backward
            found[text] = found[text]._replace(shape=_reach(state), is_reversed=is_reversed)
        return found

    def _unordered(self, error: UnorderedError) -> DefinitionError:
        if error.read in self._errors:
            return self._errors[error.read]
        array = error.read.value.array
        return next(x for read, x in self._errors.items() if read.value.array == array)

    def is_read_by(self, value: Expr) -> bool:
        """Whether the value is part of a step, and so cannot be stored before the scan."""
        arrays = {state.array for state in self.by_name.values()} if self.is_stepping else set()
        return bool(arrays) and not arrays.isdisjoint(arrays_in([value]))


def _reach(state: State) -> tuple[Expr, ...] | None:
    shape = state.assumed.shape
    for ends in state.reach:
        shape = tuple(map(_longer, shape or [ir.ZERO] * len(ends), ends))
    return shape


def _longer(old: Expr, new: Expr) -> Expr:
    for end in _alternatives(new):
        if not any(bounds.is_at_most(end, known) for known in (old, *_alternatives(old))):
            old = bounds.maximum(old, end)
    return old


def _alternatives(length: Expr) -> list[Expr]:
    """Those of which it is the largest. Taken apart, they let the rounds come to an end."""
    form = linear(length)
    for term, coefficient in form.terms.items():
        if term.op == "maximum" and coefficient == 1:
            sums = ((form.without(term) + linear(x)).expression() for x in term.operands)
            return [found for x in sums for found in _alternatives(x)]
    return [length]
