"""What the C templates show of each op."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..definitions.spec import CBody, FormulaBody, Kind, OpSpec, Value
from ..formulas import ir
from ..formulas.ir import Expr, Level
from ..formulas.primitives import PRIMITIVES
from ..formulas.schedule import KernelPlan, Role, Slot, Step
from ..naming import Namer
from ..plan import OpPlan
from .printer import ATOM, UNARY, Code, Printer, Statement, with_operator
from .text import comment_lines

_C_WORDS = """
    alignas alignof asm auto bool break case char const constexpr continue default do double else
    enum extern false float for goto if inline int linux long nullptr register restrict return
    short signed sizeof static static_assert struct switch thread_local true typedef typeof union
    unix unsigned void volatile while i386 int32_t int64_t T
"""
_RESERVED = frozenset(_C_WORDS.split())
_ELEMENT_TYPES = {"float32": "float", "float64": "double", "int32": "int32_t", "int64": "int64_t"}
_ATTRIBUTE_TYPES = {
    Kind.BOOL: "bool",
    Kind.INT: "int64_t",
    Kind.FLOAT: "double",
    Kind.SCALAR: "double",
}


def symbol_of(name: str) -> str:
    """An op's name in file names and linker symbols."""
    return re.sub(r"[^A-Za-z0-9_]", lambda found: f"_u{ord(found[0]):04x}", name)


def _local_name(name: str) -> str:
    """No header can have a claim on the result."""
    spelled = symbol_of(name.replace("@", "_"))
    is_safe = re.fullmatch(r"(?!gs_)[a-z]\w*|[A-Z]", spelled) and not spelled.endswith("_t")
    return spelled if is_safe else f"v_{spelled}_"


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
    name: str
    row: str
    is_condition: bool


@dataclass(frozen=True)
class Write:
    row: str
    value: str
    statements: list[str]  # those that nothing else needs
    is_optional: bool
    note: str


@dataclass(frozen=True)
class StepView:
    function: str
    step: Step
    prologue: list[str]
    reads: list[Read]
    statements: list[str]
    writes: list[Write]

    @property
    def serves(self) -> str:
        return hex(sum(1 << argument for argument in self.step.serves))


@dataclass(frozen=True)
class KernelView:
    direction: str
    plan: KernelPlan
    steps: list[StepView]


def _step_view(function: str, step: Step, kernel: KernelPlan) -> StepView:
    namer = Namer([*_RESERVED, "V", "M", "tile", "row", "i"], _local_name)
    known: dict[Expr, str] = {}
    prologue, reads = [], []
    for node, number in step.reads.items():
        name = known[node] = namer.claim(
            kernel.names.get(node) or _noun(node, kernel.slots[number])
        )
        reads.append(Read(name, namer.claim(f"{name}_in"), node.is_condition))
    for node in ir.walk(step.writes.values(), stop_at=step.reads):
        if node is ir.SLICE_SIZE:
            known[node] = namer.claim("count")
            prologue.append(f"const gs_number {known[node]} = tile->count;")
        elif node in kernel.attributes:
            known[node] = namer.claim(f"has_{node.value}" if node.op == ir.GIVEN else node.value)
            value = f"gs_attribute(tile, {kernel.attributes.index(node)})"
            prologue.append(
                f"const M {known[node]} = gs_splat_mask({value} != 0);"
                if node.is_condition
                else f"const gs_number {known[node]} = {value};"
            )
    rows = {number: namer.claim(f"{kernel.slots[number].name}_to") for number in step.writes}
    printer = _CPrinter(namer, kernel.names)
    statements, values = printer.print(step.writes, known)
    optional = {number for number in step.writes if kernel.slots[number].may_be_skipped}
    own: dict[int, list[str]] = {number: [] for number in step.writes}
    shared: list[str] = []
    for statement in statements:
        if statement.node.level is Level.UNIFORM:
            block = prologue
        elif len(statement.serves) == 1 and statement.serves <= optional:
            block = own[min(statement.serves)]
        else:
            block = shared
        block.append(printer.declaration(statement))
    writes = [
        Write(
            rows[number],
            printer.vector(node, values[number]).text,
            own[number],
            number in optional,
            _note(kernel.slots[number], step),
        )
        for number, node in step.writes.items()
    ]
    return StepView(function, step, prologue, reads, shared, writes)


def _noun(node: Expr, slot: Slot) -> str:
    is_parked = node.level is Level.ELEMENT and slot.role is Role.OUTPUT
    return "kept" if is_parked else slot.name


def _note(slot: Slot, step: Step) -> str:
    is_reduction = slot.level is Level.SLICE and step.level is Level.ELEMENT
    return f"The driver takes the {slot.combine} of these over each slice." if is_reduction else ""


@dataclass(frozen=True)
class Parameter:
    declaration: str
    value: str


