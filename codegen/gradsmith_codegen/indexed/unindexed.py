"""A recurrence without a layout, as an indexed formula in which each tensor has one axis, time.

    h = a * h + x       is       h[t] = a[t] * h[t - 1] + x[t]

The launch says which axis that is and which way it runs, so nothing is moved or copied.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..definitions.spec import FLOAT_DTYPES, OpSpec
from ..formulas import ir
from ..formulas.derive import derive
from ..formulas.draws import DRAWS
from ..formulas.ir import Expr, Index, Role, Type
from ..formulas.model import Formula, State
from ..formulas.primitives import primitive_of
from ..formulas.saved import deciding_by_inputs
from ..naming import Namer
from . import terms
from .linear import plus, times
from .model import (
    READ,
    Array,
    Definition,
    IndexedFormula,
    Program,
    Scan,
    TimeAxis,
    adjoints_of,
    pruned,
)
from .terms import TRUE, as_operand, as_real, choose


def with_subscripts(spec: OpSpec, formula: Formula) -> IndexedFormula:
    return _Subscripter(spec, formula).run()


class _Subscripter:
    def __init__(self, spec: OpSpec, formula: Formula) -> None:
        self._formula = formula
        self._namer = Namer(value.name for value in (*spec.args, *spec.outputs))
        starts = tuple(leaf.value for leaf in ir.tensors_in(x.start for x in formula.states))
        self._time = TimeAxis(
            ir.attribute(self._namer.claim("L"), ir.INTEGER, Role.LENGTH),
            ir.attribute(self._namer.claim("time_axis"), ir.INTEGER),
            ir.attribute(self._namer.claim("is_reversed"), ir.INTEGER),
            formula.axis,
            starts,
            {dtype: formula.computes_in(dtype) for dtype in formula.dtypes},
        )
        self._index = Index("t", start=ir.ZERO, stop=self._time.count)
        self._t, shape = ir.variable(self._index), (self._time.count,)
        self._inputs = {
            leaf: Array(x.name, Role.ARGUMENT, Type.of(x.dtype), shape, x.optional)
            for leaf, x in zip(formula.inputs, spec.tensors, strict=True)
        }
        self._outputs = {
            x.leaf: Array(x.value.name, Role.OUTPUT, Type.of(x.dtype), shape)
            for x in formula.outputs
        }
        self._states = {x: self._stored(x.name) for x in formula.states}
        self._position = Array(
            self._namer.claim("position"), Role.POSITION, Type.of("int64"), shape
        )
        self._new: dict[Expr, Expr] = {ir.POSITION: self._read(self._position)}
        for leaf, array in (*self._inputs.items(), *self._outputs.items()):
            self._new[leaf] = self._read(array)
        for state, array in self._states.items():
            start, earlier = self._real(state.start), plus(self._t, -1)
            is_fill = (number := as_operand(start)).op == ir.CONSTANT and number.value == 0
            read = terms.read(array, [earlier], number if is_fill else ir.ZERO)
            self._new[state.before] = read if is_fill else choose(earlier < 0, start, read)

    def _stored(self, name: str) -> Array:
        return Array(self._namer.claim(name), Role.STORED, ir.REAL, (self._time.count,))

    def _read(self, array: Array) -> Expr:
        return terms.read(array, [self._t])

    def _real(self, root: Expr) -> Expr:
        return as_real(self._converted(root))

    def _converted(self, root: Expr) -> Expr:
        for node in ir.walk([root], stop_at=self._new):
            if node not in self._new:
                self._new[node] = _with_real_operands(node, [self._new[x] for x in node.operands])
        return self._new[root]

    def _definition(self, array: Array, value: Expr) -> Definition:
        if array.type.kind == "condition":
            value = value if value.is_condition else terms.compare("not_equal", value, ir.ZERO)
        else:
            value = as_real(value) if array.type.kind == "real" else _truncated(as_real(value))
        return Definition(array, (self._index,), value)

    def run(self) -> IndexedFormula:
        formula, inputs = self._formula, tuple(self._inputs.values())
        steps = [self._definition(x, self._real(state.after)) for state, x in self._states.items()]
        # An output reads the states, so that one which is a state needs no array of its own.
        stored = {x.value: self._read(x.array) for x in steps if x.value.op != READ}
        values = [self._converted(output.expression) for output in formula.outputs]
        new = terms.rewrite(values, replacing=stored)
        outputs = list(map(self._definition, self._outputs.values(), map(new.__getitem__, values)))
        scan = Scan(0, False, tuple(self._states.values()))
        program = Program(inputs, (*steps, *outputs), tuple(self._outputs.values()), (), (scan,))
        authored = self._authored(program, steps) if formula.authored else {}
        programs = (program, *authored.values())
        if self._new[ir.POSITION] in ir.walk(value for x in programs for value in x.values):
            program = Program(
                (*inputs, self._position), program.definitions, program.outputs, (), (scan,)
            )
        names = {self._new[x]: name for x, name in formula.names.items() if x in self._new}
        lengths, orders = (self._time.count,), 2
        return IndexedFormula(
            pruned(program), formula.dtypes, lengths, {}, authored, orders, names, self._time
        )

    def _authored(self, program: Program, steps: Sequence[Definition]) -> Mapping[Array, Program]:
        """A `grad` is a rule for one step, so the whole gradient is worked out step by step."""
        formula, adjoints = self._formula, adjoints_of(program)
        for output in (output for output in formula.outputs if output.has_gradient):
            adjoint = adjoints[self._outputs[output.leaf]]
            self._new[output.adjoint] = self._read(adjoint)
            self._new[ir.given(output.adjoint)] = adjoint.given if adjoint.optional else TRUE
        earlier: dict[State, Array] = {x: self._stored(f"{x.name}_grad") for x in formula.states}
        for state, array in earlier.items():
            self._new[state.adjoint] = terms.read(array, [plus(self._t, 1)], ir.ZERO)
        found = deciding_by_inputs(formula, derive(formula))

        def adjoint_of(leaf: Expr) -> Expr:
            return self._real(found.get(leaf, ir.ZERO))

        back = [self._definition(x, adjoint_of(state.before)) for state, x in earlier.items()]
        scans = (*program.scans, Scan(0, True, tuple(earlier.values())))
        known, authored = (*program.inputs, *program.outputs, *adjoints.values()), {}
        for leaf, tensor in self._inputs.items():
            value = adjoint_of(leaf)
            for state in (state for state in formula.states if state.start is leaf):
                value += terms.only_if([self._t.equals(0)], self._read(earlier[state]))
            last = self._definition(self._stored(f"{tensor.name}_adjoint"), value)
            whole = Program(known, (*steps, *back, last), (last.array,), (), scans)
            authored[tensor] = pruned(whole)
        return {tensor: whole for tensor, whole in authored.items() if tensor.has_gradient}


def _truncated(value: Expr) -> Expr:
    """In two parts, since `int` stops at 2**53."""
    high = ir.call("int", value * 2.0**-11)
    return plus(times(high, ir.integer(2**11)), ir.call("int", value - as_real(high) * 2.0**11))


def _with_real_operands(node: Expr, operands: Sequence[Expr]) -> Expr:
    """Without a layout, integers compute as T does. A seed or an order stays whole."""
    if not operands:
        return node
    if node.op in DRAWS or all(x.is_condition for x in operands):
        return ir.with_operands(node, operands)
    if node.op == "where":
        return choose(operands[0], *map(as_real, operands[1:]))
    whole = int(primitive_of(node).takes_order)
    numbers = [x if x.is_condition else as_operand(x) for x in operands[whole:]]
    if not any(x.type.kind == "real" for x in numbers):
        numbers = [x if x.is_condition else as_real(x) for x in numbers]
    result = ir.with_operands(node, [*operands[:whole], *numbers])
    return result if result.is_condition else as_real(result)


def has_gradient(spec: OpSpec, formula: Formula) -> bool:
    computed = {formula.computes_in(dtype) for dtype in formula.dtypes}
    return not spec.backward and not computed.isdisjoint(FLOAT_DTYPES)
