"""What the C templates show of each op."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial

from ..definitions.spec import CBody, FormulaBody, Kind, OpSpec, Value
from ..formulas import ir
from ..formulas.draws import DRAWS
from ..naming import Namer
from ..plan import OpPlan
from ..targets import c
from .c_names import RESERVED, symbol_of
from .c_passes import KernelView, kernel_view
from .c_stages import DIRECTIONS, ProgramView
from .text import comment_lines

_ELEMENT_TYPES = {"float32": "float", "float64": "double", "int32": "int32_t", "int64": "int64_t"}
_ATTRIBUTE_TYPES = {
    Kind.BOOL: "bool",
    Kind.INT: "int64_t",
    Kind.FLOAT: "double",
    Kind.SCALAR: "double",
}
# The compiler's time grows much faster than the number of long functions that it inlines in a loop.
_COSTLY_CALL, _MOST_INLINED_CALLS = 6, 64


@dataclass(frozen=True)
class BodySlot:
    """A tensor of a C body, with the fields of `gs_slot`."""

    value: Value
    role: str
    argument: int
    core: list[int]


@dataclass(frozen=True)
class Unit:
    """One C file."""

    spec: OpSpec
    dtypes: tuple[str, ...]
    kernels: tuple[KernelView, ...] = ()  # of a formula
    parameters: tuple[tuple[str, str], ...] = ()  # of a C body: each declaration, and its value
    attribute_kinds: str = ""
    reduces: bool = False
    programs: tuple[ProgramView, ...] = ()  # of an indexed formula

    @property
    def template(self) -> str:
        return f"c/{'indexed' if self.programs else 'formula' if self.kernels else 'body'}.c.j2"

    @property
    def draws(self) -> bool:
        inputs = (array for view in self.programs for array in view.order.kernel.inputs)
        has_position = any(array.role is ir.Role.POSITION for array in inputs)
        return has_position or any(kernel.plan.draws for kernel in self.kernels)

    @property
    def symbol(self) -> str:
        return symbol_of(self.spec.name)

    @property
    def file_name(self) -> str:
        return f"{self.symbol}.c"

    @property
    def source_lines(self) -> list[str]:
        return definition_comment(self.spec)

    @property
    def hidden_macros(self) -> list[str]:
        """Names of the author's that the C library may have taken."""
        assert isinstance(self.spec.body, CBody)
        names = [value.name for value in (*self.spec.args, *self.spec.outputs)]
        return [n for n in (*names, *self.spec.body.letters) if n.isupper() and len(n) > 1]

    @property
    def lengths(self) -> list[tuple[str, int, int]]:
        """Those of a body's layout, each with the fields of `gs_length`."""
        assert isinstance(self.spec.body, CBody)
        given = given_lengths(self.spec, self.spec.body)
        positions = {n: len(self.attribute_kinds) - len(given) + k for k, n in enumerate(given)}
        return [
            (n, -1, positions.get(n, -1)) if isinstance(n, str) else (str(n), n, -1)
            for n in _lengths(self.spec.body)
        ]

    @property
    def body_slots(self) -> list[BodySlot]:
        spec, body = self.spec, self.spec.body
        assert isinstance(body, CBody)
        names, lengths = [tensor.name for tensor in spec.tensors], _lengths(body)
        sources = {output: names.index(source) for source, output in spec.updates}
        roles = ["INPUT" for _ in names] + ["UPDATE" if sources else "OUTPUT" for _ in spec.outputs]
        values, cores = (*spec.tensors, *spec.outputs), (*body.inputs, *body.outputs)
        return [
            BodySlot(value, role, sources.get(value.name, 0), [lengths.index(n) for n in core])
            for value, role, core in zip(values, roles, cores, strict=True)
        ]

    @property
    def shared_functions(self) -> dict[str, str]:
        """Math functions to call rather than inline, each with a letter for each operand."""
        passes = [work for kernel in self.kernels for work in kernel.plan.passes]
        nodes = [n for work in passes for n in ir.walk(work.writes.values(), stop_at=work.reads)]
        calls = [node for node in nodes if c.cost(node) >= _COSTLY_CALL and node.op not in DRAWS]
        if len(calls) <= _MOST_INLINED_CALLS:
            return {}
        return {c.function_name(call): "abc"[: len(call.operands)] for call in calls}

    @property
    def kernel_symbols(self) -> list[str]:
        return [
            f"gs_{self.symbol}_{direction}_{dtype}"
            for direction in [kernel.direction for kernel in self.kernels or self.programs]
            or ["forward"]
            for dtype in self.dtypes
            if direction == "forward" or dtype.startswith("float")
        ]

    @property
    def flags(self) -> list[list[str]]:
        # -O3 vectorises a hand-written loop, and moves a formula's tests out of its loops.
        level = "-O2" if self.programs else "-O3"
        return [[level, f"-DGS_{dtype.upper()}"] for dtype in self.dtypes]


