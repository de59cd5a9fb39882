"""The text of a formula, and of its authored gradients, as expressions."""

from __future__ import annotations

import ast
import functools
import math

from ..definitions.signature import identifier
from ..definitions.source import Text
from ..definitions.spec import (
    FLOAT_DTYPES,
    NUMBER_KINDS,
    FormulaBody,
    Kind,
    OpSpec,
    Value,
    python_name,
)
from ..definitions.syntax import Program, parse_program, too_deep
from ..diagnostics import DefinitionError, Report, did_you_mean, error_at
from . import ir
from .ir import Expr, Level
from .model import Formula, Output, State, state_leaf
from .primitives import PRIMITIVES

FUNCTIONS = ("mean", *(name for name, primitive in PRIMITIVES.items() if primitive.in_formulas))
MOST_TENSORS = 64  # the kernels keep one bit for each

_CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf}
_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "pow",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
}
_OPERATOR_HINTS: dict[type, tuple[str, str]] = {
    ast.BitXor: ("^ is not a power", "Write ** instead."),
    ast.BitAnd: ("& is not an operator of formulas", "Write `and` instead."),
    ast.BitOr: ("| is not an operator of formulas", "Write `or` instead."),
    ast.MatMult: ("a formula cannot multiply matrices", "Call matmul in an `invoke` body."),
}
# Each with whether its operands change places.
_COMPARISONS: dict[type, tuple[str, bool]] = {
    ast.Lt: ("less", False),
    ast.LtE: ("less_equal", False),
    ast.Gt: ("less", True),
    ast.GtE: ("less_equal", True),
    ast.Eq: ("equal", False),
    ast.NotEq: ("not_equal", False),
}
_FAULT = ir.tensor("?")
_OTHER_NAMES = {"ln": "log", "clamp": "clip", "fabs": "abs", "power": "pow", "expit": "sigmoid"}


def parse_formula(spec: OpSpec, body: FormulaBody) -> Formula:
    if len(spec.tensors) + len(spec.outputs) > MOST_TENSORS:
        raise error_at(spec.place, f"a formula takes and gives at most {MOST_TENSORS} tensors")
    parser = _Parser(spec)
    try:
        return parser.run(body)
    except RecursionError:
        raise too_deep(body.text) from None


