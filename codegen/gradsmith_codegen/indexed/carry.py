"""What the keys `carry`, `extent` and `pad` say of the states of an indexed formula."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ..definitions.signature import whole_name
from ..definitions.source import Text
from ..definitions.spec import IndexedBody, python_name
from ..diagnostics import did_you_mean
from ..formulas import ir
from ..formulas.ir import Expr
from ..naming import Namer
from . import bounds
from .model import Array
from .names import Case, counted
from .reads import NAMED_NUMBERS, Pad, parse_pads
from .states import State
from .traits import is_static

if TYPE_CHECKING:
    from .expressions import IndexedConverter


@dataclass
class StateKeys:
    reader: IndexedConverter
    body: IndexedBody
    length: Callable[[Text], Expr]
    parse: Callable[[Text], list[ast.stmt]]
    namer: Namer

    def declare(
        self, cases: Sequence[tuple[str, Case]], outputs: Mapping[str, tuple[Expr, ...]]
    ) -> None:
        ranks = {name: len(case.places) for name, case in reversed(cases)}
        extents = {python_name(key.name): (key, texts) for key, texts in self.body.extents}
        for key, text in self.body.carry:
            name = python_name(whole_name(key))
            if name not in ranks:
                message = f"the formula never sets the state {key.name!r}"
                raise key.error(0, message, did_you_mean(name, ranks))
            rank = len(outputs[name]) if name in outputs else ranks[name]
            if not rank:
                hint = f"Write {name}[t] = ... {name}[t - 1] ..."
                raise key.error(0, "with a layout, a state has a subscript for its steps", hint)
            given = extents.pop(name, None)
            extent = self._extent(*given, rank) if given else outputs.get(name)
            start, array = self._start(text, name, rank), self.namer.claim(key.name)
            self.reader.states.declare(name, key, rank, start, extent, array)
        for key, _ in extents.values():
            hint = did_you_mean(key.name, self.reader.states.by_name)
            raise key.error(0, f"{key.name!r} is not a state under `carry`", hint)

    def _extent(self, key: Text, texts: Sequence[Text], rank: int) -> tuple[Expr, ...]:
        if len(texts) != rank:
            raise key.error(0, f"{key.name} has {counted(rank)}, but `extent` lists {len(texts)}")
        return tuple(bounds.maximum(self.length(text), ir.ZERO) for text in texts)

    def _start(self, text: Text, name: str, rank: int) -> Expr | Array:
        reader = self.reader
        if array := reader.arrays.get(python_name(text.name)):
            if len(array.shape) not in (0, rank - 1):
                axes = f"so it has {rank - 1} in the layout, not {len(array.shape)}"
                raise text.error(0, f"a start lacks the first axis of {name}, {axes}")
            return array
        if text.name.lower() in NAMED_NUMBERS:
            return ir.constant(NAMED_NUMBERS[text.name.lower()])
        match self.parse(text):
            case [ast.Expr(node)]:
                start = reader.number(node)
                reader.raise_errors()
                if is_static(start):
                    return start
        raise text.error(0, "a state starts at a number, an attribute or a tensor argument")


def state_pads(state: State, key: Text, given: Text | Sequence[Text]) -> tuple[Pad, ...]:
    """The first axis has the start instead. A list may leave it out, or have null for it."""
    array = replace(state.array, name=key.name, type=ir.REAL)
    if not isinstance(given, Text) and len(given) != len(array.shape) - 1:
        first, *pads = parse_pads(key, given, array)
        if first:
            raise given[0].error(0, "the first axis of a state has its start, and no pad")
    elif len(array.shape) == 1:
        raise key.error(0, f"{key.name} has only the axis of its steps, which has the start")
    else:
        pads = [*parse_pads(key, given, replace(array, shape=array.shape[1:]))]
    if not state.extent and {"wrap", "reflect"}.intersection(pads):
        message = f"to be padded in this way, {key.name} needs an `extent`"
        raise key.error(0, message, state.extent_hint)
    return None, *pads
