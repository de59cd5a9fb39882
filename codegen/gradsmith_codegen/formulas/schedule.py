"""Orders a kernel's work into steps: passes over the elements, and between them, over the slices.

Every step is elementwise. A reduction is a write that many elements make to one place.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..naming import Namer
from . import ir
from .ir import Expr, Level
from .primitives import cost_of, lower, noun_for

# Storing a value and loading it again costs about this many cycles.
_WORTH_KEEPING = 8


class Role(enum.Enum):
    INPUT = "input"
    OUTPUT = "output"
    STATISTIC = "statistic"
    GRADIENT = "gradient"
    LOCAL = "local"
    STATE = "state"


@dataclass(frozen=True)
class Slot:
    """An array that a kernel reads or writes."""

    name: str
    role: Role
    level: Level
    dtype: str | None = None  # None for T
    combine: str = "store"  # or the reduction that merges what lands on one element
    argument: int = 0  # for a gradient, the position of its tensor among the op's tensors

    @property
    def may_be_skipped(self) -> bool:
        """A gradient that nobody wants, or a recurrence's history when nothing is recorded."""
        return self.role in (Role.GRADIENT, Role.STATISTIC) and self.level is Level.ELEMENT


@dataclass(frozen=True)
class Step:
    level: Level
    reads: Mapping[Expr, int]  # values that are at hand, with their slots
    writes: Mapping[int, Expr]
    cost: int
    serves: frozenset[int]  # the arguments whose gradients need this step


@dataclass(frozen=True)
class KernelPlan:
    slots: tuple[Slot, ...]
    steps: tuple[Step, ...]
    inputs: tuple[Expr, ...]
    attributes: tuple[Expr, ...]
    names: Mapping[Expr, str]


def schedule(
    inputs: Mapping[Expr, Slot],
    results: Sequence[tuple[Slot, Expr]],
    names: Mapping[Expr, str],
    may_reread_outputs: bool,
    carried: Sequence[Expr] = (),
) -> KernelPlan:
    """`carried` holds the leaves through which the last results, states, are read a step later."""
    lowered = ir.rewrite([expression for _, expression in results], lower)
    scheduler = _Scheduler(
        inputs,
        [(slot, lowered[expression]) for slot, expression in results],
        {lowered[node]: name for node, name in names.items() if node in lowered},
    )
    scheduler.carry(carried)
    return scheduler.run(may_reread_outputs)


