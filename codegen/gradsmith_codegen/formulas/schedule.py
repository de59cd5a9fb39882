"""Orders a kernel's work into passes over the elements and, between them, passes over the slices.

Every pass is elementwise. A reduction is a write that many elements make to one place.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ..naming import Namer
from . import ir
from .draws import HIGH_WORD, LOW_WORD, in_words
from .ir import PER_ELEMENT, PER_SLICE, Expr, Indices
from .primitives import noun_for
from .target import Target

# Storing a value and loading it again costs about this many cycles.
_WORTH_KEEPING = 8


class SlotRole(enum.Enum):
    INPUT = "input"
    OUTPUT = "output"
    STATISTIC = "statistic"
    GRADIENT = "gradient"
    LOCAL = "local"
    LOW_WORD = LOW_WORD
    HIGH_WORD = HIGH_WORD


@dataclass(frozen=True)
class Slot:
    """An array that a kernel reads or writes."""

    name: str
    role: SlotRole
    indices: Indices
    dtype: str | None = None  # None for T
    combine: str = "store"  # or the reduction that merges what lands on one element
    # For a gradient, the position of its tensor among the op's tensors. For a word, the slot of its
    # input, or -1 for the position.
    argument: int = 0

    @property
    def may_be_skipped(self) -> bool:
        """A gradient that nobody wants."""
        return self.role is SlotRole.GRADIENT and self.indices == PER_ELEMENT


@dataclass(frozen=True)
class Pass:
    indices: Indices
    reads: Mapping[Expr, int]  # values that are at hand, with their slots
    writes: Mapping[int, Expr]
    cost: int
    serves: frozenset[int]  # the arguments whose gradients need this pass


@dataclass(frozen=True)
class KernelPlan:
    slots: tuple[Slot, ...]
    passes: tuple[Pass, ...]
    inputs: tuple[Expr, ...]
    attributes: tuple[Expr, ...]
    names: Mapping[Expr, str]

    @property
    def draws(self) -> bool:
        """If so, one more attribute says how many last axes a position counts, or -1 for all."""
        return any(slot.role is SlotRole.LOW_WORD for slot in self.slots)


def schedule(
    inputs: Mapping[Expr, Slot],
    results: Sequence[tuple[Slot, Expr]],
    names: Mapping[Expr, str],
    target: Target,
    may_reread_outputs: bool,
) -> KernelPlan:
    return _Scheduler(inputs, results, names, target).run(may_reread_outputs)


class _Scheduler:
    def __init__(
        self,
        inputs: Mapping[Expr, Slot],
        results: Sequence[tuple[Slot, Expr]],
        names: Mapping[Expr, str],
        target: Target,
    ) -> None:
        lowered = ir.rewrite((x for _, x in results), lambda node: in_words(target.lower(node)))
        self._names = ir.moved(names, lowered)
        self._inputs, self._cost_of = tuple(inputs), target.cost_of
        self._order = ir.walk(lowered[expression] for _, expression in results)
        self._homes = {leaf: number for number, leaf in enumerate(inputs)}
        self._slots = list(inputs.values())
        self._results: dict[int, Expr] = {}
        self._namer = Namer(slot.name for slot in (*self._slots, *(slot for slot, _ in results)))
        self._add_results((s, lowered[x]) for s, x in results)
        self._add_words()
        # How many passes over the elements must be over before a value is known.
        self._depth: dict[Expr, int] = {}
        for node in self._order:
            deepest = max((self._depth[operand] for operand in node.operands), default=0)
            self._depth[node] = deepest + (node.op in ir.REDUCTIONS)
        # What each phase writes. Even phases run over the slices and odd ones over the elements, so
        # a value of depth d can be computed in phase 2d or 2d + 1.
        self._writes: list[dict[int, Expr]] = [{} for _ in range(2 * max(self._depth.values()) + 2)]
        self._ready = dict.fromkeys(self._homes, -1)

    def run(self, may_reread_outputs: bool) -> KernelPlan:
        self._place_reductions(may_reread_outputs)
        for number, expression in self._results.items():
            if self._homes.get(expression) != number:
                is_element = self._slots[number].indices == PER_ELEMENT
                self._writes[2 * self._depth[expression] + is_element][number] = expression
        self._place_slice_values()
        if may_reread_outputs:
            self._keep_costly_value()
        passes = [self._pass(phase) for phase, writes in enumerate(self._writes) if writes]
        attributes = tuple(node for node in self._order if node.op in (ir.ATTRIBUTE, ir.GIVEN))
        return KernelPlan(
            tuple(self._slots), self._with_serves(passes), self._inputs, attributes, self._names
        )

    def _add_results(self, results: Iterable[tuple[Slot, Expr]]) -> None:
        for slot, expression in results:
            self._results[len(self._slots)] = expression
            self._slots.append(slot)

    def _add_words(self) -> None:
        for node in self._order:
            if node.op in (LOW_WORD, HIGH_WORD):
                (whole,), self._homes[node] = node.operands, len(self._slots)
                name = self._namer.claim(f"{whole.value or whole.op}_{node.op}")
                source = self._homes.get(whole, -1)
                self._slots.append(Slot(name, SlotRole(node.op), PER_ELEMENT, argument=source))

    def _add_local(self, node: Expr) -> int:
        named = self._names.get(node)
        name = self._namer.claim(named) if named else self._namer.numbered(noun_for(node))
        self._slots.append(Slot(name, SlotRole.LOCAL, PER_SLICE))
        return len(self._slots) - 1

    def _store(self, node: Expr, number: int, phase: int, written: Expr) -> None:
        self._homes[node], self._ready[node] = number, phase
        self._writes[phase][number] = written

    def _place_reductions(self, may_reread_outputs: bool) -> None:
        read = {operand for node in self._order for operand in node.operands}
        returned = {
            expression: number
            for number, expression in self._results.items()
            if self._slots[number].indices == PER_SLICE
            and self._slots[number].dtype is None
            and (
                may_reread_outputs
                or self._slots[number].role is SlotRole.STATISTIC
                or expression not in read
            )
        }
        for node in self._order:
            if node.op in ir.REDUCTIONS:
                number = returned[node] if node in returned else self._add_local(node)
                self._slots[number] = replace(self._slots[number], combine=node.op)
                self._store(node, number, 2 * self._depth[node] - 1, node.operands[0])

    def _place_slice_values(self) -> None:
        """What the elements need of their slice is worked out once, in the pass before."""
        per_slice = {node for node in self._order if node.indices == PER_SLICE}
        for writes in self._writes[1::2]:
            for node in ir.walk(writes.values(), stop_at=per_slice):
                if node in per_slice and node not in self._homes:
                    phase = 2 * self._depth[node]
                    self._store(node, self._add_local(node), phase, ir.as_number(node))

    def _keep_costly_value(self) -> None:
        """An output that is not yet written can carry one value from an earlier pass."""
        last = max(phase for phase, writes in enumerate(self._writes) if writes)
        spare = [
            number
            for number in self._writes[last]
            if self._slots[number] == Slot(self._slots[number].name, SlotRole.OUTPUT, PER_ELEMENT)
        ]
        if not spare or last == 1:
            return
        needed_last = set(self._computed(last))
        for phase in range(1, last, 2):
            computed = self._computed(phase)
            repeated = {n for n in computed if n in needed_last and n.indices == PER_ELEMENT}
            stops, at_hand = repeated | self._at_hand(last), self._at_hand(phase)
            costs = {
                node: self._cost_of(repeated.intersection(ir.walk([node], at_hand)))
                for node in ir.walk(self._writes[last].values(), stops)
                if node in repeated and not node.is_condition
            }
            if costs and max(costs.values()) >= _WORTH_KEEPING:
                node = max(costs, key=costs.__getitem__)
                self._store(node, spare[0], phase, node)
                return

    def _at_hand(self, phase: int) -> set[Expr]:
        return {node for node, ready in self._ready.items() if ready < phase}

    def _computed(self, phase: int) -> list[Expr]:
        at_hand = self._at_hand(phase)
        return [n for n in ir.walk(self._writes[phase].values(), at_hand) if n not in at_hand]

    def _pass(self, phase: int) -> Pass:
        writes, at_hand = self._writes[phase], self._at_hand(phase)
        reads = {n: self._homes[n] for n in ir.walk(writes.values(), at_hand) if n in at_hand}
        reads = dict(sorted(reads.items(), key=lambda item: item[1]))
        varying = [node for node in self._computed(phase) if node.indices]
        cost = self._cost_of(varying) // 2 + len(reads) + 2 * len(writes)
        return Pass(PER_ELEMENT if phase % 2 else PER_SLICE, reads, writes, cost, frozenset())

    def _with_serves(self, passes: list[Pass]) -> tuple[Pass, ...]:
        served = [
            frozenset({slot.argument} if slot.role is SlotRole.GRADIENT else ())
            for slot in self._slots
        ]
        marked = []
        for work in reversed(passes):
            serves = frozenset[int]().union(*(served[number] for number in work.writes))
            for number, expression in work.writes.items():
                for node in ir.walk([expression], stop_at=work.reads):
                    if node in work.reads:
                        served[work.reads[node]] |= served[number]
            marked.append(replace(work, serves=serves))
        return tuple(reversed(marked))