class _Parser:
    def __init__(self, spec: OpSpec) -> None:
        self._spec = spec
        self._args = {arg.python_name: arg for arg in spec.args}
        self._scope: dict[str, Expr] = {}
        self._names: dict[Expr, str] = {}
        self._report = Report()
        self._reduces = self._recurs = False
        self._needs_floats: list[DefinitionError] = []
        self._tested: set[str] = set()
        self._used: dict[str, DefinitionError] = {}
        self._program: Program

    def run(self, body: FormulaBody) -> Formula:
        spec = self._spec
        starts = {
            identifier(name, 0, len(name.value)): self._start(text) for name, text in body.carry
        }
        self._scope = {python_name(name): state_leaf(name) for name in starts}
        self._recurs = bool(starts)
        self._read_statements(body.text)
        states = tuple(map(self._state, starts, starts.values(), (name for name, _ in body.carry)))
        outputs = [self._output(value, body.text) for value in spec.outputs]
        dtypes = self._dtypes()
        authored = self._authored(body, outputs, states)
        for name, untested in self._used.items():
            if name not in self._tested:
                self._report.errors += untested.problems
        if self._reduces:
            self._check_reduction_attributes()
        if states:
            self._check_recurrence(states)
        self._report.raise_errors()
        inputs = tuple(map(_leaf, spec.tensors))
        fixed = frozenset(value.dtype for value in (*spec.tensors, *spec.outputs) if value.dtype)
        has_axis = self._reduces or self._recurs
        return Formula(
            inputs, tuple(outputs), authored, self._names, dtypes, has_axis, fixed, states
        )

    def _parse(self, text: Text) -> list[ast.stmt]:
        names = (value.name for value in (*self._spec.args, *self._spec.outputs))
        self._program = parse_program(text, names)
        return self._program.statements

    def _start(self, text: Text) -> Expr:
        """A tensor argument, which may be absent and is then 0, or a number."""
        for tensor in self._spec.tensors:
            if text.value.strip() in (tensor.name, tensor.python_name):
                return ir.as_number(_leaf(tensor))
        match self._parse(text):
            case [ast.Expr(value)] if (
                start := self._number(value)
            ).level is Level.UNIFORM or self._report.errors:
                return start
        raise text.error(0, "a state starts at a number, an attribute or a tensor argument")

    def _state(self, name: str, start: Expr, key: Text) -> State:
        after = self._scope[python_name(name)]
        if after is state_leaf(name):
            self._report.error(key.place, f"the formula never sets the state {name!r}")
        return State(name, start, ir.as_number(after))

    def _check_recurrence(self, states: tuple[State, ...]) -> None:
        axis, reverse = self._spec.argument("axis"), self._spec.argument("reverse")
        if axis and (axis.kind is not Kind.INT or axis.is_list or axis.optional):
            self._report.error(axis.place, "a recurrence runs along `axis`, which must be one int")
        if reverse and (reverse.kind is not Kind.BOOL or reverse.is_list or reverse.optional):
            self._report.error(reverse.place, "`reverse` must be a bool")
        starts = {leaf.value for leaf in ir.tensors_in(state.start for state in states)}
        if all(tensor.name in starts or tensor.optional for tensor in self._spec.tensors):
            message = "a recurrence needs a tensor that has the step axis, and is not optional"
            self._report.error(self._spec.place, message)

    def _read_statements(self, text: Text) -> None:
        statements = self._parse(text)
        outputs = [output.python_name for output in self._spec.outputs]
        for statement in statements:
            match statement:
                case ast.Expr(value) if len(statements) == 1:
                    self._assign(outputs, value)
                case ast.Assign([ast.Name(id=name)], value):
                    self._assign([name], value)
                case ast.Assign([ast.Tuple(targets)], value) if all(
                    isinstance(t, ast.Name) for t in targets
                ):
                    self._assign([ast.unparse(target) for target in targets], value)
                case ast.AugAssign(ast.Name(id=name) as target, op, value):
                    self._assign([name], ast.copy_location(ast.BinOp(target, op, value), statement))
                case _:
                    raise self._program.error(
                        statement,
                        "expected an assignment",
                        f"Each of several lines sets a name, as in {outputs[0]} = ...",
                    )

    def _assign(self, names: list[str], value: ast.expr) -> None:
        values = value.elts if isinstance(value, ast.Tuple) else [value]
        if len(values) != len(names):
            raise self._program.error(
                value, f"this gives {len(values)} values for {', '.join(names)}"
            )
        for name, node in zip(names, [self._convert(item) for item in values], strict=True):
            self._scope[name] = node
            if node.operands:
                self._names.setdefault(node, name)

    def _output(self, value: Value, text: Text) -> Output:
        node = self._scope.get(value.python_name)
        if node is None:
            self._report.error(text.place, f"the formula never sets the output {value.name!r}")
            node = ir.ZERO
        dtype = value.dtype or ("bool" if node.is_condition else None)
        level = Level.SLICE if node.level is Level.SLICE else Level.ELEMENT
        return Output(value, ir.as_number(node), level, dtype)

    def _dtypes(self) -> tuple[str, ...]:
        spec = self._spec
        generic = [tensor for tensor in spec.tensors if tensor.dtype is None]
        if generic and all(tensor.optional for tensor in generic):
            self._report.error(spec.place, "one tensor that is not optional must give the dtype T")
        fixed = {tensor.dtype for tensor in spec.tensors}
        if generic:
            dtypes = spec.dtypes or FLOAT_DTYPES
        elif spec.dtypes:
            dtypes = spec.dtypes[:1]
        elif fixed - {"bool"} == {"float32"}:
            dtypes = ("float32",)
        elif self._needs_floats or not fixed or fixed.intersection(FLOAT_DTYPES):
            dtypes = ("float64",)
        else:
            dtypes = ("int64",) if "int64" in fixed else ("int32",)
        if self._needs_floats and not set(dtypes) <= set(FLOAT_DTYPES):
            self._report.errors += self._needs_floats[0].problems
        return dtypes

    def _authored(
        self, body: FormulaBody, outputs: list[Output], states: tuple[State, ...]
    ) -> dict[str, Expr]:
        self._scope |= {f"{state.name}_grad": state.cotangent for state in states}
        for output in outputs:
            self._scope[output.value.python_name] = output.leaf
            if output.has_gradient and f"{output.value.name}_grad" not in self._args:
                self._scope[f"{output.value.name}_grad"] = output.cotangent
        inputs = {
            n: t.name for t in self._spec.tensors if t.may_be_float for n in (t.name, t.python_name)
        }
        inputs |= {state.name: state.before.value for state in states}
        authored = {}
        for key, text in body.grads:
            with self._report.catching():
                if key.value not in inputs:
                    message = f"{key.value!r} is not a tensor argument that has a gradient"
                    raise key.error(0, message, did_you_mean(key.value, inputs))
                match self._parse(text):
                    case [ast.Expr(value)]:
                        gradient = ir.as_number(self._convert(value))
                        authored[inputs[key.value]] = gradient
                    case _:
                        raise text.error(0, "a gradient is one expression")
                seeds = {output.cotangent for output in outputs} | {
                    _FAULT,
                    *(s.cotangent for s in states),
                }
                if gradient is not ir.ZERO and seeds.isdisjoint(ir.tensors_in([gradient])):
                    seed = f"{outputs[0].value.name}_grad"
                    hint = f"A gradient is the slope times {seed}, or else 0."
                    raise text.error(0, f"this gradient never uses {seed}", hint)
        return authored

    def _check_reduction_attributes(self) -> None:
        axis, keepdims = self._spec.argument("axis"), self._spec.argument("keepdims")
        if axis and axis.kind is not Kind.INT:
            self._report.error(
                axis.place, "reductions run along `axis`, which must be int or int[]"
            )
        if keepdims and (keepdims.kind is not Kind.BOOL or keepdims.is_list):
            self._report.error(keepdims.place, "`keepdims` must be a bool")

    def _convert(self, node: ast.expr) -> Expr:
        """A fault is recorded and stands as a tensor, so that the faults after it are found too."""
        try:
            return self._expression(node)
        except DefinitionError as error:
            self._report.errors += error.problems
            return _FAULT

    def _number(self, node: ast.expr) -> Expr:
        return ir.as_number(self._convert(node))

    def _condition(self, node: ast.expr) -> Expr:
        return ir.as_condition(self._convert(node))

    def _expression(self, node: ast.expr) -> Expr:
        match node:
            case ast.Constant(value=bool() | int() | float() as value):
                return self._constant(node, value)
            case ast.Name():
                return self._name(node)
            case ast.UnaryOp(ast.USub(), ast.Constant(value=float() as zero)) if zero == 0:
                return self._constant(node, -0.0)
            case ast.UnaryOp(ast.USub(), operand):
                return -self._number(operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._number(operand)
            case ast.UnaryOp(ast.Not(), operand):
                return ~self._condition(operand)
            case ast.BinOp():
                return self._arithmetic(node)
            case ast.BoolOp(op, values):
                name = "logical_and" if isinstance(op, ast.And) else "logical_or"
                return functools.reduce(
                    functools.partial(ir.call, name), map(self._condition, values)
                )
            case ast.Compare(
                ast.Name(id=name), [ast.Is() | ast.IsNot() as op], [ast.Constant(value=None)]
            ):
                if name not in self._args or not self._args[name].optional:
                    raise self._program.error(node, f"{name} is not an optional argument")
                self._tested.add(name)
                present = ir.given(self._args[name].name)
                return ~present if isinstance(op, ast.Is) else present
            case ast.Compare(left, ops, rights) if all(type(op) in _COMPARISONS for op in ops):
                sides = [self._number(side) for side in (left, *rights)]
                tests = []
                for comparison, a, b in zip(ops, sides, sides[1:], strict=False):
                    name, swapped = _COMPARISONS[type(comparison)]
                    tests.append(ir.call(name, b, a) if swapped else ir.call(name, a, b))
                return functools.reduce(Expr.__and__, tests)
            case ast.IfExp(test, if_true, if_false):
                return self._choice(test, if_true, if_false)
            case ast.Call(ast.Name(id=name)):
                return self._call(name, node)
            case ast.Call(ast.Attribute(attr=name)):
                hint = f"Write {name}(...)." if name in FUNCTIONS else ""
                raise self._program.error(node, "formulas have no methods or modules", hint)
        raise self._program.error(
            node,
            "this is not part of the formula language",
            "A formula works element by element; slices, shapes and lists go in `invoke`.",
        )

    def _require_floats(self, node: ast.expr, what: str) -> None:
        if not self._needs_floats:
            hint = "Keep only float32 and float64 in `dtypes`; integer inputs are converted."
            self._needs_floats.append(
                self._program.error(node, f"{what} needs a float dtype", hint)
            )

    def _constant(self, node: ast.expr, value: float) -> Expr:
        number = ir.constant(value)
        if isinstance(number.value, float):
            self._require_floats(node, repr(number.value))
        return number

    def _name(self, node: ast.Name) -> Expr:
        name = node.id
        if name in self._scope:
            return self._scope[name]
        if arg := self._args.get(name):
            if not arg.is_tensor and (arg.is_list or arg.kind not in NUMBER_KINDS):
                raise self._program.error(
                    node, f"{name} is {arg.type_name}; formulas compute with numbers"
                )
            if arg.name in self._spec.no_need_buffer:
                message = f"{name} is no_need_buffer, so its values are not kept for a formula"
                raise self._program.error(node, message)
            if arg.optional and name not in self._used:
                hint = f"Write, for example, `y if {name} is None else y + {name}`."
                message = f"{name} may be None, but the formula never tests for that"
                self._used[name] = self._program.error(node, message, hint)
            return _leaf(arg)
        if name in _CONSTANTS:
            return self._constant(node, _CONSTANTS[name])
        hint = did_you_mean(name, [*self._scope, *self._args, *_CONSTANTS], "Declare it in `args`.")
        raise self._program.error(node, f"unknown name {name!r}", hint)

    def _arithmetic(self, node: ast.BinOp) -> Expr:
        # A long sum nests to the left; a loop keeps it off the stack.
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        result = self._number(chain[-1].left)
        for link in reversed(chain):
            name = _OPERATORS.get(type(link.op))
            if name is None:
                problem = _OPERATOR_HINTS.get(type(link.op), ("formulas have no such operator", ""))
                raise self._program.operator_error(link, *problem)
            result = self._apply(link, name, result, self._number(link.right))
        return result

    def _apply(self, node: ast.expr, name: str, *operands: Expr) -> Expr:
        exponent = operands[-1]
        if PRIMITIVES[name].float_only:
            self._require_floats(node, PRIMITIVES[name].symbol or name)
        elif name == "pow" and exponent.op == ir.CONSTANT and exponent.value < 0:
            self._require_floats(node, "a negative power")
        return ir.call(name, *operands)

    def _choice(self, test: ast.expr, if_true: ast.expr, if_false: ast.expr) -> Expr:
        condition, a, b = self._condition(test), self._convert(if_true), self._convert(if_false)
        if a.is_condition and b.is_condition:
            return (condition & a) | (~condition & b)
        return ir.where(condition, ir.as_number(a), ir.as_number(b))

    def _call(self, name: str, node: ast.Call) -> Expr:
        if name not in FUNCTIONS:
            for argument in node.args:
                self._convert(argument)
            usual = _OTHER_NAMES.get(name, name.replace("arc", "a"))
            hint = did_you_mean(usual, FUNCTIONS, "Other ops can be called from an `invoke` body.")
            raise self._program.error(node, f"unknown function {name!r}", hint)
        reduces = name == "mean" or name in ir.REDUCTIONS
        arity = 1 if reduces else PRIMITIVES[name].arity
        if node.keywords or len(node.args) != arity:
            hint = ""
            if name in ("max", "min") and len(node.args) == 2:
                hint = f"{name} reduces along an axis; {name}imum(a, b) compares two values."
            elif reduces:
                hint = "The axis comes from the op's attribute named `axis`."
            plain = f"{arity} argument{'s' * (arity > 1)}{', without names' * bool(node.keywords)}"
            raise self._program.error(node, f"{name} takes {plain}", hint)
        if name == "where":
            return self._choice(*node.args)
        if reduces and self._recurs:
            hint = "Reduce before or after it, in an `invoke` body."
            raise self._program.error(node, "a recurrence cannot hold a reduction", hint)
        self._reduces |= reduces
        operands = [self._number(argument) for argument in node.args]
        if name == "mean":
            self._require_floats(node, name)
            return ir.call("sum", *operands) / ir.SLICE_SIZE
        return self._apply(node, name, *operands)


def _leaf(arg: Value) -> Expr:
    if arg.is_tensor:
        return ir.tensor(arg.name, is_condition=arg.dtype == "bool")
    return ir.attribute(arg.name, is_condition=arg.kind is Kind.BOOL)
