"""`invoke` bodies: a small subset of Python whose calls are ops."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from ..diagnostics import did_you_mean
from ..naming import Namer
from .literals import DTYPE_NAMES, NAMED_CONSTANTS
from .source import Text
from .spec import NO_DEFAULT, KernelBody, OpSpec, Value
from .suggestions import suggest
from .syntax import Program, parse_program

_PROPERTIES = ("shape", "dtype", "ndim", "size", "T", "mT")
_PLAIN_NODES = (
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Tuple, ast.List),
    *(ast.Subscript, ast.Slice, ast.Starred, ast.Constant),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context),
)


@dataclass(frozen=True)
class Callee:
    spec: OpSpec
    is_standard: bool


class OpName(ast.Name):
    """The function of a call, resolved. `id` is its name in Python."""

    callee: Callee


@dataclass(frozen=True)
class Assignment:
    targets: tuple[str, ...]
    value: ast.expr

    @cached_property
    def reads(self) -> set[str]:
        return {node.id for node in ast.walk(self.value) if type(node) is ast.Name}

    @property
    def edits_in_place(self) -> bool:
        calls = (node for node in ast.walk(self.value) if isinstance(node, OpName))
        return any(call.id == call.callee.spec.inplace_name for call in calls)


@dataclass(frozen=True)
class Composition:
    """Assignments that set every output, and each name once. Names are Python's."""

    assignments: tuple[Assignment, ...]
    calls: tuple[tuple[OpSpec, int], ...]  # ops of this package, with the offset of the call

    def needed_for(self, names: Iterable[str]) -> list[Assignment]:
        """An edit in place is needed even if nothing reads its result."""
        wanted, needed = set(names), []
        for assignment in reversed(self.assignments):
            if wanted.intersection(assignment.targets) or assignment.edits_in_place:
                needed.append(assignment)
                wanted |= assignment.reads
        return needed[::-1]


def callable_names(specs: Iterable[OpSpec], is_standard: bool) -> dict[str, Callee]:
    return {name: Callee(spec, is_standard) for spec in specs for name in spec.function_names}


def accepts_omission(args: tuple[Value, ...], index: int) -> bool:
    """An optional argument defaults to None when all after it can be left out too."""
    if args[index].default is not NO_DEFAULT:
        return True
    return all(arg.optional or arg.default is not NO_DEFAULT for arg in args[index:])


def impl_kernel(spec: OpSpec, text: Text, local: Mapping[str, object]) -> KernelBody | None:
    """Paddle's `invoke: name_impl(a, b)`, which means the kernel of that name."""
    if "_impl" not in text.value:
        return None
    program = parse_program(text, (arg.name for arg in spec.args))
    match program.statements:
        case [ast.Expr(ast.Call(func=ast.Name(id=name), args=given, keywords=[]))] if (
            name.endswith("_impl") and name not in local
        ):
            args = {arg.python_name: arg.name for arg in spec.args}
            outputs = {output.python_name for output in spec.outputs}
            names = [getattr(node, "id", None) for node in given]
            for node, given_name in zip(given, names, strict=True):
                if given_name not in args and given_name not in outputs:
                    raise program.error(node, f"{name} can be passed only arguments of {spec.name}")
            return KernelBody(name, tuple(args[given] for given in names if given in args))
    return None


def parse_composition(
    spec: OpSpec,
    text: Text,
    local: Mapping[str, Callee],
    standard: Callable[[], Mapping[str, Callee]],
) -> Composition:
    program = parse_program(text, (value.name for value in (*spec.args, *spec.outputs)))
    return _Resolver(spec, program, local, standard).run()


def parse_condition(spec: OpSpec, text: Text) -> ast.expr:
    """A condition of `require`. It sees the arguments, and calls nothing."""
    program = parse_program(text, (arg.name for arg in spec.args))
    for node in ast.walk(program.statements[0]):
        if isinstance(node, ast.Call):
            raise program.error(node, "a condition looks at shapes and attributes; it cannot call")
    match program.statements:
        case [ast.Expr(value)] if not isinstance(value, ast.Starred):
            condition: ast.expr = _Resolver(spec, program, {}, dict).visit(value)
            return condition
    raise text.error(0, "a condition is one expression")