class _Scheduler:
    def __init__(
        self,
        inputs: Mapping[Expr, Slot],
        results: Sequence[tuple[Slot, Expr]],
        names: Mapping[Expr, str],
    ) -> None:
        self._names, self._inputs = names, tuple(inputs)
        self._slots = [*inputs.values(), *(slot for slot, _ in results)]
        self._namer = Namer(slot.name for slot in self._slots)
        self._results = {len(inputs) + k: expression for k, (_, expression) in enumerate(results)}
        self._order = ir.walk(self._results.values())
        self._homes = {leaf: number for number, leaf in enumerate(inputs)}
        # How many passes must be over before a value is known.
        self._depth: dict[Expr, int] = {}
        for node in self._order:
            deepest = max((self._depth[operand] for operand in node.operands), default=0)
            self._depth[node] = deepest + (node.op in ir.REDUCTIONS)
        # Turn 2d holds the slice step after pass d, and turn 2d + 1 holds pass d + 1.
        self._writes: list[dict[int, Expr]] = [{} for _ in range(2 * max(self._depth.values()) + 2)]
        self._ready = dict.fromkeys(inputs, -1)

    def carry(self, leaves: Sequence[Expr]) -> None:
        for number, leaf in enumerate(leaves, start=len(self._slots) - len(leaves)):
            self._homes[leaf], self._ready[leaf] = number, -1

    def run(self, may_reread_outputs: bool) -> KernelPlan:
        self._place_reductions(may_reread_outputs)
        for number, expression in self._results.items():
            if self._homes.get(expression) != number or self._slots[number].role is Role.STATE:
                is_element = self._slots[number].level is Level.ELEMENT
                self._writes[2 * self._depth[expression] + is_element][number] = expression
        self._place_slice_values()
        if may_reread_outputs:
            self._park_costly_value()
        steps = [self._step(turn) for turn, writes in enumerate(self._writes) if writes]
        attributes = tuple(node for node in self._order if node.op in (ir.ATTRIBUTE, ir.GIVEN))
        return KernelPlan(
            tuple(self._slots), self._with_serves(steps), self._inputs, attributes, self._names
        )

    def _add_local(self, node: Expr) -> int:
        named = self._names.get(node)
        name = self._namer.claim(named) if named else self._namer.numbered(noun_for(node))
        self._slots.append(Slot(name, Role.LOCAL, Level.SLICE))
        return len(self._slots) - 1

    def _store(self, node: Expr, number: int, turn: int, written: Expr) -> None:
        self._homes[node], self._ready[node] = number, turn
        self._writes[turn][number] = written

    def _place_reductions(self, may_reread_outputs: bool) -> None:
        read = {operand for node in self._order for operand in node.operands}
        returned = {
            expression: number
            for number, expression in self._results.items()
            if self._slots[number].level is Level.SLICE
            and self._slots[number].dtype is None
            and (
                may_reread_outputs
                or self._slots[number].role is Role.STATISTIC
                or expression not in read
            )
        }
        for node in self._order:
            if node.op in ir.REDUCTIONS:
                number = returned[node] if node in returned else self._add_local(node)
                self._slots[number] = replace(self._slots[number], combine=node.op)
                self._store(node, number, 2 * self._depth[node] - 1, node.operands[0])

    def _place_slice_values(self) -> None:
        """What a pass needs of a slice is worked out once, before the pass."""
        per_slice = {node for node in self._order if node.level is Level.SLICE}
        for writes in self._writes[1::2]:
            for node in ir.walk(writes.values(), stop_at=per_slice):
                if node in per_slice and node not in self._homes:
                    self._store(
                        node, self._add_local(node), 2 * self._depth[node], ir.as_number(node)
                    )

    def _park_costly_value(self) -> None:
        """An output that is not yet written can carry one value from an earlier pass."""
        last = max(turn for turn, writes in enumerate(self._writes) if writes)
        spare = [
            number
            for number in self._writes[last]
            if self._slots[number] == Slot(self._slots[number].name, Role.OUTPUT, Level.ELEMENT)
        ]
        if not spare or last == 1:
            return
        needed_last = set(self._computed(last))
        for turn in range(1, last, 2):
            computed = self._computed(turn)
            shared = {n for n in computed if n in needed_last and n.level is Level.ELEMENT}
            final_reads = ir.walk(self._writes[last].values(), stop_at=shared | self._at_hand(last))
            costs = {
                node: cost_of([n for n in ir.walk([node], self._at_hand(turn)) if n in shared])
                for node in final_reads
                if node in shared and not node.is_condition
            }
            if costs and max(costs.values()) >= _WORTH_KEEPING:
                node = max(costs, key=costs.__getitem__)
                self._store(node, spare[0], turn, node)
                return

    def _at_hand(self, turn: int) -> set[Expr]:
        return {node for node, ready in self._ready.items() if ready < turn}

    def _computed(self, turn: int) -> list[Expr]:
        at_hand = self._at_hand(turn)
        return [n for n in ir.walk(self._writes[turn].values(), at_hand) if n not in at_hand]

    def _step(self, turn: int) -> Step:
        writes, at_hand = self._writes[turn], self._at_hand(turn)
        reads = {n: self._homes[n] for n in ir.walk(writes.values(), at_hand) if n in at_hand}
        reads = dict(sorted(reads.items(), key=lambda item: item[1]))
        varying = [node for node in self._computed(turn) if node.level is not Level.UNIFORM]
        cost = cost_of(varying) // 2 + len(reads) + 2 * len(writes)
        return Step(Level.ELEMENT if turn % 2 else Level.SLICE, reads, writes, cost, frozenset())

    def _with_serves(self, steps: list[Step]) -> tuple[Step, ...]:
        served = [
            frozenset({slot.argument} if slot.role is Role.GRADIENT else ()) for slot in self._slots
        ]
        marked = []
        for step in reversed(steps):
            serves = frozenset[int]().union(*(served[number] for number in step.writes))
            for number, expression in step.writes.items():
                for node in ir.walk([expression], stop_at=step.reads):
                    if node in step.reads:
                        served[step.reads[node]] |= served[number]
            marked.append(replace(step, serves=serves))
        return tuple(reversed(marked))
