"""What the C template shows of each pass of a formula's kernel."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..formulas import ir
from ..formulas.draws import DRAWS, EXACT, LOW_WORD
from ..formulas.ir import PER_ELEMENT, PER_SLICE, Expr, Indices
from ..formulas.model import identifier
from ..formulas.schedule import KernelPlan, Pass, Slot, SlotRole
from ..naming import Namer
from ..targets import c
from ..targets.c_stages import early_stages
from .c_names import RESERVED, local_name
from .printer import ATOM, UNARY, Code, Printer, Statement, with_operator

_LIGHT_COST = 8
_TEMPLATE_NAMES = ("V", "M", "tile", "row", "at", "batch", "along")


class CPrinter(Printer):
    def vector(self, node: Expr, code: Code) -> Code:
        return Code(f"gs_const({code.text})") if node in self.plain else code

    def must_name(self, node: Expr) -> bool:
        return not node.indices and node not in self.plain

    def operation(self, node: Expr, operands: Sequence[Code]) -> Code:
        if node.op == ir.CONSTANT:
            return c_constant(node.value)
        if node.op in DRAWS:
            return _draw(node, operands)
        if node not in self.plain:
            operands = list(map(self.vector, node.operands, operands))
        if node.op in c.OPERATORS:
            return with_operator(node, operands)
        if pattern := c.MASK_OPERATORS.get(node.op):
            return Code(pattern.format(*(operand.at_least(UNARY) for operand in operands)))
        return Code(f"{c.function_name(node)}({', '.join(operand.text for operand in operands)})")

    def declaration(self, statement: Statement) -> str:
        node = statement.node
        kind = "gs_number" if node in self.plain else "M" if node.is_condition else "V"
        return f"const {kind} {statement.name} = {statement.text};"


def _draw(node: Expr, operands: Sequence[Code]) -> Code:
    """Each operand that varies has become two words."""
    texts, whole = zip(node.operands, (code.text for code in operands), strict=True), []
    for operand, text in texts:
        if operand.op == LOW_WORD:
            whole.append(f"gs_read_word_pair({text}, {next(texts)[1]})")
        else:
            whole.append(text if len(whole) == 1 else f"gs_splat_word_pair({text})")
    seed, call, *counters = whole
    bits = f"gs_key({seed}, {call})"
    for counter in counters:
        bits = f"gs_threefry({bits}, {counter})"
    return Code(f"gs_{node.op}({bits})")


def c_constant(value: float) -> Code:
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
    per_slice: bool = False  # in a pass over the elements
    is_kept: bool = False
    next_row: str | None = None  # set in the pass that fetches the slot's next block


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
class PassView:
    function: str
    work: Pass
    prologue: list[str]
    reads: list[Read]
    stages: list[Stage]
    writes: list[Write]  # of the last stage

    @property
    def serves(self) -> str:
        return hex(sum(1 << argument for argument in self.work.serves))

    @property
    def meets_slices(self) -> bool:
        return any(r.per_slice for r in self.reads) or any(w.reduction for w in self.writes)


@dataclass(frozen=True)
class KernelView:
    direction: str
    plan: KernelPlan
    passes: list[PassView]

    @property
    def attribute_kinds(self) -> str:
        kinds = "".join("i" if leaf.type == EXACT else "e" for leaf in self.plan.attributes)
        return f"{kinds}i" if self.plan.draws else kinds

    @staticmethod
    def unit(indices: Indices) -> str:
        """What a slot has one value for, or a pass runs once for."""
        return "slice" if indices == PER_SLICE else "element"


def kernel_view(direction: str, plan: KernelPlan) -> KernelView:
    names = [f"{direction}_{number}" for number in range(1, len(plan.passes) + 1)]
    names = [direction] if len(names) == 1 else names
    views = [_PassWriter(work, plan).view(n) for n, work in zip(names, plan.passes, strict=True)]
    return KernelView(direction, plan, views)


def _fetching_pass(kernel: KernelPlan, slot: Slot) -> Pass | None:
    """The longest of those that find an input in the cache, since an earlier one has read it."""
    if slot.role is not SlotRole.INPUT or slot.indices != PER_ELEMENT:
        return None
    readers = [x for x in kernel.passes if any(kernel.slots[k] is slot for k in x.reads.values())]
    return max(readers[1:], key=lambda work: work.cost, default=None)


class _PassWriter:
    def __init__(self, work: Pass, kernel: KernelPlan) -> None:
        self._work, self._kernel = work, kernel
        self._namer = Namer([*RESERVED, *_TEMPLATE_NAMES], local_name)
        self._printer = CPrinter(self._namer, kernel.names)
        self._prologue: list[str] = []
        self._known: dict[Expr, str] = {}
        self._at_hand: dict[Expr, Read] = {}

    def view(self, function: str) -> PassView:
        reads = [self._open(node, self._kernel.slots[k]) for node, k in self._work.reads.items()]
        self._read_attributes()
        early = [self._early_stage(handed) for handed in early_stages(self._work)]
        last, writes = self._last_stage()
        return PassView(function, self._work, self._prologue, reads, [*early, last], writes)

    def _is_per_slice(self, slot: Slot) -> bool:
        return slot.indices == PER_SLICE and self._work.indices == PER_ELEMENT

    def _open(self, node: Expr, slot: Slot) -> Read:
        is_in_output = node.indices == PER_ELEMENT and slot.role is SlotRole.OUTPUT
        noun = "cached" if is_in_output else slot.name
        name = self._known[node] = self._namer.claim(self._kernel.names.get(node) or noun)
        source = self._namer.claim(f"{name}_in")
        is_fetched = _fetching_pass(self._kernel, slot) is self._work
        self._at_hand[node] = Read(
            name,
            source,
            node.is_condition,
            self._is_per_slice(slot),
            next_row=self._namer.claim(f"{name}_next") if is_fetched else None,
        )
        return self._at_hand[node]

    def _read_attributes(self) -> None:
        for node in ir.walk(self._work.writes.values(), stop_at=self._work.reads):
            if node is ir.SLICE_SIZE:
                name = self._known[node] = self._namer.claim("count")
                self._prologue.append(f"const gs_number {name} = tile->count;")
            elif node in self._kernel.attributes:
                name = self._known[node] = self._namer.claim(identifier(node))
                k = self._kernel.attributes.index(node)
                if node.is_condition:
                    statement = f"const M {name} = gs_splat_mask(gs_attribute(tile, {k}) != 0);"
                elif node.type == EXACT:
                    statement = f"const int64_t {name} = tile->attributes[{k}].integer;"
                else:
                    statement = f"const gs_number {name} = gs_attribute(tile, {k});"
                self._prologue.append(statement)

    def _print(
        self, results: Mapping[int, Expr]
    ) -> tuple[list[Read], list[Statement], dict[int, str]]:
        """One loop's reads, statements and results. What never changes goes to the prologue."""
        used = set(ir.walk(results.values(), stop_at=self._known))
        reads = [read for node, read in self._at_hand.items() if node in used]
        statements, codes = self._printer.print(results, self._known)
        for statement in statements:
            if not statement.node.indices:
                self._prologue.append(self._printer.declaration(statement))
                self._known[statement.node] = statement.name
        varying = [s for s in statements if s.node.indices]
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
        slots = {number: self._kernel.slots[number] for number in self._work.writes}
        targets = {number: self._namer.claim(f"{slot.name}_to") for number, slot in slots.items()}
        reads, statements, values = self._print(self._work.writes)
        optional = {number for number, slot in slots.items() if slot.may_be_skipped}
        private: dict[int, list[str]] = {number: [] for number in slots}
        common: list[str] = []
        for statement in statements:
            is_private = len(statement.serves) == 1 and statement.serves <= optional
            block = private[min(statement.serves)] if is_private else common
            block.append(self._printer.declaration(statement))
        writes = [
            Write(
                targets[number],
                values[number],
                private[number],
                is_optional=number in optional,
                is_gradient=slot.role is SlotRole.GRADIENT,
                reduction=slot.combine if self._is_per_slice(slot) else None,
            )
            for number, slot in slots.items()
        ]
        computed = ir.walk(self._work.writes.values(), stop_at=self._known)
        cost = c.cost_of([node for node in computed if node not in self._known])
        is_light = self._work.indices == PER_ELEMENT and cost <= _LIGHT_COST
        return Stage(reads, common, [], is_light), writes
