"""What the C template shows of each step of a formula's kernel."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..formulas import ir
from ..formulas.ir import Expr, Level
from ..formulas.primitives import PRIMITIVES, cost_of
from ..formulas.schedule import KernelPlan, Role, Slot, Step
from ..formulas.stages import early_stages
from ..naming import Namer
from .c_names import RESERVED, local_name
from .printer import ATOM, UNARY, Code, Printer, Statement, with_operator

_LIGHT_COST = 8
_TEMPLATE_NAMES = ("V", "M", "tile", "row", "at", "batch", "along")


class _CPrinter(Printer):
    def vector(self, node: Expr, code: Code) -> Code:
        return Code(f"gs_const({code.text})") if node in self.plain else code

    def must_name(self, node: Expr) -> bool:
        return node.level is Level.UNIFORM and node not in self.plain

    def spell(self, node: Expr, operands: Sequence[Code]) -> Code:
        if node.op == ir.CONSTANT:
            return _c_constant(node.value)
        if node not in self.plain:
            operands = list(map(self.vector, node.operands, operands))
        primitive = PRIMITIVES[node.op]
        if primitive.symbol:
            return with_operator(node, operands)
        if primitive.c and node.is_condition:
            return Code(
                primitive.c.format(*(operand.at_least(UNARY) for operand in operands)), ATOM
            )
        pattern = primitive.c or f"gs_{node.op}({', '.join(['{}'] * len(operands))})"
        return Code(pattern.format(*(operand.text for operand in operands)))

    def declaration(self, statement: Statement) -> str:
        node = statement.node
        kind = "gs_number" if node in self.plain else "M" if node.is_condition else "V"
        return f"const {kind} {statement.name} = {statement.text};"


def _c_constant(value: float) -> Code:
    if isinstance(value, bool):
        return Code(f"gs_splat_mask({int(value)})")
    text = "GS_NAN" if math.isnan(value) else repr(value).replace("inf", "GS_INF")
    return Code(text, UNARY if text.startswith("-") else ATOM)


@dataclass(frozen=True)
class Read:
    """A value that is at hand: in a slot, or kept by an earlier stage."""

    name: str
    source: str
    is_condition: bool
    per_slice: bool = False  # in a step over the elements
    is_kept: bool = False


@dataclass(frozen=True)
class Write:
    target: str
    value: str
    statements: list[str]  # those that nothing else needs
    is_optional: bool
    is_gradient: bool
    reduction: str | None


@dataclass(frozen=True)
class Stage:
    """One loop."""

    reads: list[Read]
    statements: list[str]
    kept: list[tuple[Read, str]]  # what it hands on, and the value
    is_light: bool = False


@dataclass(frozen=True)
class StepView:
    function: str
    step: Step
    prologue: list[str]
    reads: list[Read]
    stages: list[Stage]
    writes: list[Write]  # of the last stage

    @property
    def serves(self) -> str:
        return hex(sum(1 << argument for argument in self.step.serves))

    @property
    def meets_slices(self) -> bool:
        return any(r.per_slice for r in self.reads) or any(w.reduction for w in self.writes)


@dataclass(frozen=True)
class KernelView:
    direction: str
    plan: KernelPlan
    steps: list[StepView]


def kernel_view(direction: str, plan: KernelPlan) -> KernelView:
    names = [f"{direction}_{number}" for number in range(1, len(plan.steps) + 1)]
    names = [direction] if len(names) == 1 else names
    views = [_StepWriter(step, plan).view(n) for n, step in zip(names, plan.steps, strict=True)]
    return KernelView(direction, plan, views)


class _StepWriter:
    def __init__(self, step: Step, kernel: KernelPlan) -> None:
        self._step, self._kernel = step, kernel
        self._namer = Namer([*RESERVED, *_TEMPLATE_NAMES], local_name)
        self._printer = _CPrinter(self._namer, kernel.names)
        self._prologue: list[str] = []
        self._known: dict[Expr, str] = {}
        self._at_hand: dict[Expr, Read] = {}

    def view(self, function: str) -> StepView:
        reads = [self._open(node, self._kernel.slots[k]) for node, k in self._step.reads.items()]
        self._read_attributes()
        early = [self._early_stage(handed) for handed in early_stages(self._step)]
        last, writes = self._last_stage()
        return StepView(function, self._step, self._prologue, reads, [*early, last], writes)

    def _is_across_levels(self, slot: Slot) -> bool:
        return slot.level is Level.SLICE and self._step.level is Level.ELEMENT

    def _open(self, node: Expr, slot: Slot) -> Read:
        is_parked = node.level is Level.ELEMENT and slot.role is Role.OUTPUT
        noun = "parked" if is_parked else slot.name
        name = self._known[node] = self._namer.claim(self._kernel.names.get(node) or noun)
        source = self._namer.claim(f"{name}_in")
        self._at_hand[node] = Read(name, source, node.is_condition, self._is_across_levels(slot))
        return self._at_hand[node]

    def _read_attributes(self) -> None:
        for node in ir.walk(self._step.writes.values(), stop_at=self._step.reads):
            if node is ir.SLICE_SIZE:
                name = self._known[node] = self._namer.claim("count")
                self._prologue.append(f"const gs_number {name} = tile->count;")
            elif node in self._kernel.attributes:
                wanted = f"has_{node.value}" if node.op == ir.GIVEN else node.value
                name = self._known[node] = self._namer.claim(wanted)
                value = f"gs_attribute(tile, {self._kernel.attributes.index(node)})"
                self._prologue.append(
                    f"const M {name} = gs_splat_mask({value} != 0);"
                    if node.is_condition
                    else f"const gs_number {name} = {value};"
                )

    def _print(
        self, results: Mapping[int, Expr]
    ) -> tuple[list[Read], list[Statement], dict[int, str]]:
        """One loop's reads, statements and results. What never changes goes to the prologue."""
        used = set(ir.walk(results.values(), stop_at=self._known))
        reads = [read for node, read in self._at_hand.items() if node in used]
        statements, codes = self._printer.print(results, self._known)
        for statement in statements:
            if statement.node.level is Level.UNIFORM:
                self._prologue.append(self._printer.declaration(statement))
                self._known[statement.node] = statement.name
        varying = [s for s in statements if s.node.level is not Level.UNIFORM]
        values = {key: self._printer.vector(results[key], codes[key]).text for key in results}
        return reads, varying, values

    def _early_stage(self, handed: list[Expr]) -> Stage:
        reads, statements, values = self._print(dict(enumerate(handed)))
        named = {statement.node: statement.name for statement in statements}
        kept = []
        for node, value in zip(handed, values.values(), strict=True):
            name = self._known[node] = named.get(node) or self._printer.fresh_name(node)
            source = self._namer.claim(f"{name}_kept")
            self._at_hand[node] = Read(name, source, node.is_condition, is_kept=True)
            kept.append((self._at_hand[node], f"(V)({value})" if node.is_condition else value))
        return Stage(reads, list(map(self._printer.declaration, statements)), kept)

    def _last_stage(self) -> tuple[Stage, list[Write]]:
        slots = {number: self._kernel.slots[number] for number in self._step.writes}
        targets = {number: self._namer.claim(f"{slot.name}_to") for number, slot in slots.items()}
        reads, statements, values = self._print(self._step.writes)
        optional = {number for number, slot in slots.items() if slot.may_be_skipped}
        own: dict[int, list[str]] = {number: [] for number in slots}
        shared: list[str] = []
        for statement in statements:
            is_own = len(statement.serves) == 1 and statement.serves <= optional
            block = own[min(statement.serves)] if is_own else shared
            block.append(self._printer.declaration(statement))
        writes = [
            Write(
                targets[number],
                values[number],
                own[number],
                is_optional=number in optional,
                is_gradient=slot.role is Role.GRADIENT,
                reduction=slot.combine if self._is_across_levels(slot) else None,
            )
            for number, slot in slots.items()
        ]
        computed = ir.walk(self._step.writes.values(), stop_at=self._known)
        cost = cost_of([node for node in computed if node not in self._known])
        is_light = self._step.level is Level.ELEMENT and cost <= _LIGHT_COST
        return Stage(reads, shared, [], is_light), writes
