"""Formulas: in their portable form, and with their kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from gradsmith_runtime.launch.native import DType
from gradsmith_runtime.launch.shapes import Shapes, broadcast_shapes
from gradsmith_runtime.tensors.authored import PullBack
from gradsmith_runtime.tensors.domain import Domain

from .differentiation import Call, Op, Values, Wanted, chosen, present, scatter, shapes_of
from .halves import HALVES
from .layouts import layout_of
from .rules import Derivative, Formula, Given, Gradient, Operand

if TYPE_CHECKING:
    from .framework import Framework, Launcher


class _ValueDomain(Domain):
    """For values that nothing differentiates, where the framework's functions serve as they are."""

    backend: Framework[Any]

    def primitive(self, name: str) -> Callable[..., Any]:
        if name in ("where", "detach"):
            return super().primitive(name)
        return self.backend.spelling(name)


def _domain(
    kind: type[Domain], fw: Framework[Any], rule: Formula, call: Call, tensors: Values
) -> Domain:
    dtype, attributes = call.details, call.attributes
    axis = rule.setting(attributes, "axis", -1) if rule.reduces else ()
    widened = [wide for narrow, wide in rule.widened.items() if fw.stored_as(narrow) == dtype]
    if dtype in HALVES:
        widened = [layout_of(rule.kernel).arithmetic(dtype)]
    like = next((tensor for tensor in tensors if tensor is not None), None)
    return kind(dtype, call.shapes, axis, next(iter(widened), None), fw, like)


def portable_values(fw: Framework[Any], rule: Formula, tensors: Values, attributes: Any) -> Values:
    """The outputs."""
    dtype = rule.result_type(rule.element_type(tensors, fw.dtype_of))
    call = Call(attributes, shapes_of(tensors), dtype)
    if rule.reduces or broadcast_shapes(call.shapes) is None:
        # It refuses what the kernel would.
        scalars, settings = rule.launch_arguments(tensors, attributes, False)
        layout_of(rule.kernel).solve(dtype, call.shapes, scalars, **settings)
    xp = _domain(_ValueDomain, fw, rule, call, tensors)
    for number in () if xp.arithmetic.kind == "f" else rule.forward_scalars(*tensors, *attributes):
        if isinstance(number, float) and not number.is_integer():
            raise TypeError(
                f"{rule.op}: cannot compute with {number} on integer tensors; convert them to a "
                "float dtype"
            )
    results: list[Any] = []
    for value in rule.portable(xp, *tensors, *attributes):
        results.append(fw.unshared(value, (*tensors, *results)))
    return results


class Portable(Op):
    """A formula with the gradient that the generator derived. It calls no kernel."""

    def __init__(self, fw: Framework[Any], rule: Formula, derivative: Derivative) -> None:
        self.fw, self.rule, self._derivative = fw, rule, derivative
        self.output_count = len(rule.outputs)
        self.authored = rule.op if rule.is_authored else None
        self.constant_results = range(len(rule.outputs), len(rule.results))
        values = [*rule.tensors, *rule.results]
        self._operands: list[Operand] = [*values, *map(Gradient, rule.results)]
        self._needed_by = [(values.index(name), ks) for name, ks in derivative.saved.items()]
        # A tensor that is there may not be saved, but its shape is.
        self._takes = rule.lookup(derivative.takes, [*map(Given, rule.tensors), *self._operands])

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        outputs = portable_values(self.fw, self.rule, tensors, attributes)
        return [*outputs, *[None] * len(self.rule.kept)]

    def call(self, tensors: Values, attributes: Any = ()) -> Values:
        return self.fw.apply(self, tensors, attributes)[: self.output_count]

    def remember(self, tensors: Values, attributes: Any, results: Values) -> Call:
        dtype = self.rule.element_type(tensors, self.fw.dtype_of)
        return Call(attributes, shapes_of(tensors), dtype)

    def saved(self, values: Values, wanted: Wanted) -> Values:
        saved = [None] * len(values)
        for position, readers in self._needed_by:
            for k in readers:
                if wanted[k]:
                    saved[position] = values[position]
                    break
        return saved

    def pull_back(self, call: Call, saved: Values, grads: Values, wanted: Wanted) -> Values:
        given = [shape is not None for shape in call.shapes]
        xp = _domain(Domain, self.fw, self.rule, call, grads)
        operands = self._takes(*given, *saved, *grads, *call.attributes)
        return self._derivative.portable(xp, wanted, *operands)


