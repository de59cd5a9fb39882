"""The definition of an op that has a `formula` and a `layout`, as a program."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..definitions import limits
from ..definitions.signature import whole_name
from ..definitions.source import Text
from ..definitions.spec import FLOAT_DTYPES, IndexedBody, Kind, OpSpec, python_name
from ..definitions.syntax import parse_program
from ..diagnostics import Report, did_you_mean, error_at
from ..formulas import ir
from ..formulas.ir import Expr, Index, Role, Type
from ..naming import Namer
from . import terms
from .carry import StateKeys, state_pads
from .expressions import IndexedConverter
from .faults import Fault, Found, checks_of
from .liveness import with_state_checks
from .model import Array, Definition, IndexedFormula, Program, adjoints_of, pruned
from .names import Case, Names
from .reads import parse_pads
from .sizes import Sizes
from .states import Assumed
from .steps import Steps
from .traits import BINDERS, arrays_in, is_integer, is_static

if TYPE_CHECKING:
    from ..formulas.callees import Callees

_Shapes = Mapping[str, tuple[Expr, ...]]


def parse_indexed(spec: OpSpec, body: IndexedBody, callees: Callees) -> IndexedFormula:
    if len(spec.tensors) + len(spec.outputs) > limits.MOST_TENSORS:
        message = f"a formula takes and gives at most {limits.MOST_TENSORS} tensors"
        raise error_at(spec.place, message)
    assumed: dict[str, Assumed] = {}
    for _ in range(2 * len(body.carry) + 3):
        parser = _Parser(spec, body, callees, assumed)
        before, assumed = parser.read()
        if assumed == before:
            return parser.formula()
    name = next(name for name in assumed if assumed[name] != before[name])
    state = parser.states.by_name[name]
    message = f"{name} reads itself further on at each step, so it needs an `extent`"
    raise state.key.error(0, message, state.extent_hint)


def length_names(spec: OpSpec, body: IndexedBody) -> list[str]:
    """Those that an axis of an input gives alone."""
    axes = [axis.name for axes in body.layout[: len(spec.tensors)] for axis in axes]
    return [name for name in dict.fromkeys(axes) if name.isidentifier() and not spec.argument(name)]


def is_indexed_condition(spec: OpSpec, text: Text) -> bool:
    """Whether a condition of `require` is in the language of the formula, not that of `invoke`."""
    if not isinstance(spec.body, IndexedBody):
        return False
    lengths = length_names(spec, spec.body)
    statements = parse_program(text, [*lengths, *(arg.name for arg in spec.args)]).statements
    nodes = [node for statement in statements for node in ast.walk(statement)]
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    if any(isinstance(node, ast.Call) for node in nodes) or names & {*map(python_name, lengths)}:
        return True
    reads_tensors = any(tensor.python_name in names for tensor in spec.tensors)
    return reads_tensors and not any(isinstance(node, ast.Attribute) for node in nodes)


class _Parser:
    def __init__(
        self, spec: OpSpec, body: IndexedBody, callees: Callees, assumed: Mapping[str, Assumed]
    ) -> None:
        self._spec, self._body, self._report = spec, body, Report()
        self._reader = IndexedConverter(spec, self._report, callees, assumed)
        self.states = self._reader.states
        self._lengths = length_names(spec, body)
        self._declared = [*self._lengths, *(value.name for value in (*spec.args, *spec.outputs))]
        self._namer = Namer(self._declared)
        self._declared += [whole_name(key) for key, _ in body.carry]
        position = self._namer.claim("position")
        self._reader.position = Array(position, Role.POSITION, Type.of("int64"), ())

    def read(self) -> tuple[dict[str, Assumed], dict[str, Assumed]]:
        """Gives what it assumed of the states, and what it found."""
        spec, body, reader = self._spec, self._body, self._reader
        inputs, shapes = self._read_layout()
        reader.arrays = {python_name(array.name): array for array in inputs}
        bare_outputs = [Array("", Role.OUTPUT, ir.REAL, shape) for shape in shapes.values()]
        reader.names = Names(reader, Sizes([*inputs, *bare_outputs]), self._namer)
        cases = self._cases_in(body.text, shapes)
        StateKeys(reader, body, self._length, self._parse, self._namer).declare(cases, shapes)
        self._read_pads()
        self._define(body.text, cases, shapes)
        self._report.raise_errors()
        with reader.faults.apart() as self._faults:
            self._static = self._requirements()
            self._outputs = [
                self._output(x.name, x.dtype, shapes[x.python_name]) for x in spec.outputs
            ]
        self._bare = Program(inputs, (), tuple(x.array for x in self._outputs))
        self._gradients = self._authored(self._bare)
        self._report.raise_errors()
        found = self.states.settle()
        self._report.raise_errors()
        return {name: state.assumed for name, state in self.states.by_name.items()}, found

    def formula(self) -> IndexedFormula:
        reader, labels, dtypes = self._reader, self._reader.names.labels, self._dtypes()
        reader.report_untested_optionals()
        self._report.raise_errors()
        steps = Steps(self.states.definitions, reader.names.sizes, labels, self._namer)
        scans = tuple(map(steps.with_arrays, self.states.scans))
        shared = (*reader.names.definitions, *steps.definitions.values())

        def whole(inputs: tuple[Array, ...], outputs: list[Definition], found: Found) -> Program:
            arrays = tuple(x.array for x in outputs)
            program = pruned(Program(inputs, (*shared, *outputs), arrays, checks_of(found), scans))
            return with_state_checks(program, self.states.faults, self._namer)

        inputs = self._bare.inputs
        program = whole(inputs, self._outputs, self._faults)
        known = (*inputs, *program.outputs, *adjoints_of(self._bare).values())
        authored = {x: whole(known, [last], found) for x, (last, found) in self._gradients.items()}
        self._require_seeds(authored)
        if any(reader.position in arrays_in(x.values) for x in (program, *authored.values())):
            program = replace(program, inputs=(*inputs, reader.position))
        self._check_size([program, *authored.values()])
        lengths = tuple(reader.scope[python_name(name)] for name in self._lengths)
        orders = self._body.orders
        return IndexedFormula(program, dtypes, lengths, self._static, authored, orders, labels)

    def _dtypes(self) -> tuple[str, ...]:
        spec = self._spec
        generic = [tensor for tensor in spec.tensors if tensor.dtype is None]
        if generic and all(tensor.optional for tensor in generic):
            raise error_at(spec.place, "one tensor that is not optional must give the dtype T")
        if generic or spec.dtypes:
            return (spec.dtypes or FLOAT_DTYPES)[: None if generic else 1]
        floats = {tensor.dtype for tensor in spec.tensors}.intersection(FLOAT_DTYPES)
        return ("float32",) if floats == {"float32"} else ("float64",)

    def _parse(self, text: Text) -> list[ast.stmt]:
        self._reader.program = parse_program(text, self._declared, flat_chains=True)
        return self._reader.program.statements

    def _read_layout(self) -> tuple[tuple[Array, ...], dict[str, tuple[Expr, ...]]]:
        spec, reader = self._spec, self._reader
        reader.names = Names(reader, Sizes(()), self._namer)
        for name in self._lengths:
            reader.scope[python_name(name)] = ir.attribute(name, ir.INTEGER, Role.LENGTH)
        shapes = [tuple(map(self._length, axes)) for axes in self._body.layout]
        self._report.raise_errors()
        for axes in self._body.layout:
            if len(axes) > limits.MOST_SUBSCRIPTS:
                raise axes[0].error(0, f"a tensor has at most {limits.MOST_SUBSCRIPTS} axes here")
        inputs = tuple(
            Array(tensor.name, Role.ARGUMENT, Type.of(tensor.dtype), shape, tensor.optional)
            for tensor, shape in zip(spec.tensors, shapes, strict=False)
        )
        for array in inputs:
            others = {axis for other in inputs if other is not array for axis in other.shape}
            if any(axis.role is Role.LENGTH and axis not in others for axis in array.shape):
                reader.tested.add(python_name(array.name))  # without it, that length is 0
        names = (output.python_name for output in spec.outputs)
        return inputs, dict(zip(names, shapes[len(inputs) :], strict=True))

    def _length(self, text: Text) -> Expr:
        spec, reader = self._spec, self._reader
        match self._parse(text):
            case [ast.Expr(node)]:
                pass
            case _:
                raise text.error(0, "a length is a name, a number, or an expression of those")
        values = {value.python_name: value for value in (*spec.args, *spec.outputs)}
        functions = [call.func for call in ast.walk(node) if isinstance(call, ast.Call)]
        for part in ast.walk(node):
            if not isinstance(part, ast.Name) or part in functions:
                continue
            if value := values.get(part.id):
                if value.kind is not Kind.INT or value.is_list or value.optional:
                    message = f"{part.id} names a length, and also a {value.type_name}"
                    raise reader.program.error(part, message)
            elif part.id not in reader.scope:
                hint = f"Use it alone as an axis of an input, or add the argument `int {part.id}`."
                raise reader.program.error(part, f"nothing gives the length {part.id}", hint)
        length = reader.integer(node, "a length")
        if not is_static(length) or (length.op == ir.CONSTANT and length.value < 0):
            raise text.error(0, "a length is a whole number, of lengths and `int` attributes")
        return length

    def _read_pads(self) -> None:
        arrays = self._reader.arrays
        for key, given in self._body.pads:
            with self._report.catching():
                if state := self.states.by_name.get(python_name(key.name)):
                    state.pads = state_pads(state, key, given)
                elif array := arrays.get(python_name(key.name)):
                    self._reader.pads[array] = parse_pads(key, given, array)
                else:
                    message = f"{key.name!r} is not a tensor argument of {self._spec.name}"
                    hint = did_you_mean(key.name, [*arrays, *self.states.by_name])
                    raise key.error(0, message, hint)

    def _cases_in(self, text: Text, shapes: _Shapes) -> list[tuple[str, Case]]:
        """`shapes` are those of the names that it must set."""
        statements = self._parse(text)
        return [x for line in statements for x in self._cases(line, len(statements), [*shapes])]

    def _define(self, text: Text, cases: Sequence[tuple[str, Case]], shapes: _Shapes) -> None:
        reader = self._reader
        for position, (name, case) in enumerate(cases):
            reader.unread = {name for name, _ in cases[position:]}
            if name in reader.scope or name in reader.arrays or self._spec.argument(name):
                what = "a length" if name in reader.scope else "an argument"
                raise case.error(f"{name} is {what}, and cannot be defined", "Choose another name.")
            reader.names.define(name, case, shapes.get(name))
        reader.unread = set()
        for name in shapes:
            if name not in reader.names.defined:
                raise text.error(0, f"the formula never sets the output {name!r}")

    def _cases(self, line: ast.stmt, lines: int, outputs: list[str]) -> list[tuple[str, Case]]:
        program = self._reader.program
        match line:
            case ast.Expr(value) if lines == 1:
                targets = [ast.copy_location(ast.Name(name), value) for name in outputs]
            case ast.Assign([target], value):
                targets = [*target.elts] if isinstance(target, ast.Tuple) else [target]  # type: ignore[list-item]
            case ast.AugAssign():
                hint = "Write sum(... for j in range(N)); to scatter, add `if dst[j] == n`."
                raise program.error(line, "a name is defined once, and never added to", hint)
            case _:
                hint = f"Each line defines a name, as in {outputs[0]}[i] = ..."
                raise program.error(line, "expected an assignment", hint)
        values = value.elts if isinstance(value, ast.Tuple) else [value]
        if len(values) != len(targets):
            raise program.error(value, f"this gives {len(values)} values for {len(targets)} names")
        return list(map(self._case, targets, values))

    def _case(self, target: ast.expr, value: ast.expr) -> tuple[str, Case]:
        program = self._reader.program
        match target:
            case ast.Name(id=name):
                items = []
            case ast.Subscript(ast.Name(id=name), key):
                items = key.elts if isinstance(key, ast.Tuple) else [key]
            case ast.Subscript(ast.Subscript()):
                message = "all subscripts go in one pair of brackets"
                raise program.error(target, message, "Write x[i, j], not x[i][j].")
            case _:
                raise program.error(target, "the left side is a name, with or without subscripts")
        places: list[str | int] = []
        for item in items:
            if isinstance(item, ast.Name) and item.id in places:
                hint = f"Use two indices, and test them: a if {item.id} == j else b."
                raise program.error(item, f"the index {item.id} is on the left twice", hint)
            if isinstance(item, ast.Name):
                places.append(item.id)
            elif re.fullmatch(r"-?\d{1,18}", ast.unparse(item)):
                places.append(int(ast.unparse(item)))
            else:
                hint = "To scatter, write out[n] = sum(v[j] for j in range(E) if dst[j] == n)."
                message = "a place on the left is a new index or a whole number"
                raise program.error(item, message, "" if isinstance(item, ast.Slice) else hint)
        if len(places) > limits.MOST_SUBSCRIPTS:
            raise program.error(target, f"a name has at most {limits.MOST_SUBSCRIPTS} subscripts")
        return name, Case(tuple(places), value, program, target)

    def _output(self, text: str, dtype: str | None, shape: Sequence[Expr]) -> Definition:
        names, indices = self._reader.names, list[Index]()
        name = names.defined[python_name(text)]
        for axis, length in enumerate(shape):
            index = Index(name.label(axis), start=ir.ZERO, stop=length)
            indices.append(terms.fresh(index, frozenset(indices)))
        subscripts = terms.variables(indices)
        if (gap := names.gap(name, subscripts)) != []:
            place = f"{text}[{', '.join(gap)}]" if gap else f"all of {text}"
            raise name.cases[0].error(f"the cases leave a gap: they do not define {place}")
        for case in name.cases:
            if case.applies_to(subscripts) is terms.FALSE and ir.ZERO not in shape:
                raise case.error(f"this place is outside the layout of {text}")
        with self._reader.faults.under(loops=indices):
            if state := self.states.by_name.get(name.text):
                value = self.states.read(state, subscripts, name.cases[0].error)
            else:
                value = names.inlined(name, subscripts)
        self._report.raise_errors()
        type = Type.of(dtype or ("bool" if value.is_condition else None))
        if type.kind == "integer" and not is_integer(value := ir.as_number(value)):
            raise name.cases[0].error(f"{text} holds integers, but this is real", "Write int(...).")
        if type.kind == "condition" and not value.is_condition:
            value = terms.compare("not_equal", value, ir.ZERO)
        value = terms.as_real(value) if type.kind == "real" else value
        return Definition(Array(text, Role.OUTPUT, type, tuple(shape)), tuple(indices), value)

    def _requirements(self) -> dict[str, Expr]:
        """Those of lengths and attributes. The others become faults."""
        static: dict[str, Expr] = {}
        for message, text in self._spec.requirements:
            if not is_indexed_condition(self._spec, text):
                continue
            match self._parse(text):
                case [ast.Expr(node)]:
                    condition = self._reader.condition(node)
                case _:
                    raise text.error(0, "a condition is one expression")
            if is_static(condition):
                static[message] = terms.all_of([static.get(message, terms.TRUE), condition])
            else:
                self._reader.faults.add({Fault(message, test=terms.negated(condition)): terms.TRUE})
        return static

    def _authored(self, program: Program) -> dict[Array, tuple[Definition, Found]]:
        """A `grad` reads the outputs as tensors, so that they carry the derivative it gives."""
        reader, authored = self._reader, {}
        floats = {array.name: array for array in program.inputs if array.has_gradient}
        arrays = dict(reader.arrays)
        for array in (*program.outputs, *adjoints_of(program).values()):
            reader.arrays[python_name(array.name)] = array
        for key, text in self._body.grads:
            if key.name not in floats:
                message = f"{key.name!r} is not a tensor argument that has a gradient"
                raise key.error(0, message, did_you_mean(key.name, floats))
            array, name, outer = floats[key.name], f"{key.name}_grad", dict(reader.names.defined)
            shapes = {name: () if text.name == "0" else array.shape}
            self._define(text, self._cases_in(text, shapes), shapes)
            self._report.raise_errors()
            with reader.faults.apart() as faults:
                authored[array] = self._output(name, None, shapes[name]), faults
            reader.names.defined = outer
        reader.arrays = arrays
        return authored

    def _require_seeds(self, authored: Mapping[Array, Program]) -> None:
        adjoints = list(adjoints_of(self._bare).values())
        for (_, text), found in zip(self._body.grads, authored.values(), strict=True):
            is_zero = found.definitions[-1].value is terms.as_real(ir.ZERO)
            if not is_zero and set(adjoints).isdisjoint(arrays_in(found.values)):
                seed = adjoints[0].name if adjoints else "out_grad"
                hint = f"A gradient is the slope times {seed}, or else 0."
                raise text.error(0, f"this gradient never uses {seed}", hint)

    def _check_size(self, programs: Iterable[Program]) -> None:
        nodes = ir.walk(value for program in programs for value in program.values)
        depths: dict[Expr, int] = {}
        for node in nodes:
            depths[node] = (node.op in BINDERS) + max(
                map(depths.__getitem__, node.operands), default=0
            )
        counts = {
            "operations, with its names written out": (len(nodes), limits.LARGEST_EXPANSION),
            "reductions": (sum(node.op in BINDERS for node in nodes), limits.MOST_REDUCTIONS),
            "reductions inside each other": (max(depths.values()), limits.DEEPEST_REDUCTION),
        }
        for what, (count, limit) in counts.items():
            if count > limit:
                message = f"this has {count:,} {what}, and the limit is {limit:,}"
                raise self._body.text.error(0, message, "Split it into several ops.")
