"""One expression of an indexed formula, from Python's syntax tree to ours."""

from __future__ import annotations

import ast
import functools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from ..definitions.spec import OpSpec
from ..diagnostics import Report, did_you_mean
from ..formulas import ir
from ..formulas.draws import draw
from ..formulas.expressions import COMPARISONS, CONSTANTS, FAULT, OPERATORS, Converter
from ..formulas.ir import Expr
from ..formulas.primitives import PRIMITIVES
from . import terms
from .faults import Faults
from .generators import REDUCTIONS, SORTS, read_reduction, read_sort
from .model import Array
from .names import Names, counted
from .reads import Pad, read_tensor
from .states import Assumed, States
from .terms import all_of, any_of, choose, integer_call, negated
from .traits import is_integer

if TYPE_CHECKING:
    from ..formulas.callees import Callees

_BITWISE: dict[type, str] = {
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.LShift: "shift_left",
    ast.RShift: "shift_right",
}
_ARITHMETIC = ("add", "subtract", "multiply", "negative", "floor_divide", "remainder")
_OF_INTEGERS = (*_ARITHMETIC, "abs", "minimum", "maximum")


class IndexedConverter(Converter):
    """`scope` has the lengths. The parser sets `names` once the layout is read."""

    names: Names
    position: Array  # which numbers the slices

    def __init__(
        self, spec: OpSpec, report: Report, callees: Callees, assumed: Mapping[str, Assumed]
    ) -> None:
        super().__init__(spec, report, callees)
        self.states = States(self, assumed)
        self.indices: dict[str, Expr] = {}
        self.arrays: dict[str, Array] = {}
        self.pads: dict[Array, tuple[Pad, ...]] = {}
        self.faults = Faults()
        self.unread: set[str] = set()  # names that later lines define

    def raise_errors(self) -> None:
        self._report.raise_errors()

    def as_real(self, number: Expr) -> Expr:
        return terms.as_real(number)

    def indices_in_scope(self) -> Sequence[Expr]:
        return list(self.indices.values())

    def draw(
        self, node: ast.Call, kind: str, seed: Expr, call: int, indices: Sequence[Expr]
    ) -> Expr:
        if FAULT in ir.walk([seed, *indices]):
            return FAULT
        if not all(map(is_integer, (seed, *indices))):
            raise self.program.error(node, f"{kind} takes integers", "Write int(...).")
        return draw(kind, seed, call, terms.read(self.position, ()), indices)

    def condition(self, node: ast.expr) -> Expr:
        if isinstance(node, ast.BoolOp):
            return self._connected(node, is_condition=True)
        return _truth(self.convert(node))

    def integer(self, node: ast.expr, what: str) -> Expr:
        value = self.number(node)
        if is_integer(value):
            return value
        if FAULT not in ir.walk([value]):
            hint = "Write int(...), or divide with //. A tensor of integers is a Tensor<int64>."
            self._report.errors += self.program.error(
                node, f"{what} must be an integer", hint
            ).problems
        return ir.ZERO

    def _expression(self, node: ast.expr) -> Expr:
        match node:
            case ast.Subscript(ast.Name(id=name) as base, key) if name not in self.indices:
                return self._element(base, self._subscripts(key))
            case ast.Subscript(ast.Call(ast.Name(id=name)) as call, key) if name in SORTS:
                return read_sort(self, name, call, self.integer(key, "a subscript"))
            case ast.Subscript(ast.Subscript()):
                message = "all subscripts go in one pair of brackets"
                raise self.program.error(node, message, "Write x[i, j], not x[i][j].")
            case ast.Subscript():
                raise self.program.error(node, "only a tensor or a defined name takes subscripts")
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.List():
                hint = "Define a name with subscripts, or reduce: sum(x[j] for j in range(N))."
                what = "a list" if isinstance(node, ast.List) else "a comprehension"
                raise self.program.error(node, f"{what} is no value in a formula", hint)
            case ast.UnaryOp(ast.USub(), ast.Constant(value=int() as number)):
                return self._constant(node, -number)
            case ast.UnaryOp(ast.USub(), operand) if not _is_zero(operand):
                return self._apply(node, "negative", self.number(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return negated(self.condition(operand))
            case ast.BoolOp():
                return self._connected(node, is_condition=False)
            case ast.Compare(left, ops, rights) if all(type(op) in COMPARISONS for op in ops):
                return self._compared(left, ops, rights)
        return super()._expression(node)

    def _subscripts(self, key: ast.expr) -> tuple[Expr, ...]:
        items = key.elts if isinstance(key, ast.Tuple) else [key]
        for item in items:
            if isinstance(item, ast.Slice) or getattr(item, "value", 0) in (..., None):
                hint = "Give each axis an index, and reduce with sum(x[j] for j in range(N))."
                raise self.program.error(item, "a formula has no slices", hint)
        return tuple(self.integer(item, "a subscript") for item in items)

    def _name(self, node: ast.Name) -> Expr:
        return self.indices.get(node.id) or self._element(node, ())

    def _element(self, node: ast.Name, subscripts: tuple[Expr, ...]) -> Expr:
        name, array = self.names.defined.get(node.id), self.arrays.get(node.id)
        if not array and (state := self.states.by_name.get(node.id)):
            if len(subscripts) != (rank := len(state.array.shape)):
                message = f"{node.id} takes {counted(rank)}, not {len(subscripts)}"
                raise self.program.error(node, message)
            return self.states.read(state, subscripts, functools.partial(self.program.error, node))
        if not name and not array:
            value = self._number(node)
            if subscripts:
                raise self.program.error(node, f"{node.id} is a number, and takes no subscripts")
            return value
        rank = len(array.shape) if array else name.rank if name else 0
        if len(subscripts) != rank:
            message = f"{node.id} takes {counted(rank)}, not {len(subscripts)}"
            hint = "The layout gives its axes; those before them broadcast." if array else ""
            raise self.program.error(node, message, hint)
        if not array:
            assert name
            return self.names.read(name, subscripts, node)
        if node.id in self._args:
            super()._name(node)  # which notes the read, and refuses a tensor that has no values
        return read_tensor(array, subscripts, self.pads.get(array, (None,) * rank), self.faults)

    def _number(self, node: ast.Name) -> Expr:
        if node.id in self.unread and node.id not in self.scope:
            message = f"{node.id} is read before it is defined"
            hint = (
                f"A line reads the lines above it. For a recurrence, add `carry: {{{node.id}: 0}}`."
            )
            raise self.program.error(node, message, hint)
        if any(node.id in known for known in (self.scope, self._args, CONSTANTS)):
            return super()._name(node)
        known = [*self.states.by_name, *self.indices, *self.scope, *self._args, *self.names.defined]
        hint = f"An index comes from the left side, or from `for {node.id} in range(...)`."
        hint = hint if len(node.id) < 3 else did_you_mean(node.id, known, hint)
        raise self.program.error(node, f"unknown name {node.id!r}: nothing binds it", hint)

    def _constant(self, node: ast.expr, value: float) -> Expr:
        is_whole = type(value) is int and -(2**63) <= value < 2**64
        if isinstance(value, bool) or is_whole:
            return ir.integer(int(value)) if is_whole else ir.constant(value)
        return terms.as_real(ir.constant(value))

    def _connected(self, node: ast.BoolOp, is_condition: bool) -> Expr:
        """As in Python, the value is the operand that decides: `count or 1` is a count."""
        is_and, values = isinstance(node.op, ast.And), []
        with ExitStack() as stack:
            for operand in node.values:
                values.append((self.condition if is_condition else self.convert)(operand))
                truth = _truth(values[-1])
                stack.enter_context(self.faults.under(truth if is_and else negated(truth)))
        if all(value.is_condition for value in values):
            return (all_of if is_and else any_of)(values)
        *others, result = values
        for value in reversed(others):
            result = choose(_truth(value), *((result, value) if is_and else (value, result)))
        return result

    def _compared(self, first: ast.expr, ops: list[ast.cmpop], others: list[ast.expr]) -> Expr:
        left, tests = self.number(first), list[Expr]()
        for op, other in zip(ops, others, strict=True):
            with self.faults.under(*tests):
                right = self.number(other)
            name, is_swapped = COMPARISONS[type(op)]
            tests.append(terms.compare(name, *((right, left) if is_swapped else (left, right))))
            left = right
        return all_of(tests)

    def _choice(self, test: ast.expr, if_true: ast.expr, if_false: ast.expr) -> Expr:
        condition = self.condition(test)
        with self.faults.under(condition):
            a = self.convert(if_true)
        with self.faults.under(negated(condition)):
            b = self.convert(if_false)
        return choose(condition, a, b)

    def _operation(self, link: ast.BinOp, left: Expr) -> Expr:
        if type(link.op) in OPERATORS:
            return super()._operation(link, left)
        if type(link.op) not in _BITWISE:
            hint = "Write a sum of products: sum(a[i, k] * b[k, j] for k in range(K))."
            raise self.program.operator_error(link, "a formula has no @", hint)
        right = self.number(link.right)
        if is_integer(left) and is_integer(right):
            return integer_call(_BITWISE[type(link.op)], left, right)
        if FAULT in ir.walk([left, right]):
            return FAULT
        hint = "A power is written **." if isinstance(link.op, ast.BitXor) else ""
        raise self.program.operator_error(link, "this operator takes integers", hint)

    def _apply(self, node: ast.expr, name: str, *operands: Expr) -> Expr:
        if name in _OF_INTEGERS and all(map(is_integer, operands)):
            return integer_call(name, *operands)
        if PRIMITIVES[name].takes_order:
            return ir.call(name, operands[0], terms.as_real(operands[1]))
        return terms.real_call(name, *operands)

    def _call(self, name: str, node: ast.Call) -> Expr:
        if any(name in known for known in (self.indices, self.scope, self.arrays)):
            message = f"{name} is a name of this definition, which hides any function of that name"
            raise self.program.error(node, message, "Subscripts go in square brackets.")
        if name in ("max", "min") and len(node.args) > 1 and not node.keywords:
            pick = functools.partial(self._apply, node, f"{name}imum")
            return functools.reduce(pick, map(self.number, node.args))
        if name in REDUCTIONS:
            return read_reduction(self, name, node)
        if name in (*SORTS, "range", "len"):
            hints = {"range": "It goes after `for i in`.", "len": "The layout names the lengths."}
            hint = hints.get(name, f"Pick a term: {name}(x[j] for j in range(N))[k].")
            raise self.program.error(node, f"{name}(...) is no value in a formula", hint)
        if name not in ("int", "float"):
            return super()._call(name, node)
        if len(node.args) != 1 or node.keywords:
            raise self.program.error(node, f"{name} takes 1 argument")
        value = self.number(node.args[0])
        if name == "float":
            return terms.as_real(value)
        return value if is_integer(value) else ir.call("int", value)


def _truth(value: Expr) -> Expr:
    return value if value.is_condition else terms.compare("not_equal", value, ir.ZERO)


def _is_zero(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value == 0
