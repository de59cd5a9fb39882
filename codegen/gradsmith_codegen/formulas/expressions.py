"""One expression of a formula, from Python's syntax tree to ours."""

from __future__ import annotations

import ast
import functools
import math
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..definitions.spec import NUMBER_KINDS, Kind, OpSpec, Value
from ..definitions.suggestions import suggest
from ..definitions.syntax import Program
from ..diagnostics import DefinitionError, Report, did_you_mean
from . import ir
from .compound_reductions import COMPOUND_REDUCTIONS
from .draws import DRAWS, MOST_CALLS, draw
from .inlining import Inliner
from .ir import PER_ELEMENT, REDUCED, Expr, Role
from .primitives import ORDERS, PRIMITIVES, is_order

if TYPE_CHECKING:
    from .callees import Callees

FUNCTIONS = (*COMPOUND_REDUCTIONS, *(name for name, row in PRIMITIVES.items() if row.in_formulas))
FUNCTIONS += DRAWS

CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf}
OPERATORS: dict[type, str] = {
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
COMPARISONS: dict[type, tuple[str, bool]] = {
    ast.Lt: ("less", False),
    ast.LtE: ("less_equal", False),
    ast.Gt: ("less", True),
    ast.GtE: ("less_equal", True),
    ast.Eq: ("equal", False),
    ast.NotEq: ("not_equal", False),
}
_ATTRIBUTE_TYPES = {Kind.BOOL: ir.CONDITION, Kind.INT: ir.INTEGER}
FAULT = ir.tensor("", Role.ARGUMENT, PER_ELEMENT)


class Converter:
    """Also notes what the expressions ask of the op as a whole."""

    def __init__(self, spec: OpSpec, report: Report, callees: Callees) -> None:
        self._spec, self._report, self._callees = spec, report, callees
        self._args = {arg.python_name: arg for arg in spec.args}
        self.tested: set[str] = set()
        self._used: dict[str, DefinitionError] = {}
        self._call_numbers: dict[ast.AST, int] = {}
        self.scope: dict[str, Expr] = {}
        self.read: set[str] = set()  # the arguments whose values or presence it reads
        self.reduces = self.recurs = False
        self.needs_floats: DefinitionError | None = None  # the error if T may be an integer
        self.program: Program  # the one that is being read

    def report_untested_optionals(self) -> None:
        for name, untested in self._used.items():
            if name not in self.tested:
                self._report.errors += untested.problems

    def convert(self, node: ast.expr) -> Expr:
        """A fault is recorded and stands as a tensor, so that the faults after it are found too."""
        try:
            return self._expression(node)
        except DefinitionError as error:
            self._report.errors += error.problems
            return FAULT

    def number(self, node: ast.expr) -> Expr:
        return ir.as_number(self.convert(node))

    def as_real(self, number: Expr) -> Expr:
        """What goes into or out of a called op. Without subscripts, integers compute as reals."""
        return number

    def presence(self, node: ast.expr) -> Expr | None:
        """If that is an optional argument, whether it is there. It then counts as tested."""
        name = node.id if isinstance(node, ast.Name) else ""
        if name in self.scope or name not in self._args or not self._args[name].optional:
            return None
        test = ast.Compare(node, [ast.IsNot()], [ast.Constant(None)])
        return self.convert(ast.copy_location(test, node))

    def indices_in_scope(self) -> Sequence[Expr]:
        return ()

    def draw(
        self, node: ast.Call, kind: str, seed: Expr, call: int, indices: Sequence[Expr]
    ) -> Expr:
        for operand in (seed, *indices):
            is_plain = operand.op == ir.CONSTANT or operand.role is Role.ARGUMENT
            if operand is not FAULT and not (is_plain and operand.type.kind == "integer"):
                message = f"{kind} takes only whole literals, int attributes and integer tensors"
                hint = f"To mix in another number, name the draw: {kind}(seed, 0, step)."
                raise self.program.error(node, message, hint)
        return draw(kind, seed, call, ir.POSITION, indices)

    def call_number(self, node: ast.Call) -> int:
        """How many draws stand before it in the text, those of called ops included."""
        if node not in self._call_numbers:
            nodes = (x for statement in self.program.statements for x in ast.walk(statement))
            calls = sorted((x for x in nodes if isinstance(x, ast.Call)), key=self.program.offset)
            count = 0
            for call in calls:
                self._call_numbers[call], name = count, getattr(call.func, "id", "")
                if name in DRAWS:
                    count += len(call.args) == 1
                elif name not in FUNCTIONS:
                    count += self._callees.draw_count(name, self._spec)
        return self._call_numbers[node]

    def _condition(self, node: ast.expr) -> Expr:
        return ir.as_condition(self.convert(node))

    def _expression(self, node: ast.expr) -> Expr:
        match node:
            case ast.Constant(value=bool() | int() | float() as value):
                return self._constant(node, value)
            case ast.Name():
                return self._name(node)
            case ast.UnaryOp(ast.USub(), ast.Constant(value=float() as zero)) if zero == 0:
                return self._constant(node, -0.0)
            case ast.UnaryOp(ast.USub(), operand):
                return -self.number(operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.number(operand)
            case ast.UnaryOp(ast.Not(), operand):
                return ~self._condition(operand)
            case ast.BinOp():
                return self._arithmetic(node)
            case ast.BoolOp(op, values):
                join = Expr.__and__ if isinstance(op, ast.And) else Expr.__or__
                return functools.reduce(join, map(self._condition, values))
            case ast.Compare(
                ast.Name(id=name), [ast.Is() | ast.IsNot() as op], [ast.Constant(value=None)]
            ):
                if name not in self._args or not self._args[name].optional:
                    raise self.program.error(node, f"{name} is not an optional argument")
                self.tested.add(name)
                self.read.add(self._args[name].name)
                present = ir.given(leaf_of(self._args[name]))
                return ~present if isinstance(op, ast.Is) else present
            case ast.Compare(left, ops, rights) if all(type(op) in COMPARISONS for op in ops):
                sides = [self.number(side) for side in (left, *rights)]
                tests = []
                for comparison, a, b in zip(ops, sides, sides[1:], strict=False):
                    name, swapped = COMPARISONS[type(comparison)]
                    tests.append(ir.call(name, b, a) if swapped else ir.call(name, a, b))
                return functools.reduce(Expr.__and__, tests)
            case ast.IfExp(test, if_true, if_false):
                return self._choice(test, if_true, if_false)
            case ast.Call(ast.Name(id=name)):
                return self._call(name, node)
            case ast.Call(ast.Attribute(attr=name)):
                hint = f"Write {name}(...)." if name in FUNCTIONS else ""
                raise self.program.error(node, "formulas have no methods or modules", hint)
        raise self.program.error(
            node,
            "this is not part of the formula language",
            "Subscripts need a `layout`. Slices, shapes and lists go in `invoke`.",
        )

    def _require_floats(self, node: ast.expr, what: str) -> None:
        if not self.needs_floats:
            hint = "Keep only float32 and float64 in `dtypes`; integer inputs are converted."
            self.needs_floats = self.program.error(node, f"{what} needs a float dtype", hint)

    def _constant(self, node: ast.expr, value: float) -> Expr:
        number = ir.constant(value)
        if isinstance(number.value, float):
            self._require_floats(node, repr(number.value))
        return number

    def _name(self, node: ast.Name) -> Expr:
        name = node.id
        if name in self.scope:
            return self.scope[name]
        if arg := self._args.get(name):
            if not arg.is_tensor and (arg.is_list or arg.kind not in NUMBER_KINDS):
                raise self.program.error(
                    node, f"{name} is {arg.type_name}; formulas compute with numbers"
                )
            if arg.name in self._spec.no_need_buffer:
                message = f"{name} is no_need_buffer, so its values are not kept for a formula"
                raise self.program.error(node, message)
            if arg.optional and name not in self._used:
                hint = f"Write, for example, `y if {name} is None else y + {name}`."
                message = f"{name} may be None, but the formula never tests for that"
                self._used[name] = self.program.error(node, message, hint)
            self.read.add(arg.name)
            return leaf_of(arg)
        if name in CONSTANTS:
            return self._constant(node, CONSTANTS[name])
        hint = did_you_mean(name, [*self.scope, *self._args], "Declare it in `args`.")
        if name in FUNCTIONS:
            hint = f"It is a function: write {name}(...)."
        elif constant := suggest(name, CONSTANTS):
            hint = constant
        elif not name.isascii():
            letter = next(letter for letter in name if not letter.isascii())
            hint += f" It is spelt with a {unicodedata.name(letter, 'foreign letter').lower()}."
        raise self.program.error(node, f"unknown name {name!r}", hint)

    def _arithmetic(self, node: ast.BinOp) -> Expr:
        # A long sum nests to the left; a loop keeps it off the stack.
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        result = self.number(chain[-1].left)
        for link in reversed(chain):
            result = self._operation(link, result)
        return result

    def _operation(self, link: ast.BinOp, left: Expr) -> Expr:
        name = OPERATORS.get(type(link.op))
        if name is None:
            problem = _OPERATOR_HINTS.get(type(link.op), ("formulas have no such operator", ""))
            raise self.program.operator_error(link, *problem)
        return self._apply(link, name, left, self.number(link.right))

    def _apply(self, node: ast.expr, name: str, *operands: Expr) -> Expr:
        exponent = operands[-1]
        if PRIMITIVES[name].float_only:
            self._require_floats(node, PRIMITIVES[name].symbol or name)
        elif name == "pow" and exponent.op == ir.CONSTANT and exponent.value < 0:
            self._require_floats(node, "a negative power")
        return ir.call(name, *operands)

    def _choice(self, test: ast.expr, if_true: ast.expr, if_false: ast.expr) -> Expr:
        condition, a, b = self._condition(test), self.convert(if_true), self.convert(if_false)
        if a.is_condition and b.is_condition:
            return (condition & a) | (~condition & b)
        return ir.where(condition, ir.as_number(a), ir.as_number(b))

    def _call(self, name: str, node: ast.Call) -> Expr:
        if name not in FUNCTIONS:
            return self._call_op(name, node)
        if name in DRAWS:
            return self._draw(name, node)
        reduces = name in COMPOUND_REDUCTIONS or name in ir.REDUCTIONS
        arity = 1 if reduces else PRIMITIVES[name].arity
        if node.keywords or len(node.args) != arity:
            hint = ""
            if name in ("max", "min") and len(node.args) == 2:
                hint = f"{name} reduces along an axis; {name}imum(a, b) compares two values."
            elif reduces:
                hint = "The axis comes from the op's attribute named `axis` or `dim`."
            plain = "1 argument" if arity == 1 else f"{arity} arguments"
            if node.keywords:
                plain += ", without names"
            raise self.program.error(node, f"{name} takes {plain}", hint)
        if name == "where":
            return self._choice(*node.args)
        if reduces and self.recurs:
            hint = "Reduce before or after it, in an `invoke` body."
            raise self.program.error(node, "a recurrence cannot hold a reduction", hint)
        self.reduces |= reduces
        operands = [self.number(argument) for argument in node.args]
        if not reduces:
            if PRIMITIVES[name].takes_order and not (is_order(operands[0]) or operands[0] is FAULT):
                raise self.program.error(node.args[0], f"the order of {name} must be {ORDERS}")
            return self._apply(node, name, *operands)
        self._warn_if_already_reduced(name, node, operands[0])
        if name in COMPOUND_REDUCTIONS:
            self._require_floats(node, name)
            return COMPOUND_REDUCTIONS[name](operands[0])
        return ir.reduce(name, operands[0], REDUCED)

    def _draw(self, kind: str, node: ast.Call) -> Expr:
        if node.keywords or not node.args:
            message = f"write {kind}(seed), or {kind}(seed, call, ...) to name a draw"
            raise self.program.error(node, message)
        self._require_floats(node, kind)
        seed, *others = map(self.number, node.args)
        if not others:
            return self.draw(node, kind, seed, self.call_number(node), self.indices_in_scope())
        call, *indices = others
        if call.op != ir.CONSTANT or call.type != ir.INTEGER or not 0 <= call.value < MOST_CALLS:
            message = f"the call of a draw is a whole literal, from 0 to {MOST_CALLS - 1}"
            raise self.program.error(node.args[1], message)
        return self.draw(node, kind, seed, call.value, indices)

    def _call_op(self, name: str, node: ast.Call) -> Expr:
        if name in self._callees.faulty:
            return FAULT
        callee = self._callees.find(name, self._spec)
        if callee is None:
            for argument in node.args:
                if not isinstance(argument, ast.GeneratorExp):
                    self.convert(argument)
            otherwise = (
                "A formula calls the functions of its language, and elementwise formula ops."
            )
            hint = suggest(name, FUNCTIONS) or suggest(name, self._callees.names(), otherwise)
            raise self.program.error(node, f"unknown function {name!r}", hint)
        inliner, faults = Inliner(self, self._spec, self._callees, node), len(self._report.errors)
        try:
            value = inliner.inline(name, callee)
        except DefinitionError:
            if len(self._report.errors) > faults:  # it follows from a fault in an argument
                return FAULT
            raise
        if inliner.needs_floats:
            self._require_floats(node, name)
        return value

    def _warn_if_already_reduced(self, name: str, node: ast.Call, operand: Expr) -> None:
        # sum(1) is the way to count the elements.
        if REDUCED in operand.indices or (name == "sum" and not operand.reads_tensors):
            return
        effect = "multiplies it by the length of the axis" if name == "sum" else "only repeats it"
        if name in ("mean", "max", "min"):
            effect = "returns it as it is"
        message = (
            f"{name} has nothing left to reduce: its operand is one value along the op's axis, "
            f"so it {effect}. To reduce along another axis, call {name} in an `invoke` body."
        )
        self._report.warn(self.program.text.place_of(self.program.offset(node)), message)


def leaf_of(arg: Value) -> Expr:
    if arg.is_tensor:
        return ir.tensor(arg.name, Role.ARGUMENT, PER_ELEMENT, ir.Type.of(arg.dtype))
    return ir.attribute(arg.name, _ATTRIBUTE_TYPES.get(arg.kind, ir.REAL))
