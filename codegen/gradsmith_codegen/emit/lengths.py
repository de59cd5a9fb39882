"""How the function of an indexed formula finds its lengths, and refuses those that do not fit.

It works out every number that a kernel of any order takes, so all that follows only passes them on.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping

from ..definitions.spec import OpSpec, python_name
from ..formulas import ir
from ..formulas.ir import Expr, Role
from ..indexed.model import TimeAxis
from ..indexed.plan import IndexedPlan
from .scope import Scope
from .text import python_literal, targets

_OPERATORS: dict[str, ast.operator] = {
    "add": ast.Add(),
    "subtract": ast.Sub(),
    "multiply": ast.Mult(),
    "divide": ast.Div(),
    "floor_divide": ast.FloorDiv(),
    "remainder": ast.Mod(),
    "bitwise_and": ast.BitAnd(),
    "bitwise_or": ast.BitOr(),
    "bitwise_xor": ast.BitXor(),
    "shift_left": ast.LShift(),
    "shift_right": ast.RShift(),
}
_DIVISIONS = ("divide", "floor_divide", "remainder")
_COMPARISONS: dict[str, ast.cmpop] = {
    "less": ast.Lt(),
    "less_equal": ast.LtE(),
    "equal": ast.Eq(),
    "not_equal": ast.NotEq(),
}


def written(length: Expr) -> str:
    """An expression of lengths and attributes, in the author's terms."""
    return ast.unparse(_syntax(length, lambda leaf: str(leaf.value), None))


def code_of(node: Expr, spec: OpSpec, variable: Callable[[Expr], str]) -> str:
    """The same in Python. An optional attribute that is absent reads as 0."""

    def value(leaf: Expr) -> str:
        arg = spec.argument(leaf.value)
        if leaf.op == ir.GIVEN:
            return f"({variable(leaf)} is not None)"
        return f"({variable(leaf)} or 0)" if arg and arg.optional else variable(leaf)

    return ast.unparse(_syntax(node, value, python_literal(spec.label)))


def axis_of(length: Expr) -> int | str:
    return int(length.value) if length.op == ir.CONSTANT else written(length)


def _syntax(node: Expr, variable: Callable[[Expr], str], label: str | None) -> ast.expr:
    """With the op's `label` it is code to run, and without it text to read."""
    if node.op == ir.CONSTANT:
        return ast.Name(python_literal(node.value))
    if not node.operands:
        return ast.Name(variable(node))
    operands = [_syntax(operand, variable, label) for operand in node.operands]
    first, last, right = operands[0], operands[-1], node.operands[-1]
    if label and node.op in _DIVISIONS and not (right.op == ir.CONSTANT and right.value):
        named = [ast.Name(label), ast.Name(python_literal(written(right)))]
        last = ast.Call(ast.Name("_rt.divisor"), [*named, last], [])
    if node.op == "add" and right.op == ir.CONSTANT and right.value < 0:
        return ast.BinOp(first, ast.Sub(), ast.Name(python_literal(-right.value)))
    if node.op in _OPERATORS:
        return ast.BinOp(first, _OPERATORS[node.op], last)
    if node.op in _COMPARISONS:
        return ast.Compare(first, [_COMPARISONS[node.op]], [last])
    match node.op:
        case "logical_and" | "logical_or":
            return ast.BoolOp(ast.And() if node.op == "logical_and" else ast.Or(), operands)
        case "logical_not" | "negative":
            return ast.UnaryOp(ast.USub() if node.op == "negative" else ast.Not(), first)
        case "where":
            return ast.IfExp(*operands)
        case "real" | "detach" | "mask_gradient":
            return first
    if label is None:
        return ast.Call(ast.Name(node.op), operands, [])
    # An argument or an op may hide Python's own `max`.
    return ast.Call(ast.Name("_rt.evaluate"), [ast.Name(python_literal(node.op)), *operands], [])


