"""Formulas and recurrences with the gradient that the generator derived."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.lib.array_utils import normalize_axis_index

from gradsmith_runtime.launch.native import DType
from gradsmith_runtime.launch.shapes import broadcast_shapes, with_rank

from .differentiation import Call, Op, Values, Wanted, present, scatter, shapes_of, zeros
from .domain import Domain
from .rules import IS_FIRST, Derivative, Formula

if TYPE_CHECKING:
    from .framework import Framework, Launcher


class Derived(Op):
    def __init__(
        self, fw: Framework[Any], rule: Formula, derivative: Derivative, launcher: Launcher
    ) -> None:
        self.fw, self.rule, self.launcher, self._derivative = fw, rule, launcher, derivative
        self.output_count = len(rule.outputs)
        self.authored = rule.op if rule.is_authored else None
        # A recurrence's histories have derivatives; statistics are worked out again instead.
        if not rule.states:
            self.constant_results = range(len(rule.outputs), len(rule.results))
        values, grads = [*rule.tensors, *rule.results], [f"{name}@grad" for name in rule.results]
        self._names = values + grads
        self._needed_by = [(values.index(name), ks) for name, ks in derivative.saved.items()]
        self._given = [rule.tensors.index(name) for name in derivative.of]
        self._zero = [k for k in range(len(rule.tensors)) if k not in self._given]
        self._reads = [self._names.index(name) for name in derivative.reads]
        self._scalars = rule.lookup(derivative.scalars, [*rule.tensors, *grads])
        numbers = [name for name in derivative.takes if name not in self._names]
        self._numbers = rule.lookup(numbers, [*rule.tensors, *grads])

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        return self.launcher.forward(tensors, attributes, keeps)

    def call(self, tensors: Values, attributes: Any = ()) -> Values:
        if self.rule.states:
            tensors = with_steps(self.fw, self.rule, tensors, attributes)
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

    def gradients(
        self, call: Call, saved: Values, grads: Values, wanted: Wanted, is_last: bool = False
    ) -> Values:
        if self._derivative.kernel is None:
            return self.pull_back(call, saved, grads, wanted)
        if is_last:
            return self.fused(call, (*saved, *grads), wanted)
        found = self.fw.apply(_Fused(self, call, wanted, len(saved)), (*saved, *grads), ())
        return scatter(found, _chosen(wanted), [None] * len(wanted))

    def fused(self, call: Call, values: Values, wanted: Wanted) -> Values:
        rule, attributes, shapes, dtype = self.rule, call.attributes, call.shapes, call.details
        scalars = []
        if self._derivative.scalars:
            scalars = self._scalars(*shapes, *values[-len(rule.results) :], *attributes)
        found = self.launcher.backward(
            dtype,
            rule.setting(attributes, "axis", -1) if rule.reduces else (),
            bool(rule.states) and not rule.setting(attributes, "reverse"),
            shapes,
            wanted,
            [values[k] for k in self._reads],
            scalars,
        )
        return self._completed(call, found, wanted) if self._zero else found

    def pull_back(self, call: Call, saved: Values, grads: Values, wanted: Wanted) -> Values:
        rule, derivative = self.rule, self._derivative
        attributes, shapes, dtype = call.attributes, call.shapes, call.details
        full = rule.full_shape(shapes)
        axes = rule.axes(len(full), attributes)
        domain = Domain(self.fw, rule.widened.get(dtype, dtype), full, axes)
        tensors = dict(zip(self._names, (*saved, *grads), strict=True))
        numbers = iter(self._numbers(*shapes, *grads, *attributes))
        values = [
            self._operand(domain, name, tensors[name])
            if name in tensors
            else self._number(name, next(numbers))
            for name in derivative.takes
        ]
        if not rule.states:
            shares = derivative.spelled(domain, wanted, *values)
        elif domain.count == 0:
            shares = [0] * len(self._given)
        else:
            reverse = not rule.setting(attributes, "reverse")
            shares = domain.unroll(derivative.spelled, values, rule.states, reverse)
        found = [
            domain.gradient(share, shapes[k], self._dtype_of(k, dtype)) if wanted[k] else None
            for k, share in zip(self._given, shares, strict=True)
        ]
        return self._completed(call, found, wanted)

    def _operand(self, domain: Domain, name: str, tensor: Any) -> Any:
        if name in self.rule.fixed and self.rule.fixed[name] == self.fw.BOOL:
            tensor = self.fw.converted(False if tensor is None else tensor, self.fw.BOOL)
        else:
            tensor = domain.number(tensor)
        is_per_slice = name.removesuffix("@grad") in self.rule.per_slice
        return domain.per_slice(tensor) if is_per_slice else tensor

    def _number(self, name: str, value: Any) -> Any:
        """An attribute that is None reads as 0, and only a condition stays a bool."""
        if self.rule.attributes.get(name, "bool").startswith("bool"):
            return bool(value)
        return 0 if value is None else value + 0

    def _dtype_of(self, position: int, dtype: DType) -> DType:
        return self.rule.fixed.get(self.rule.tensors[position], dtype)

    def _completed(self, call: Call, found: Values, wanted: Wanted) -> Values:
        """Adds the gradients that are zero."""
        gradients = scatter(found, self._given, [None] * len(wanted))
        for k in self._zero:
            if wanted[k]:
                nothing = zeros(self.fw, call.shapes[k], self._dtype_of(k, call.details))
                gradients[k] = self.fw.unshared(nothing, ())
        return gradients


class _Fused(Op):
    """The backward kernel as an op, whose own derivative is that of the spelled gradient.

    So a first derivative is one kernel even where it is unknown whether a second will follow.
    """

    def __init__(self, op: Derived, call: Call, wanted: Wanted, saved_count: int) -> None:
        self.fw, self._op, self._call = op.fw, op, call
        self._wanted, self._count = tuple(wanted), saved_count

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        found = self._op.fused(self._call, tensors, self._wanted)
        return [found[k] for k in _chosen(self._wanted)]

    def saved(self, values: Values, wanted: Wanted) -> Values:
        return values[: len(wanted)]

    def pull_back(self, call: Call, saved: Values, grads: Values, wanted: Wanted) -> Values:
        varied, seeded = _chosen(wanted), present(grads)
        # A gradient that nothing depends on stays out: its slope may be NaN.
        needed = [_chosen(self._wanted)[position] for position in seeded]
        asked = [k in needed for k in range(len(self._wanted))]

        def spelled(*primals: Any) -> list[Any]:
            values = scatter(primals, varied, saved)
            parts = values[: self._count], values[self._count :]
            found = self._op.pull_back(self._call, *parts, asked)
            return [found[k] for k in needed]

        found = self.fw.vjp(spelled, [saved[k] for k in varied], [grads[k] for k in seeded])
        return scatter(found, varied, [None] * len(wanted))


def _chosen(wanted: Wanted) -> list[int]:
    return [position for position, is_wanted in enumerate(wanted) if is_wanted]


def with_steps(fw: Framework[Any], rule: Formula, tensors: Values, attributes: Any) -> Values:
    """The tensors of a recurrence as its kernel takes them: each start gets the step axis."""
    named = dict(zip(rule.tensors, tensors, strict=False))
    stepped = [x.shape for name, x in named.items() if x is not None and name not in rule.starts]
    rank = max(map(len, stepped))
    axis = normalize_axis_index(rule.setting(attributes, "axis", -1), rank, rule.op)
    for name in rule.starts:
        if (start := named[name]) is None:
            continue
        if start.ndim >= rank:
            raise ValueError(
                f"{rule.op}: {name} is a start, which lacks the step axis, so it can have at most "
                f"{rank - 1} axes; its shape is {tuple(start.shape)}"
            )
        shape: Sequence[int] = with_rank(start.shape, rank - 1)
        named[name] = start.reshape((*shape[:axis], 1, *shape[axis:]))
    if IS_FIRST in rule.tensors:
        count = (broadcast_shapes(stepped) or rule.full_shape(shapes_of(tensors)))[axis]
        first = count - 1 if rule.setting(attributes, "reverse") else 0
        flags = fw.own.arange(0, count, 1, None) == first
        named[IS_FIRST] = flags.reshape((count,) + (1,) * (rank - 1 - axis))
    return tuple(named.values())
