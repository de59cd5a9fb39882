"""Indexed formulas. Each compiled order is an op, whose derivative is the order above."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from gradsmith_runtime.launch.layouts import Slot
from gradsmith_runtime.launch.native import DType
from gradsmith_runtime.launch.shapes import Shapes
from gradsmith_runtime.tensors.lengths import outer_shapes
from gradsmith_runtime.tensors.standard import IndexedDomain

from .differentiation import Call, Op, Values, Wanted, chosen, scatter, shapes_of
from .formula_ops import Fused
from .halves import HALVES
from .layouts import layout_of
from .rules import Indexed

if TYPE_CHECKING:
    from .framework import Framework, Launcher


def _first(tensors: Values) -> Any:
    return next((tensor for tensor in tensors if tensor is not None), None)


def _as_stored(fw: Framework[Any], values: Values, dtype: DType, slots: Sequence[Slot]) -> Values:
    """Those of the element type become halves, if it is one."""
    if dtype not in HALVES:
        return values
    pairs = zip(values, slots, strict=False)
    return [
        x if x is None or slot.dtype is not None else fw.converted(x, dtype) for x, slot in pairs
    ]


def _domain(fw: Framework[Any], rule: Indexed, dtype: DType, outer: Shapes, given: Values) -> Any:
    arithmetic = layout_of(rule.kernel).arithmetic(dtype) if dtype in HALVES else dtype
    return IndexedDomain(arithmetic, outer, fw, _first(given))


def indexed_values(fw: Framework[Any], rule: Indexed, tensors: Values, attributes: Any) -> Values:
    """The outputs."""
    order, shapes, layout = rule.orders[0], shapes_of(tensors), layout_of(rule.kernel)
    dtype = rule.result_type(rule.element_type(tensors, fw.dtype_of))
    scalars, _ = rule.launch_arguments(tensors, attributes, False)
    layout.check(shapes, scalars, (), ())  # it refuses what the kernel would
    xp = _domain(fw, rule, dtype, outer_shapes(shapes, order.axis_counts), tensors)
    results: list[Any] = []
    for value in _as_stored(fw, order.portable(xp, *tensors, *scalars), dtype, layout.results):
        results.append(fw.unshared(value, (*tensors, *results)))
    return results


class _Order(Op):
    """One order as an op, with the portable form of the order above as its derivative."""

    def __init__(
        self, fw: Framework[Any], rule: Indexed, number: int, results: Sequence[str]
    ) -> None:
        self.fw, self.rule, self._number, self._results = fw, rule, number, results
        self._order, self._above = rule.orders[number : number + 2]
        self._values = (*self._order.tensors, *self._order.statistics, *results)

    def _given(self, call: Call) -> Collection[str]:
        """The optional tensors and adjoints that are there, up to this order."""
        pairs = zip(self.rule.tensors, call.shapes, strict=True)
        return [name for name, shape in pairs if shape is not None]

    def saved(self, values: Values, wanted: Wanted) -> Values:
        # A device's part of the positions does not follow from its shape.
        needed_by = {**self._above.saved, self.rule.position: range(len(wanted))}
        return [
            value if any(wanted[k] for k in needed_by.get(name, ())) else None
            for name, value in zip(self._values, values, strict=True)
        ]

    def _operands(self, call: Call, saved: Values, grads: Values) -> tuple[Values, Collection[str]]:
        """The inputs of the kernel above, and the names of what is there."""
        above = self._above
        known = dict(zip(self._values, saved, strict=True))
        seeds = dict(zip(self._results, grads, strict=True))
        adjoints = {name: seeds.get(output) for name, output in above.adjoint_of.items()}
        known |= adjoints
        given = [*self._given(call), *(name for name, x in adjoints.items() if x is not None)]
        return [known.get(name) for name in (*above.tensors, *above.statistics)], given

    def pull_back(self, call: Call, saved: Values, grads: Values, wanted: Wanted) -> Values:
        return self.portable_gradients(call, *self._operands(call, saved, grads), wanted)

    def portable_gradients(
        self, call: Call, operands: Values, given: Collection[str], wanted: Wanted
    ) -> Values:
        above, count = self._above, len(self._order.tensors)
        outer = outer_shapes(call.shapes[:count], self._order.axis_counts)
        xp = _domain(self.fw, self.rule, call.details, outer, operands)
        scalars = self.rule.scalars(above, given, call.attributes)
        found = above.portable(xp, wanted[:count], *operands[: len(above.tensors)], *scalars)
        found = _as_stored(self.fw, found, call.details, layout_of(self._order.kernel).inputs)
        return self._with_statistics(call, found, wanted)

    def _with_statistics(self, call: Call, gradients: Values, wanted: Wanted) -> Values:
        """JAX may ask for the gradient of a statistic. The tensors already get its share."""
        rest = zip(call.shapes[len(gradients) :], wanted[len(gradients) :], strict=True)
        zeros = [self.fw.zeros(shape or (), call.details) if due else None for shape, due in rest]
        return [*gradients, *zeros]


class _WithKernels(_Order):
    """The same, with the kernel of the order above."""

    launcher: Launcher

    @property
    def _ends_compiled(self) -> bool:
        """Whether the order above is the last that has a kernel."""
        return self._number + 2 == len(self.rule.orders)

    def pull_back(self, call: Call, saved: Values, grads: Values, wanted: Wanted) -> Values:
        rule = super().pull_back if self._ends_compiled else self.gradients
        return rule(call, saved, grads, wanted)

    def gradients(
        self, call: Call, saved: Values, grads: Values, wanted: Wanted, is_last: bool = False
    ) -> Values:
        if is_last:
            return self.fused(call, (*saved, *grads), wanted)
        if self._ends_compiled:
            found = self.fw.apply(Fused(self, call, wanted, len(saved)), (*saved, *grads), ())
        else:
            operands, given = self._operands(call, saved, grads)
            found = self.fw.apply(_Gradient(self, call, given, wanted), operands, call.attributes)
        return scatter(found, chosen(wanted), [None] * len(wanted))

    def fused(self, call: Call, values: Values, wanted: Wanted) -> Values:
        count = len(self._values)
        return self.launch(call, *self._operands(call, values[:count], values[count:]), wanted)

    def launch(
        self, call: Call, operands: Values, given: Collection[str], wanted: Wanted
    ) -> Values:
        above, count = self._above, len(self._order.tensors)
        scalars = self.rule.scalars(above, given, call.attributes)
        shapes = call.shapes[:count]
        settings = {"axis": (), "shapes": shapes, "wanted": wanted[:count]}
        found = self.launcher.backward(self._number, call.details, operands, scalars, settings)
        if found is None:
            return self.portable_gradients(call, operands, given, wanted)
        gradients = scatter(found, [*above.gradient_of.values()], [None] * count)
        return self._with_statistics(call, gradients, wanted)


class IndexedPortable(_Order):
    """The op with the gradient that the generator derived. It calls no kernel."""

    def __init__(self, fw: Framework[Any], rule: Indexed) -> None:
        super().__init__(fw, rule, 0, rule.results)
        self.output_count = len(rule.outputs)
        self.constant_results = range(len(rule.outputs), len(rule.results))
        self.authored = rule.op if rule.is_authored else None
        self.requires = rule.requires

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        outputs = indexed_values(self.fw, self.rule, tensors, attributes)
        return [*outputs, *[None] * len(self.rule.kept)]

    def call(self, tensors: Values, attributes: Any = ()) -> Values:
        return self.fw.apply(self, tensors, attributes)[: self.output_count]

    def remember(self, tensors: Values, attributes: Any, results: Values) -> Call:
        dtype = self.rule.element_type(tensors, self.fw.dtype_of)
        return Call(attributes, shapes_of(tensors), dtype)


class IndexedDerived(_WithKernels, IndexedPortable):
    """The same, with a kernel for each compiled order."""

    def __init__(self, fw: Framework[Any], rule: Indexed, launcher: Launcher) -> None:
        super().__init__(fw, rule)
        self.launcher = launcher

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        return self.launcher.forward(tensors, attributes, keeps)


class _Gradient(_WithKernels):
    """One call of the backward kernel, as an op whose results are the wanted gradients."""

    def __init__(
        self, below: _WithKernels, call: Call, given: Collection[str], wanted: Wanted
    ) -> None:
        results = [name for name, k in below._above.gradient_of.items() if wanted[k]]
        results.sort(key=below._above.gradient_of.__getitem__)
        super().__init__(below.fw, below.rule, below._number + 1, results)
        self.launcher, self._below, self._call = below.launcher, below, call
        self._there, self._wanted = given, tuple(wanted)

    def _given(self, call: Call) -> Collection[str]:
        return self._there

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        found = self._below.launch(self._call, tensors, self._there, self._wanted)
        return [found[k] for k in chosen(self._wanted)]

    def remember(self, tensors: Values, attributes: Any, results: Values) -> Call:
        return Call(attributes, shapes_of(tensors), self._call.details)
