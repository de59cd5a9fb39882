"""A call of another op in a formula, replaced by that op's own formula."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..definitions.conditions import UndecidedError, evaluate
from ..definitions.invoke import OpName, check_arguments, parse_condition
from ..definitions.limits import DEEPEST_EXPRESSION, MOST_INLINED
from ..definitions.spec import (
    FLOAT_DTYPES,
    NO_DEFAULT,
    NUMBER_KINDS,
    CBody,
    FormulaBody,
    IndexedBody,
    InvokeBody,
    Kind,
    OpSpec,
    Value,
    python_name,
)
from ..diagnostics import DefinitionError
from . import ir
from .authored import AUTHORED, AuthoredGradient, authored_call
from .derive import derive
from .draws import ANY_DRAW, DRAWS
from .ir import Expr, Role
from .model import Formula
from .primitives import ORDERS, PRIMITIVES, is_order

if TYPE_CHECKING:
    from .callees import Callees
    from .expressions import Converter

_USE_INVOKE = "Call it from an `invoke` body."
_DOES_MORE = "does more than pick among elementwise formulas"
_YES, _NO = ir.constant(True), ir.constant(False)


@dataclass
class Inherited:
    """What an op takes over from the ops that its formula calls."""

    size: int = 0  # how many operations
    has_authored_gradient: bool = False
    surrogate_arguments: list[Expr] = field(default_factory=list)
    # By message, conditions on its own attributes. The inner key tells equal ones apart.
    conditions: dict[str, dict[str, ast.expr]] = field(default_factory=dict)

    def requirements(self) -> dict[str, ast.expr]:
        return {
            message: ast.BoolOp(ast.And(), [*tests.values()]) if len(tests) > 1 else test
            for message, tests in self.conditions.items()
            for test in [next(iter(tests.values()))]
        }

    def surrogates(self, spec: OpSpec) -> frozenset[str]:
        """The op's tensors whose gradient differs from the true one on purpose."""
        reached = set()
        for node in ir.walk(self.surrogate_arguments):
            if node.op == ir.TENSOR and node.role is Role.ARGUMENT:
                reached.add(node.value)
            elif isinstance(node.value, ir.Operator) and (name := node.value.argument_read()):
                reached.add(name)
            elif node.reads_tensors and not any(x.reads_tensors for x in node.operands):
                # A state, or an element of a stored array, may come from any of them.
                reached |= {tensor.name for tensor in spec.tensors}
        grads = spec.body.grads if isinstance(spec.body, FormulaBody) else ()
        replaced = {python_name(key.name) for key, _ in grads}
        floats = (t.name for t in spec.tensors if t.may_be_float and t.python_name not in replaced)
        return spec.surrogate | reached.intersection(floats)