def definition_comment(spec: OpSpec) -> list[str]:
    if not isinstance(spec.body, FormulaBody):
        return []
    starts = [f"{name.value} starts at {text.value}" for name, text in spec.body.carry]
    grads = [
        text.value
        if re.search(rf"^{name.value}_grad\b", text.value, re.M)
        else f"{name.value}_grad = {text.value}"
        for name, text in spec.body.grads
    ]
    return [
        line for text in (*starts, spec.body.text.value, *grads) for line in comment_lines(text)
    ]


def unit_of(op: OpPlan) -> Unit | None:
    dtypes = op.dtypes or ()
    if op.formula:
        backward = op.formula.backward
        plans = {"forward": op.formula.forward, "backward": backward.kernel if backward else None}
        kernels = [kernel_view(direction, plan) for direction, plan in plans.items() if plan]
        computed_in = dict.fromkeys(map(op.formula.formula.computes_in, dtypes))
        return Unit(op.spec, tuple(computed_in), tuple(kernels), reduces=op.formula.formula.reduces)
    if op.indexed:
        orders = op.indexed.orders
        below = [(), *(order.portable.inputs for order in orders)]
        programs = map(
            partial(ProgramView, recurs=bool(op.time)), DIRECTIONS, orders, op.kernels, below
        )
        if op.time:
            dtypes = tuple(dict.fromkeys(op.time.computes_in.values()))
        return Unit(op.spec, dtypes, programs=tuple(programs))
    if isinstance(op.spec.body, CBody):
        parameters, kinds = _body_parameters(op.spec, op.spec.body)
        return Unit(op.spec, dtypes, (), tuple(parameters), kinds)
    return None


def c_attributes(spec: OpSpec, body: CBody) -> list[Value]:
    """The attributes that a C body sees, other than as a length of its layout."""
    return [
        arg
        for arg in spec.attributes
        if arg.name not in body.letters
        and (arg.kind in _ATTRIBUTE_TYPES or (arg.kind is Kind.STR and not arg.is_list))
    ]


def given_lengths(spec: OpSpec, body: CBody) -> list[str]:
    """The letters that are also arguments. The kernel takes them after its other attributes."""
    return [letter for letter in body.letters if spec.argument(letter)]


def _lengths(body: CBody) -> list[str | int]:
    """The letters of the layout, and then its fixed lengths."""
    cores = (*body.inputs, *body.outputs)
    return list(dict.fromkeys([*body.letters, *(n for core in cores for n in core)]))


def _body_parameters(spec: OpSpec, body: CBody) -> tuple[list[tuple[str, str]], str]:
    namer = Namer(RESERVED)
    parameters = []
    for position, tensor in enumerate((*spec.tensors, *spec.outputs)):
        if tensor.name in dict(spec.updates):  # the body finds it in its output
            continue
        element = _ELEMENT_TYPES.get(tensor.dtype or "", tensor.dtype or "T")
        pointer = f"const {element} *" if position < len(spec.tensors) else f"{element} *"
        declaration = f"{pointer}restrict {namer.claim(tensor.name)}"
        parameters.append((declaration, f"({pointer})tensors[{position}]"))
    for position, letter in enumerate(body.letters):
        parameters.append((f"int64_t {namer.claim(letter)}", f"sizes[{position}]"))
    for offset, bound in enumerate(("begin", "end") if body.split else ()):
        declaration = f"int64_t {namer.claim(f'{body.split}_{bound}')}"
        parameters.append((declaration, f"sizes[{len(_lengths(body)) + offset}]"))
    kinds = ""
    for arg in c_attributes(spec, body):
        name, element = namer.claim(arg.name), _ATTRIBUTE_TYPES.get(arg.kind, "char")
        if arg.is_list or arg.kind is Kind.STR:
            members = [(f"const {element} *{name}", "pointer")]
            if arg.is_list:
                members.append((f"int64_t {namer.claim(f'{arg.name}_size')}", "integer"))
        else:
            members = [(f"{element} {name}", "real" if element == "double" else "integer")]
            if arg.optional:
                members.append((f"bool {namer.claim(f'has_{arg.name}')}", "integer"))
        for declaration, member in members:
            parameters.append((declaration, f"attributes[{len(kinds)}].{member}"))
            kinds += member[0]
    return parameters, kinds + "i" * len(given_lengths(spec, body))
