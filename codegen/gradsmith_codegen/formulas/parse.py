"""The text of a formula, and of its authored gradients, as expressions."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..definitions.limits import MOST_REDUCTIONS, MOST_TENSORS
from ..definitions.signature import whole_name
from ..definitions.source import Text
from ..definitions.spec import (
    FLOAT_DTYPES,
    REQUIRES_GRAD,
    FormulaBody,
    Kind,
    OpSpec,
    Value,
    python_name,
)
from ..definitions.syntax import parse_program
from ..diagnostics import Problem, Report, did_you_mean, error_at
from . import ir
from .draws import ANY_DRAW
from .expressions import FAULT, Converter, leaf_of
from .ir import PER_ELEMENT, PER_SLICE, Expr
from .model import Formula, Output, State, state_leaf

if TYPE_CHECKING:
    from .callees import Callees

# What other libraries call `axis` and `keepdims`. Ignoring one would give a wrong result.
_OTHER_NAMES = {"axis": ("dim", "dims", "axes"), "keepdims": ("keepdim", "keep_dim", "keep_dims")}


def parse_formula(spec: OpSpec, body: FormulaBody, report: Report, callees: Callees) -> Formula:
    """Raises its errors, and leaves its warnings in `report`."""
    if len(spec.tensors) + len(spec.outputs) > MOST_TENSORS:
        raise error_at(spec.place, f"a formula takes and gives at most {MOST_TENSORS} tensors")
    return _Parser(spec, report.warnings, callees).run(body)


class _Parser:
    def __init__(self, spec: OpSpec, warnings: list[Problem], callees: Callees) -> None:
        self._spec = spec
        self._declared = [value.name for value in (*spec.args, *spec.outputs)]
        self._names: dict[Expr, str] = {}
        self._report = Report()
        self._converter = Converter(spec, self._report, callees)
        self._warnings = warnings

    def run(self, body: FormulaBody) -> Formula:
        spec = self._spec
        starts = {whole_name(name): self._start(text) for name, text in body.carry}
        self._converter.scope = {python_name(name): state_leaf(name) for name in starts}
        self._converter.recurs = bool(starts)
        self._declared += starts
        self._read_statements(body.text)
        states = tuple(map(self._state, starts, starts.values(), (name for name, _ in body.carry)))
        outputs = [self._output(value, body.text) for value in spec.outputs]
        dtypes = self._dtypes(self._without_seeds(outputs, states, ()))
        authored = self._authored(body, outputs, states)
        self._converter.report_untested_optionals()
        has_axis = self._converter.reduces or self._converter.recurs
        axis = self._setting("axis") if has_axis else None
        keepdims = self._setting("keepdims") if self._converter.reduces else None
        if self._converter.reduces:
            self._check_reduction_attributes(axis, keepdims)
            self._count_reductions(
                body.text, [*(o.expression for o in outputs), *authored.values()]
            )
        if states:
            self._check_recurrence(states, axis)
        self._report.raise_errors()
        reverse = spec.argument("reverse") if states else None
        self._warn_of_unread_attributes(axis, keepdims, reverse)
        self._warnings += self._report.warnings
        inputs = tuple(map(leaf_of, spec.tensors))
        numbers = self._without_seeds(outputs, states, authored.values())
        fixed = frozenset(value.dtype for value in (*numbers, *spec.outputs) if value.dtype)
        return Formula(
            inputs,
            tuple(outputs),
            authored,
            self._names,
            dtypes,
            has_axis,
            fixed,
            states,
            axis=axis.name if axis else None,
            keepdims=keepdims.name if keepdims else None,
        )

    def _setting(self, name: str) -> Value | None:
        """The argument of that name, or else an attribute that means it and is not read."""
        others = [
            arg
            for arg in self._spec.attributes
            if arg.name in _OTHER_NAMES[name] and arg.name not in self._converter.read
        ]
        return self._spec.argument(name) or next(iter(others), None)

    def _warn_of_unread_attributes(self, *settings: Value | None) -> None:
        """A caller would expect such an attribute to change the result."""
        spec = self._spec
        if spec.backward:  # its entry may read any of them
            return
        conditions = " ".join(text.value for _, text in spec.requirements)
        read = {*self._converter.read, *re.findall(r"\w+", conditions), REQUIRES_GRAD}
        for arg in spec.attributes:
            if arg.name in read or arg in settings:
                continue
            followed = [s.name for s in settings if s and arg.name in _OTHER_NAMES.get(s.name, ())]
            message = f"nothing reads `{arg.name}`, so it has no effect"
            if followed:
                message = f"the formula follows `{followed[0]}`, not `{arg.name}`"
            self._report.warn(arg.place, message)

    def _parse(self, text: Text) -> list[ast.stmt]:
        self._converter.program = parse_program(text, self._declared, flat_chains=True)
        return self._converter.program.statements

    def _start(self, text: Text) -> Expr:
        """A tensor argument, which may be absent and is then 0, or a number."""
        for tensor in self._spec.tensors:
            if text.name in (tensor.name, tensor.python_name):
                return ir.as_number(leaf_of(tensor))
        match self._parse(text):
            case [ast.Expr(value)] if (
                not (start := self._converter.number(value)).indices or self._report.errors
            ):
                return start
        raise text.error(0, "a state starts at a number, an attribute or a tensor argument")

    def _state(self, name: str, start: Expr, key: Text) -> State:
        after = self._converter.scope[python_name(name)]
        if after is state_leaf(name):
            self._report.error(key.place, f"the formula never sets the state {name!r}")
        if self._spec.argument(name) and name not in (leaf.value for leaf in ir.walk([start])):
            message = f"the state {name!r} hides the argument of that name"
            self._report.error(key.place, message, f"Rename one, or start it there: {name}: {name}")
        return State(name, start, ir.as_number(after))

    def _check_recurrence(self, states: tuple[State, ...], axis: Value | None) -> None:
        reverse = self._spec.argument("reverse")
        if axis and (axis.kind is not Kind.INT or axis.is_list or axis.optional):
            message = f"a recurrence runs along `{axis.name}`, which must be one int"
            self._report.error(axis.place, message)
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
                    raise self._converter.program.error(
                        statement,
                        "expected an assignment",
                        f"Each of several lines sets a name, as in {outputs[0]} = ...",
                    )

    def _assign(self, names: list[str], value: ast.expr) -> None:
        values = value.elts if isinstance(value, ast.Tuple) else [value]
        if len(values) != len(names):
            message = f"this gives {len(values)} values for {', '.join(names)}"
            has_decimal_comma = re.search(r"\d,\d", self._converter.program.text.value)
            hint = "A fraction is written with a point: 0.5." if has_decimal_comma else ""
            raise self._converter.program.error(value, message, hint)
        nodes = list(map(self._converter.convert, values))  # all before any name changes
        for name, node in zip(names, nodes, strict=True):
            self._converter.scope[name] = node
            if node.operands:
                self._names.setdefault(node, name)

    def _output(self, value: Value, text: Text) -> Output:
        node = self._converter.scope.get(value.python_name)
        if node is None:
            self._report.error(text.place, f"the formula never sets the output {value.name!r}")
            node = ir.ZERO
        dtype = value.dtype or ("bool" if node.is_condition else None)
        indices = PER_SLICE if node.indices == PER_SLICE else PER_ELEMENT
        return Output(value, ir.as_number(node), indices, dtype)

    def _without_seeds(
        self, outputs: list[Output], states: tuple[State, ...], gradients: Iterable[Expr]
    ) -> list[Value]:
        """The tensors that have a say in the dtype. One that only draws read has none."""
        roots = [*(output.expression for output in outputs), *gradients]
        roots += [value for state in states for value in (state.start, state.after)]
        seeds = set(ir.tensors_in(roots)).difference(ir.walk(roots, stop_at=ANY_DRAW))
        return [tensor for tensor in self._spec.tensors if leaf_of(tensor) not in seeds]

    def _dtypes(self, tensors: list[Value]) -> tuple[str, ...]:
        spec = self._spec
        generic = [tensor for tensor in spec.tensors if tensor.dtype is None]
        if generic and all(tensor.optional for tensor in generic):
            self._report.error(spec.place, "one tensor that is not optional must give the dtype T")
        fixed = {tensor.dtype for tensor in tensors}
        if generic:
            dtypes = spec.dtypes or FLOAT_DTYPES
        elif spec.dtypes:
            dtypes = spec.dtypes[:1]
        elif fixed - {"bool"} == {"float32"}:
            dtypes = ("float32",)
        elif self._converter.needs_floats or not fixed or fixed.intersection(FLOAT_DTYPES):
            dtypes = ("float64",)
        else:
            dtypes = ("int64",) if "int64" in fixed else ("int32",)
        if self._converter.needs_floats and not set(dtypes) <= set(FLOAT_DTYPES):
            self._report.errors += self._converter.needs_floats.problems
        return dtypes

    def _authored(
        self, body: FormulaBody, outputs: list[Output], states: tuple[State, ...]
    ) -> dict[Expr, Expr]:
        self._converter.scope |= {f"{state.name}_grad": state.adjoint for state in states}
        for output in outputs:
            self._converter.scope[output.value.python_name] = output.leaf
            if output.has_gradient and not self._spec.argument(f"{output.value.name}_grad"):
                self._converter.scope[f"{output.value.name}_grad"] = output.adjoint
        floats = [tensor for tensor in self._spec.tensors if tensor.may_be_float]
        inputs = {name: leaf_of(t) for t in floats for name in (t.name, t.python_name)}
        inputs |= {state.name: state.before for state in states}
        seeds = {FAULT, *(o.adjoint for o in outputs), *(state.adjoint for state in states)}
        authored = {}
        for key, text in body.grads:
            with self._report.catching():
                if key.name not in inputs:
                    message = f"{key.name!r} is not a tensor argument that has a gradient"
                    raise key.error(0, message, did_you_mean(key.name, inputs))
                match self._parse(text):
                    case [ast.Expr(value)]:
                        gradient = authored[inputs[key.name]] = self._converter.number(value)
                    case _:
                        raise text.error(0, "a gradient is one expression")
                if gradient is not ir.ZERO and seeds.isdisjoint(ir.tensors_in([gradient])):
                    seed = f"{outputs[0].value.name}_grad"
                    hint = f"A gradient is the slope times {seed}, or else 0."
                    raise text.error(0, f"this gradient never uses {seed}", hint)
        return authored

    def _count_reductions(self, text: Text, roots: list[Expr]) -> None:
        count = sum(node.op in ir.REDUCTIONS for node in ir.walk(roots))
        if count > MOST_REDUCTIONS:
            message = f"this has {count} reductions, and the limit is {MOST_REDUCTIONS}"
            self._report.error(text.place, message, "Split it into several ops.")

    def _check_reduction_attributes(self, axis: Value | None, keepdims: Value | None) -> None:
        if axis and axis.kind is not Kind.INT:
            self._report.error(
                axis.place, f"reductions run along `{axis.name}`, which must be int or int[]"
            )
        if keepdims and (keepdims.kind is not Kind.BOOL or keepdims.is_list):
            self._report.error(keepdims.place, f"`{keepdims.name}` must be a bool")