@dataclass(frozen=True)
class Unit:
    """One C file."""

    spec: OpSpec
    dtypes: tuple[str, ...]
    kernels: tuple[KernelView, ...] = ()  # of a formula
    parameters: tuple[Parameter, ...] = ()  # of a C body
    attribute_kinds: str = ""
    reduces: bool = False

    @property
    def symbol(self) -> str:
        return symbol_of(self.spec.name)

    @property
    def file_name(self) -> str:
        return f"{self.symbol}.c"

    @property
    def is_formula(self) -> bool:
        return bool(self.kernels)

    @property
    def directions(self) -> list[str]:
        return [kernel.direction for kernel in self.kernels] or ["forward"]

    @property
    def source_lines(self) -> list[str]:
        return definition_comment(self.spec)

    @property
    def hidden_macros(self) -> list[str]:
        """Names of the author's that the C library may have taken."""
        assert isinstance(self.spec.body, CBody)
        names = [value.name for value in (*self.spec.args, *self.spec.outputs)]
        return [n for n in (*names, *self.spec.body.letters) if n.isupper() and len(n) > 1]

    def is_compiled(self, direction: str, dtype: str) -> bool:
        return direction == "forward" or dtype.startswith("float")

    def flags(self) -> list[list[str]]:
        # Formulas are vector code already; a hand-written loop needs the vectoriser.
        return [["-O2" if self.is_formula else "-O3", f"-DGS_{d.upper()}"] for d in self.dtypes]


def definition_comment(spec: OpSpec) -> list[str]:
    if not isinstance(spec.body, FormulaBody):
        return []
    starts = [f"{name.value} starts at {text.value}" for name, text in spec.body.carry]
    grads = [f"{name.value}_grad = {text.value}" for name, text in spec.body.grads]
    return [
        line for text in (*starts, spec.body.text.value, *grads) for line in comment_lines(text)
    ]


def unit_of(op: OpPlan) -> Unit | None:
    dtypes = op.dtypes or ()
    if op.formula:
        backward = op.formula.backward
        plans = {"forward": op.formula.forward, "backward": backward.kernel if backward else None}
        kernels = [_kernel_view(direction, plan) for direction, plan in plans.items() if plan]
        computed_in = dict.fromkeys(map(op.formula.formula.computes_in, dtypes))
        return Unit(op.spec, tuple(computed_in), tuple(kernels), reduces=op.formula.formula.reduces)
    if isinstance(op.spec.body, CBody):
        parameters, kinds = _body_parameters(op.spec, op.spec.body)
        return Unit(op.spec, dtypes, (), tuple(parameters), kinds)
    return None


def _kernel_view(direction: str, plan: KernelPlan) -> KernelView:
    names = [f"{direction}_{number}" for number in range(1, len(plan.steps) + 1)]
    names = [direction] if len(names) == 1 else names
    return KernelView(
        direction, plan, list(map(_step_view, names, plan.steps, [plan] * len(names)))
    )


def c_attributes(spec: OpSpec, body: CBody) -> list[Value]:
    """The attributes that a C body sees, other than as a length of its layout."""
    return [
        arg
        for arg in spec.attributes
        if arg.name not in body.letters
        and (arg.kind in _ATTRIBUTE_TYPES or (arg.kind is Kind.STR and not arg.is_list))
    ]


def _body_parameters(spec: OpSpec, body: CBody) -> tuple[list[Parameter], str]:
    namer = Namer(_RESERVED)
    parameters = []
    for position, tensor in enumerate((*spec.tensors, *spec.outputs)):
        if tensor.name in dict(spec.updates):  # the body finds it in its output
            continue
        element = _ELEMENT_TYPES.get(tensor.dtype or "", tensor.dtype or "T")
        pointer = f"{'const ' * (position < len(spec.tensors))}{element} *"
        declaration = f"{pointer}restrict {namer.claim(tensor.name)}"
        parameters.append(Parameter(declaration, f"({pointer})tensors[{position}]"))
    for position, letter in enumerate(body.letters):
        parameters.append(Parameter(f"int64_t {namer.claim(letter)}", f"sizes[{position}]"))
    for offset, bound in enumerate(("begin", "end") if body.split else ()):
        declaration = f"int64_t {namer.claim(f'{body.split}_{bound}')}"
        parameters.append(Parameter(declaration, f"sizes[{len(body.letters) + offset}]"))
    kinds = ""
    for arg in c_attributes(spec, body):
        name, element = namer.claim(arg.name), _ATTRIBUTE_TYPES.get(arg.kind, "char")
        if arg.is_list or arg.kind is Kind.STR:
            members = [(f"const {element} *{name}", "pointer")]
            members += [(f"int64_t {namer.claim(f'{arg.name}_size')}", "integer")] * arg.is_list
        else:
            members = [(f"{element} {name}", "real" if element == "double" else "integer")]
            if arg.optional:
                members.append((f"bool {namer.claim(f'has_{arg.name}')}", "integer"))
        for declaration, member in members:
            parameters.append(Parameter(declaration, f"attributes[{len(kinds)}].{member}"))
            kinds += member[0]
    return parameters, kinds