def refusal(name: str, spec: OpSpec) -> str:
    """Why a formula cannot call the op by that name, as far as its entry shows."""
    body, outputs = spec.body, spec.outputs
    if not isinstance(body, FormulaBody | InvokeBody):
        return "has a C body" if isinstance(body, CBody) else "has a Python kernel"
    reasons = {
        "edits a tensor in place": name == spec.inplace_name,
        "has a layout": isinstance(body, IndexedBody),
        "is a recurrence": isinstance(body, FormulaBody) and body.carry,
        "has a `backward` entry": spec.backward,
        "has several outputs": len(outputs) > 1 or any(output.is_list for output in outputs),
        "gives integers": any("int" in (output.dtype or "") for output in outputs),
        "takes no floats": spec.dtypes and not set(spec.dtypes) & set(FLOAT_DTYPES),
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _size(roots: Iterable[Expr]) -> int:
    operations = [node for node in ir.walk(roots) if node.operands]
    return len(operations) + sum(x.value.gradient.size for x in operations if x.op == AUTHORED)


class Template:
    """The formula of an op, ready to be copied with other values for its parameters."""

    def __init__(self, spec: OpSpec, formula: Formula, inherited: Inherited) -> None:
        (output,) = formula.outputs
        self.formula, self.inherited = formula, inherited
        self.surrogates = inherited.surrogates(spec)
        self.value = (
            _as_condition(output.expression) if output.dtype == "bool" else output.expression
        )
        self.gradient: AuthoredGradient | None = None
        roots, gradients = [self.value], {}
        is_authored = formula.authored and output.has_gradient and not formula.reduces
        if is_authored:
            floats = {tensor.name for tensor in spec.tensors if tensor.may_be_float}
            found = derive(formula).items()
            gradients = {x: g for x, g in found if x.value in floats and g is not ir.ZERO}
            roots += [*gradients, *formula.authored.values()]
        self.size = _size(roots)
        # Each draw is one too, since the caller gives it a number and a position.
        leaves = ir.walk(roots, stop_at=ANY_DRAW)
        self.parameters = tuple(x for x in leaves if x.role is Role.ARGUMENT or x.op in DRAWS)
        calls = (node for node in leaves if node.op in PRIMITIVES)
        self.orders = {node.operands[0] for node in calls if PRIMITIVES[node.op].takes_order}
        if is_authored:
            size = _size(formula.authored.values())
            self.gradient = AuthoredGradient(spec.label, self.parameters, output, gradients, size)


def _as_condition(number: Expr) -> Expr:
    """Undoes `ir.as_number`."""
    if number.op == "where":
        for condition in (number.operands[0], ~number.operands[0]):
            if ir.as_number(condition) is number:
                return condition
    return ir.as_condition(number)


def _renew_call(node: Expr) -> Expr:
    if node.op != AUTHORED:
        return node
    return authored_call(node.value.gradient, node.operands[0], node.operands[1:])


@dataclass(frozen=True)
class _Argument:
    value: Expr | None  # None unless it is a number or a condition
    given: Expr = _YES
    # A constant, or the name of an attribute of the caller. Conditions can read only these.
    written: ast.expr | None = None

    @staticmethod
    def of_literal(value: Any) -> _Argument:
        number = ir.constant(value) if isinstance(value, int | float) else None
        return _Argument(number, ir.constant(value is not None), ast.Constant(value))


_Bound = Mapping[str, _Argument]  # by a parameter's name in Python


class Inliner:
    """Inlines one call that a formula makes. Every error points at that call."""

    def __init__(
        self, converter: Converter, spec: OpSpec, callees: Callees, call: ast.Call
    ) -> None:
        self._converter, self._spec, self._callees, self._call = converter, spec, callees, call
        self._inherited = callees.inherited(spec)
        self.needs_floats = False

    def inline(self, name: str, callee: OpSpec) -> Expr:
        self._check_callee(name, callee)
        check_arguments(self._converter.program, self._call, name, callee.args)
        written = _by_parameter(self._call, callee)
        given = {arg.python_name: self._argument(node, arg) for arg, node in written}
        value = self._result(callee, given, depth=0)
        return value if value.is_condition else self._converter.as_real(value)

    def _error(self, message: str, hint: str = "") -> DefinitionError:
        return self._converter.program.error(self._call, message, hint)

    def _refuse(self, name: str, reason: str) -> DefinitionError:
        return self._error(f"a formula cannot call {name}, which {reason}", _USE_INVOKE)

    def _check_callee(self, name: str, callee: OpSpec) -> None:
        if reason := refusal(name, callee):
            raise self._refuse(name, reason)
        if cycle := self._callees.cycle(callee):
            raise self._error(f"these ops call each other in a cycle: {' -> '.join(cycle)}")

    def _argument(self, node: ast.expr, parameter: Value) -> _Argument:
        converter = self._converter
        if isinstance(node, ast.Constant) and isinstance(node.value, str | None):
            return _Argument.of_literal(node.value)
        if parameter.is_list or not (parameter.is_tensor or parameter.kind in NUMBER_KINDS):
            try:
                return _Argument.of_literal(evaluate(node))
            except UndecidedError:
                message = f"in a formula, {parameter.name} must be a constant"
                raise converter.program.error(node, message) from None
        value = converter.convert(node)
        if value.op == ir.CONSTANT:
            return _Argument.of_literal(value.value)
        passed = node.value if isinstance(node, ast.Subscript) else node
        given = converter.presence(passed) if parameter.optional else None
        own = self._spec.argument(value.value) if value.op == ir.ATTRIBUTE else None
        return _Argument(value, given or _YES, ast.Name(own.python_name) if own else None)

    def _result(self, callee: OpSpec, given: _Bound, depth: int) -> Expr:
        bound = {}
        for parameter in callee.args:
            default = None if parameter.default is NO_DEFAULT else parameter.default
            argument = given.get(parameter.python_name) or _Argument.of_literal(default)
            bound[parameter.python_name] = self._checked(argument, parameter, callee)
        for message, text in callee.requirements:
            self._require(f"{callee.label}: {message}", parse_condition(callee, text), bound)
        if isinstance(callee.body, FormulaBody):
            return self._copy(callee, bound)
        output = callee.outputs[0].python_name
        for assignment in self._callees.composition(callee).needed_for([output]):
            bound[assignment.targets[0]] = self._follow(assignment.value, bound, callee, depth + 1)
        value = bound[output].value
        if value is None:
            raise self._refuse(callee.name, _DOES_MORE)
        return _as_condition(value) if callee.outputs[0].dtype == "bool" else value

    def _checked(self, argument: _Argument, parameter: Value, callee: OpSpec) -> _Argument:
        value, what = argument.value, f"{parameter.name} of {callee.label}"
        if argument.given is _NO:
            if not parameter.optional:
                raise self._error(f"{what} cannot be None")
        elif parameter.is_list or not (parameter.is_tensor or parameter.kind in NUMBER_KINDS):
            if value is not None and not parameter.is_list:
                raise self._error(f"{what} is {parameter.type_name}, not a number")
        elif value is None:
            raise self._error(f"{what} must be a number")
        elif value.reads_tensors and value.type.kind == "real" and not parameter.is_tensor:
            raise self._error(f"{what} is an attribute, so it cannot take a gradient")
        elif value.type.kind == "real" and (
            parameter.kind is Kind.INT or "int" in (parameter.dtype or "")
        ):
            raise self._error(f"{what} must be an integer")
        return argument

    def _follow(self, node: ast.expr, bound: _Bound, invoker: OpSpec, depth: int) -> _Argument:
        """The value of an expression of an `invoke`."""
        self._charge(1)
        if depth > DEEPEST_EXPRESSION:
            raise self._error(f"this call is nested more than {DEEPEST_EXPRESSION} levels deep")
        match node:
            case ast.Name(name) if name in bound:
                return bound[name]
            case ast.IfExp(test, if_true, if_false):
                try:
                    taken = if_true if evaluate(_substituted(test, bound)) else if_false
                except UndecidedError:
                    reason = f"chooses by `{ast.unparse(test)}`, and that is not constant here"
                    raise self._refuse(invoker.name, reason) from None
                return self._follow(taken, bound, invoker, depth + 1)
            case ast.Call(OpName() as function):
                callee = function.callee.spec
                self._check_callee(function.id, callee)
                given = {
                    arg.python_name: self._follow(item, bound, invoker, depth + 1)
                    for arg, item in _by_parameter(node, callee)
                }
                return _Argument(self._result(callee, given, depth))
        try:
            return _Argument.of_literal(evaluate(_substituted(node, bound)))
        except UndecidedError:
            raise self._refuse(invoker.name, _DOES_MORE) from None

    def _require(self, message: str, condition: ast.expr, bound: _Bound) -> None:
        """Decides a condition now, or else leaves it for each call of the caller."""
        try:
            condition = _substituted(condition, bound)
            if any(isinstance(node, ast.Name) for node in ast.walk(condition)):
                tests = self._inherited.conditions.setdefault(message, {})
                tests[ast.dump(condition)] = condition
                self._charge(1)
            elif not evaluate(condition):
                raise self._error(message)
        except UndecidedError:
            hint = (
                "A `require` can be kept only of constants, and of attributes passed as they are."
            )
            raise self._error(f"a formula cannot make sure of this: {message}", hint) from None

    def _charge(self, operations: int) -> None:
        self._inherited.size += operations
        if self._inherited.size > MOST_INLINED:
            message = f"the calls of this formula bring in more than {MOST_INLINED:,} operations"
            raise self._error(message, "Call some of them from an `invoke` body.")

    def _copy(self, callee: OpSpec, bound: _Bound) -> Expr:
        template, inherited = self._callees.template(callee), self._inherited
        if template.formula.reduces:
            raise self._refuse(callee.name, "reduces")
        self._charge(template.size + 1)
        for message, tests in template.inherited.conditions.items():
            for test in tests.values():
                self._require(message, test, bound)
        self.needs_floats |= set(template.formula.dtypes) <= set(FLOAT_DTYPES)
        inherited.has_authored_gradient |= bool(template.gradient)
        inherited.has_authored_gradient |= template.inherited.has_authored_gradient
        surrogates = (bound[python_name(name)].value for name in template.surrogates)
        inherited.surrogate_arguments += filter(None, surrogates)
        values = {x: self._value_for(x, bound) for x in template.parameters}
        for order in filter(template.orders.__contains__, template.parameters):
            values[order] = bound[python_name(order.value)].value or ir.ZERO
            if not is_order(values[order]):
                raise self._error(f"{order.value} of {callee.label} must be {ORDERS}")
        value = ir.rewrite([template.value], _renew_call, values)[template.value]
        if not template.gradient:
            return value
        return authored_call(template.gradient, self._converter.as_real(value), [*values.values()])

    def _value_for(self, parameter: Expr, bound: _Bound) -> Expr:
        if parameter.op in DRAWS:
            return self._draw_for(parameter, bound)
        argument = bound[python_name(parameter.value)]
        if parameter.op == ir.GIVEN:
            return argument.given
        if parameter.is_condition:
            value = argument.value or _NO
            return (
                ir.constant(bool(value.value)) if value.op == ir.CONSTANT else _as_condition(value)
            )
        value = ir.as_number(argument.value or ir.ZERO)
        return value if value.op == ir.CONSTANT else self._converter.as_real(value)

    def _draw_for(self, draw: Expr, bound: _Bound) -> Expr:
        converter = self._converter
        seed, call, _, *indices = (
            ir.as_number(bound[python_name(x.value)].value or ir.ZERO) if x.role else x
            for x in draw.operands
        )
        number = converter.call_number(self._call) + call.value
        scope = converter.indices_in_scope()
        return converter.draw(self._call, draw.op, seed, number, (*scope, *indices))


def _by_parameter(call: ast.Call, callee: OpSpec) -> list[tuple[Value, ast.expr]]:
    parameters = {arg.python_name: arg for arg in callee.args}
    named = [(parameters[word.arg or ""], word.value) for word in call.keywords]
    return [*zip(callee.args, call.args, strict=False), *named]


class _Substitution(ast.NodeTransformer):
    def __init__(self, bound: _Bound) -> None:
        self._bound = bound

    def visit_Name(self, node: ast.Name) -> ast.expr:
        argument = self._bound.get(node.id)
        if argument is None or argument.written is None:
            raise UndecidedError
        return argument.written

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        raise UndecidedError  # an element has no shape

    def visit_Call(self, node: ast.Call) -> ast.expr:
        raise UndecidedError

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        match node:
            case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
                given = self._bound[name].given if name in self._bound else None
                if given and given.op == ir.CONSTANT:
                    return ast.Constant(given.value == isinstance(op, ast.IsNot))
        return self.generic_visit(node)

    def generic_visit(self, node: ast.AST) -> ast.AST:
        """Leaves the tree as it is, for the next call."""
        fresh = copy.copy(node)
        for name, value in ast.iter_fields(node):
            setattr(fresh, name, [*value] if isinstance(value, list) else value)
        return super().generic_visit(fresh)


def _substituted(node: ast.expr, bound: _Bound) -> ast.expr:
    """A callee's expression in the terms of its caller."""
    result: ast.expr = _Substitution(bound).visit(node)
    return result