class Derived(Portable):
    """The same, with kernels for the values and for a first derivative in reverse mode."""

    def __init__(
        self, fw: Framework[Any], rule: Formula, derivative: Derivative, launcher: Launcher
    ) -> None:
        super().__init__(fw, rule, derivative)
        self.launcher = launcher
        self._given = [rule.tensors.index(name) for name in derivative.of]
        self._zero = [k for k in range(len(rule.tensors)) if k not in self._given]
        self._reads = [self._operands.index(operand) for operand in derivative.reads]
        grads = map(Gradient, rule.results)
        self._scalars = rule.lookup(derivative.scalars, [*rule.tensors, *grads])

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        return self.launcher.forward(tensors, attributes, keeps)

    def gradients(
        self, call: Call, saved: Values, grads: Values, wanted: Wanted, is_last: bool = False
    ) -> Values:
        if self._derivative.kernel is None:
            return self.pull_back(call, saved, grads, wanted)
        if is_last:
            return self.fused(call, (*saved, *grads), wanted)
        found = self.fw.apply(Fused(self, call, wanted, len(saved)), (*saved, *grads), ())
        return scatter(found, chosen(wanted), [None] * len(wanted))

    def fused(self, call: Call, values: Values, wanted: Wanted) -> Values:
        rule, attributes, shapes, dtype = self.rule, call.attributes, call.shapes, call.details
        scalars = []
        if self._derivative.scalars:
            scalars = self._scalars(*shapes, *values[-len(rule.results) :], *attributes)
        if self._derivative.draws:
            scalars.append(max(len(shape) for shape in shapes if shape is not None))
        axis = rule.setting(attributes, "axis", -1) if rule.reduces else ()
        settings = {"axis": axis, "shapes": shapes, "wanted": wanted}
        operands = [values[k] for k in self._reads]
        found = self.launcher.backward(0, dtype, operands, scalars, settings)
        if found is None:
            count = len(values) - len(rule.results)
            return self.pull_back(call, values[:count], values[count:], wanted)
        return self._with_zeros(dtype, shapes, found, wanted) if self._zero else found

    def _with_zeros(self, dtype: DType, shapes: Shapes, found: Values, wanted: Wanted) -> Values:
        gradients = scatter(found, self._given, [None] * len(wanted))
        for k in self._zero:
            if wanted[k]:
                fixed = self.rule.fixed.get(self.rule.tensors[k], dtype)
                gradients[k] = self.fw.zeros(shapes[k] or (), fixed)
        return gradients


class _HasKernel(Protocol):
    fw: Framework[Any]

    def fused(self, call: Call, values: Values, wanted: Wanted) -> Values: ...

    def pull_back(self, call: Call, saved: Values, grads: Values, wanted: Wanted) -> Values: ...


class Fused(Op):
    """The backward kernel as an op, whose derivative is that of the portable gradient.

    So a first derivative is one kernel even where it is unknown whether a second will follow.
    """

    def __init__(self, op: _HasKernel, call: Call, wanted: Wanted, saved_count: int) -> None:
        self.fw, self._op, self._call = op.fw, op, call
        self._wanted, self._count = tuple(wanted), saved_count

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        found = self._op.fused(self._call, tensors, self._wanted)
        return [found[k] for k in chosen(self._wanted)]

    def saved(self, values: Values, wanted: Wanted) -> Values:
        return values[: len(wanted)]

    def pull_back(self, call: Call, saved: Values, grads: Values, wanted: Wanted) -> Values:
        varied, seeded = chosen(wanted), present(grads)
        # A gradient that nothing depends on stays out: its slope may be NaN.
        needed = [chosen(self._wanted)[position] for position in seeded]
        asked = [k in needed for k in range(len(self._wanted))]

        def portable(*primals: Any) -> list[Any]:
            values = scatter(primals, varied, saved)
            parts = values[: self._count], values[self._count :]
            found = self._op.pull_back(self._call, *parts, asked)
            return [found[k] for k in needed]

        found = self.fw.vjp(portable, [saved[k] for k in varied], [grads[k] for k in seeded])
        return scatter(found, varied, [None] * len(wanted))


class Inlined(Op):
    """A call that a formula makes of an op with a `grad`. The first tensor is its value."""

    def __init__(self, fw: Framework[Any], op: str | None, pull_back: PullBack) -> None:
        self.fw, self.authored, self._pull_back = fw, op, pull_back

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        return [self.fw.unshared(tensors[0], tensors)]

    def pull_back(self, call: Call, saved: Values, grads: Values, wanted: Wanted) -> Values:
        _, *inputs, result = saved
        return (None, *self._pull_back(wanted[1:], grads[0], result, *inputs))