class _Resolver(ast.NodeTransformer):
    def __init__(
        self,
        spec: OpSpec,
        program: Program,
        local: Mapping[str, Callee],
        standard: Callable[[], Mapping[str, Callee]],
    ) -> None:
        self._spec, self._program, self._local, self._standard = spec, program, local, standard
        # Each name of the author's, and what it is called at this point.
        self._scope = {arg.python_name: arg.python_name for arg in spec.args}
        self._calls: list[tuple[OpSpec, int]] = []

    def run(self) -> Composition:
        outputs = [output.python_name for output in self._spec.outputs]
        written = [self._assignment(s, outputs) for s in self._program.statements]
        last = {name: index for index, (names, _) in enumerate(written) for name in names}
        namer = Namer([*self._scope, *last])
        arguments = set(self._scope)
        assignments: list[Assignment] = []
        for index, (names, value) in enumerate(written):
            parts = [(names, value)]
            if isinstance(value, ast.Tuple) and len(names) == len(value.elts) > 1:
                parts = [([name], item) for name, item in zip(names, value.elts, strict=True)]
            elif names != outputs[:1] or not self._spec.outputs[0].is_list:
                self._check_count(value, len(names), is_output=names[0] in outputs)
            for (name, *others), part in parts:
                if name in outputs and not others and last[name] == index:
                    self._check_kind(part, self._spec.outputs[outputs.index(name)])
            # Only the last assignment to a name keeps it, and none may hide an argument.
            renamed = {
                name: name if last[name] == index and name not in arguments else namer.claim(name)
                for name in names
            }
            for targets, part in parts:
                if isinstance(part, ast.Starred):
                    raise self._program.error(part, "* unpacks only inside a list or a tuple")
                assignments.append(
                    Assignment(tuple(map(renamed.__getitem__, targets)), self.visit(part))
                )
            self._scope |= renamed
        for name in outputs:
            if name not in last:
                raise self._program.text.error(0, f"the output {name!r} is never set")
        return Composition(tuple(assignments), tuple(self._calls))

    def _assignment(self, statement: ast.stmt, outputs: list[str]) -> tuple[list[str], ast.expr]:
        match statement:
            case ast.Expr(value) if len(self._program.statements) == 1:
                return outputs, value
            case ast.Assign([target], value):
                items = target.elts if isinstance(target, ast.Tuple) else [target]
                names = [item.id for item in items if isinstance(item, ast.Name)]
                if names and len(names) == len(items):
                    return names, value
        raise self._program.error(statement, "expected one expression, or lines of `name = value`")

    def _check_count(self, value: ast.expr, expected: int, is_output: bool) -> None:
        given = None
        if isinstance(value, ast.Call) and isinstance(value.func, ast.Name):
            outputs = callee.spec.visible_outputs if (callee := self._find(value.func.id)) else ()
            given = len(outputs) if outputs and not outputs[0].is_list else None
        elif isinstance(value, ast.Tuple):
            given = len(value.elts) if expected > 1 or is_output else None
        elif isinstance(value, ast.BinOp | ast.UnaryOp):
            given = 1
        if given not in (None, expected):
            message = f"this gives {given} results, but {expected} are needed"
            raise self._program.error(value, message)

    def _check_kind(self, value: ast.expr, output: Value) -> None:
        given = output.type_name
        match value:
            case ast.Attribute(attr="shape" | "dtype" | "ndim" | "size"):
                given = f"a {value.attr}"
            case ast.Constant(value=int() | float() | str()):
                given = "a literal"
            case ast.Call(ast.Name(id=name)) if callee := self._find(name):
                if callee.spec.visible_outputs[0].is_list != output.is_list:
                    given = callee.spec.visible_outputs[0].type_name
        if given != output.type_name:
            message = f"this gives {given}, but {output.name} is {output.type_name}"
            raise self._program.error(value, message)

    def _find(self, name: str) -> Callee | None:
        return self._local.get(name) or self._standard().get(name)

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, _PLAIN_NODES):
            raise self._program.error(node, "`invoke` takes only calls, operators and literals")
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor):
            hint = "Write **, or bitwise_xor."
            raise self._program.operator_error(node, "^ is not a power", hint)
        return super().generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._scope:
            return ast.Name(self._scope[node.id], ast.Load())
        if node.id in NAMED_CONSTANTS or node.id in DTYPE_NAMES:
            return ast.Constant(NAMED_CONSTANTS.get(node.id, node.id))
        hint = did_you_mean(node.id, self._scope)
        raise self._program.error(node, f"unknown name {node.id!r}", hint)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if node.attr not in _PROPERTIES:
            known = ", ".join(_PROPERTIES)
            raise self._program.error(node, f"`invoke` knows only these properties: {known}")
        return ast.Attribute(self.visit(node.value), node.attr, ast.Load())

    def visit_Call(self, node: ast.Call) -> ast.expr:
        match node:
            case ast.Call(ast.Attribute(attr="dtype" | "shape") as attribute, [], []):
                return self.visit_Attribute(attribute)
            case ast.Call(ast.Name(id="detach"), [operand], []) if "detach" not in self._local:
                return ast.Call(ast.Attribute(self.visit(operand), "detach", ast.Load()), [], [])
            case ast.Call(ast.Name(id=name) as written, given, keywords):
                callee = self._find(name)
                if callee is None:
                    hint = suggest(name, [*self._local, *self._standard()])
                    raise self._program.error(written, f"unknown op {name!r}", hint)
                check_arguments(self._program, node, name, callee.spec.args)
                if not callee.is_standard:
                    self._calls.append((callee.spec, self._program.offset(node)))
                function = OpName(name, ast.Load())
                function.callee = callee
                named = [ast.keyword(word.arg, self.visit(word.value)) for word in keywords]
                return ast.Call(function, [self.visit(value) for value in given], named)
        raise self._program.error(node, "only ops can be called, by their plain names")


def check_arguments(program: Program, call: ast.Call, op: str, args: tuple[Value, ...]) -> None:
    names = [arg.python_name for arg in args]
    usage = f"It is {op}({', '.join(names)})."
    if any(isinstance(value, ast.Starred) for value in call.args):
        raise program.error(call, "write out each argument of an op", usage)
    if len(call.args) > len(args):
        raise program.error(call.args[len(args)], f"too many arguments for {op}", usage)
    unset = names[len(call.args) :]
    for word in call.keywords:
        if word.arg not in unset:
            raise program.error(word, f"{op} cannot take {word.arg} here", usage)
        unset.remove(word.arg)
    for name in unset:
        if not accepts_omission(args, names.index(name)):
            raise program.error(call, f"{op} also needs {name}", usage)