class LengthsView:
    def __init__(self, plan: IndexedPlan, scope: Scope) -> None:
        self._plan, self._scope = plan, scope
        program, spec = plan.formula.program, scope.spec
        self._label = python_literal(spec.label)
        self._inputs = program.inputs[: len(spec.tensors)]
        self._layout = scope.claim("layout")
        self._tensors = scope.variables(spec.tensors)
        # The variable of each length that is no attribute, whether it is measured or worked out.
        self.variables = {x: scope.claim(python_name(x.value)) for x in plan.formula.lengths}
        declared = (*self._inputs, *program.outputs)
        kernels = (order.kernel for order in plan.orders)
        arrays = [*declared, *(x for kernel in kernels for x in (*kernel.inputs, *kernel.outputs))]
        wishes = [
            (length, f"{array.name}_length{axis if len(array.shape) > 1 else ''}")
            for array in arrays
            for axis, length in enumerate(array.shape)
        ]
        wishes += [(length, "length") for order in plan.orders for length in order.attributes]
        for length, wish in wishes:
            if length.operands and length not in self.variables:
                self.variables[length] = scope.claim(wish)
        has_position = any(array.role is Role.POSITION for array in program.inputs)
        self.position = [scope.claim("position")] if has_position else []

    def value(self, number: Expr) -> str:
        """What the function passes for one of a kernel's attributes."""
        if number.op == ir.CONSTANT:
            return python_literal(number.value)
        if number.op == ir.GIVEN:
            return f"{self._scope.names[number.value]} is not None"
        return self.variables.get(number) or self._scope.names[number.value]

    def _code(self, node: Expr) -> str:
        names = self._scope.names
        return code_of(node, self._scope.spec, lambda x: self.variables.get(x) or names[x.value])

    def _call(self, function: str, *others: str) -> str:
        return f"_rt.{function}({', '.join([self._label, self._layout, *others, *self._tensors])})"

    @property
    def measuring(self) -> list[str]:
        layout = tuple((x.name, tuple(map(axis_of, x.shape))) for x in self._inputs)
        axes = {axis_of(n): n for x in self._inputs for n in x.shape if n.op != ir.CONSTANT}
        named = self._plan.formula.lengths
        found = [self.variables[n] if n in named else "" for n in axes.values()]
        left = ""
        if any(found):
            unused = self._scope.claim("_")
            left = f"{targets((name or unused for name in found), unpack=True)} = "
        return [f"{self._layout} = {python_literal(layout)}", f"{left}{self._call('measure')}"]

    @property
    def requirements(self) -> Mapping[str, str]:
        """For each message, the test that calls for it."""
        conditions = self._plan.formula.requirements.items()
        return {message: self._code(~ir.as_condition(test)) for message, test in conditions}

    @property
    def checks(self) -> list[str]:
        """These follow the requirements, whose messages say more."""

        def refuse(test: str, problem: str) -> str:
            return f"if {test}:\n    raise {self._call('misfit', python_literal(problem))}"

        named, program = self._plan.formula.lengths, self._plan.formula.program
        statements = [f"{v} = {self._code(n)}" for n, v in self.variables.items() if n.operands]
        unmeasured = {
            length: array.name
            for array in reversed((*self._inputs, *program.outputs))
            for length in reversed(array.shape)
            if length.op != ir.CONSTANT and length not in named
        }
        for length, name in reversed(unmeasured.items()):
            problem = f"{written(length)} is a length of {name} and cannot be below zero"
            statements.append(refuse(f"{self.value(length)} < 0", problem))
        for array, tensor in zip(self._inputs, self._tensors, strict=True):
            guard = f"{tensor} is not None and " if array.optional else ""
            for axis, length in enumerate(array.shape, -len(array.shape)):
                if length in unmeasured:
                    problem = f"axis {axis} of {array.name} must have length {written(length)}"
                    test = f"{guard}{tensor}.shape[{axis}] != {self.value(length)}"
                    statements.append(refuse(test, problem))
        return [*statements, *(f"{name} = {self._call('positions_of')}" for name in self.position)]


class StepsView(LengthsView):
    """A recurrence without a layout has one length, that of the axis which the call names."""

    def __init__(self, plan: IndexedPlan, scope: Scope, time: TimeAxis) -> None:
        super().__init__(plan, scope)
        self._time, self._steps = time, scope.claim("steps")
        self.variables |= {x: scope.claim(x.value) for x in (time.axis, time.is_reversed)}

    @property
    def measuring(self) -> list[str]:
        return []

    @property
    def checks(self) -> list[str]:
        time, names, spec, steps = self._time, self._scope.names, self._scope.spec, self._steps
        axis = names[time.axis_attribute] if time.axis_attribute else "-1"
        stepped = [names[x.name] for x in spec.tensors if x.name not in time.starts]
        reverse = f"1 if {names['reverse']} else 0" if spec.argument("reverse") else "0"
        values = f"{steps}.count", f"{steps}.axis", reverse
        return [
            f"{steps} = _rt.Steps({', '.join([self._label, axis, *stepped])})",
            *(
                f"{names[x]} = {steps}.with_step_axis({python_literal(x)}, {names[x]})"
                for x in time.starts
            ),
            *(
                f"{self.variables[x]} = {text}"
                for x, text in zip(time.attributes, values, strict=True)
            ),
            *(f"{name} = {self._call_positions}" for name in self.position),
        ]

    @property
    def _call_positions(self) -> str:
        layout = python_literal(tuple((x.name, ()) for x in self._inputs))
        return f"_rt.positions_of({', '.join([self._label, layout, *self._tensors])})"


def lengths_view(plan: IndexedPlan, scope: Scope) -> LengthsView:
    time = plan.formula.time
    return StepsView(plan, scope, time) if time else LengthsView(plan, scope)
