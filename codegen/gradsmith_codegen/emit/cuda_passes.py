"""What the CUDA template shows of a formula's kernel, which runs all its passes on each slice."""

from __future__ import annotations

from dataclasses import dataclass

from ..formulas import ir
from ..formulas.draws import EXACT
from ..formulas.ir import PER_ELEMENT, PER_SLICE, Expr
from ..formulas.model import identifier
from ..formulas.schedule import KernelPlan, Pass, SlotRole
from ..naming import Namer
from .c_names import RESERVED_IN_CUDA, local_name
from .c_passes import CPrinter

_SHIFTS = {SlotRole.LOW_WORD: 0, SlotRole.HIGH_WORD: 32}


@dataclass(frozen=True)
class Total:
    name: str
    combine: str
    number: int  # among the kernel's


@dataclass(frozen=True)
class PassView:
    number: int | None  # among those over the elements; None for one over the slices
    serves: str
    totals: list[Total]
    fetches: list[str]  # for each pack
    statements: list[str]  # for each element, or each slice
    stores: list[str]  # for each pack
    endings: list[str]  # for each slice


class PassesView:
    def __init__(self, name: str, plan: KernelPlan) -> None:
        self.name, self._plan = name, plan
        self._namer = Namer([*RESERVED_IN_CUDA, "slice", "at", "k"], local_name)
        self._printer = CPrinter(self._namer, plan.names)
        self._known: dict[Expr, str] = {}
        operands = sum(slot.role is not SlotRole.LOCAL for slot in plan.slots)
        self.launch_type = f"gs_launch<{operands}, {len(plan.attributes) + plan.draws}>"
        self.attributes = self._attributes()
        self._names = [self._namer.claim(slot.name) for slot in plan.slots]
        self._starts: dict[int, str] = {}
        self.openings = [*map(self._opening, range(len(plan.slots)))]
        self.total_count = 0
        self.passes: list[PassView] = []
        for work in plan.passes:
            self.passes.append(self._pass(work))

    @property
    def sweeps(self) -> str:
        """For the launcher: what each pass over the elements serves, and how many totals it has."""
        found = (f"({x.serves}, {len(x.totals)})" for x in self.passes if x.number is not None)
        return f"[{', '.join(found)}]"

    def _attributes(self) -> list[str]:
        lines = []
        used = ir.walk(x for work in self._plan.passes for x in work.writes.values())
        if ir.SLICE_SIZE in used:
            name = self._known[ir.SLICE_SIZE] = self._namer.claim("count")
            lines.append(f"const gs_number {name} = launch.box.count;")
        for k, node in enumerate(self._plan.attributes):
            name = self._known[node] = self._namer.claim(identifier(node))
            if node.is_condition:
                lines.append(f"const M {name} = gs_splat_mask(gs_attribute({k}) != 0);")
            elif node.type == EXACT:
                lines.append(f"const int64_t {name} = launch.attributes[{k}].integer;")
            else:
                lines.append(f"const gs_number {name} = gs_attribute({k});")
        return lines

    def _opening(self, number: int) -> str:
        slot, name, operand = self._plan.slots[number], self._names[number], _operand(number)
        if slot.indices == PER_ELEMENT:
            start = self._starts[number] = self._namer.claim(f"{name}_start")
            return f"const int64_t {start} = slice.start({operand});"
        is_input = slot.role is SlotRole.INPUT
        return f"const V {name} = slice.read({operand});" if is_input else f"V {name} = 0;"

    def _read(self, work: Pass) -> tuple[dict[Expr, str], list[str], list[str]]:
        """The name of each value at hand, the fetches of packs, and what takes one element."""
        known, fetches, statements = dict(self._known), [], []
        for node, number in work.reads.items():
            slot, name = self._plan.slots[number], self._names[number]
            value = name
            if slot.indices == PER_ELEMENT:
                pack = self._namer.claim(f"{name}_pack")
                given = f"{_operand(number)}, {self._starts[number]}, at"
                shift = _SHIFTS.get(slot.role)
                call = f"read({given})" if shift is None else f"read_words({given}, {shift})"
                fetches.append(f"const gs_pack {pack} = slice.{call};")
                value = f"{pack}[k]"
            if node.is_condition:
                name = name if slot.indices == PER_ELEMENT else self._namer.claim(f"is_{name}")
                statements.append(f"const M {name} = {value} != 0;")
            elif value != name:
                statements.append(f"const V {name} = {value};")
            known[node] = name
        return known, fetches, statements

    def _pass(self, work: Pass) -> PassView:
        known, fetches, statements = self._read(work)
        printed, codes = self._printer.print(work.writes, known)
        statements += map(self._printer.declaration, printed)
        totals, stores, endings = [], [], []
        for number, node in work.writes.items():
            slot, name, operand = self._plan.slots[number], self._names[number], _operand(number)
            value = self._printer.vector(node, codes[number]).text
            if slot.indices == PER_ELEMENT:
                pack = self._namer.claim(f"{name}_pack")
                method = "write_gradient" if slot.role is SlotRole.GRADIENT else "write"
                fetches.append(f"gs_four<T> {pack};")
                statements.append(f"{pack}.items[k] = V({value})[0];")
                stores.append(f"slice.{method}({operand}, {self._starts[number]}, at, {pack});")
                continue
            if work.indices == PER_SLICE:
                statements.append(f"{name} = {value};")
            else:
                total = Total(
                    self._namer.claim(f"{name}_total"), slot.combine.upper(), self.total_count
                )
                self.total_count += 1
                totals.append((total, name))
                statements.append(f"{total.name}.add(k < at.count, {value});")
            if slot.role is not SlotRole.LOCAL:
                endings.append(f"slice.write({operand}, {name});")
        sweep = (
            sum(x.number is not None for x in self.passes) if work.indices == PER_ELEMENT else None
        )
        merges = [f"{name} = slice.merged({x.name}, {sweep}, {x.number});" for x, name in totals]
        merges += (
            [f"if (slice.stops_after({sweep})) continue;"] if sweep is not None and totals else []
        )
        serves = hex(sum(1 << argument for argument in work.serves))
        own = [total for total, _ in totals]
        return PassView(sweep, serves, own, fetches, statements, stores, [*merges, *endings])


def _operand(number: int) -> str:
    return f"launch.operands[{number}]"
