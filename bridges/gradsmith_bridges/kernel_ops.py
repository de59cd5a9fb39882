"""Ops whose gradient comes from a backward entry, or is missing."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from gradsmith_runtime.errors import GradError, MissingDerivativeError
from gradsmith_runtime.launch.shapes import broadcast_shapes

from .differentiation import Call, Op, Values, Wanted, shapes_of, sum_to_shape, zeros
from .formula_ops import Derived, with_steps
from .rules import Compiled, Default, Entry, Formula, Rule

if TYPE_CHECKING:
    from .framework import Framework, Launcher

# For each value, the length of its list, or None for one tensor.
Counts = Sequence[int | None]


def bind(fw: Framework[Any], rule: Compiled, launcher: Launcher, module: str) -> Derived | Launched:
    if isinstance(rule, Formula) and rule.derivative:
        return Derived(fw, rule, rule.derivative, launcher)
    return Launched(fw, rule, launcher, sys.modules[module])


class _Authored(Op):
    """Its values are flat: a list takes one place for each of its tensors."""

    def __init__(self, fw: Framework[Any], rule: Rule, module: ModuleType) -> None:
        self.fw, self.rule, self._module = fw, rule, module
        self.authored = rule.op if rule.is_authored else None
        self._takes = rule.entry.takes if rule.entry else ()
        # Hidden outputs whose gradient the entry does not take.
        self._sealed = [name for name in rule.intermediate if f"{name}@grad" not in self._takes]
        self._input_counts: Counts = [None] * len(rule.tensors)
        self._set_outputs([None] * len(rule.outputs))

    def _set_outputs(self, counts: Counts) -> None:
        self._output_counts = counts
        outputs = list(_repeated(self.rule.outputs, counts))
        self._owners = [*_repeated(self.rule.tensors, self._input_counts), *outputs]
        self.constant_results = [k for k, name in enumerate(outputs) if name in self._sealed]
        shape_only = self.rule.entry.shape_only if self.rule.entry else ()
        read = {name for name in self._takes if name not in shape_only}
        if read.intersection(self._sealed):
            read.update(self.rule.tensors)
        self._is_saved = [name in read for name in self._owners]

    def _without_constants(self, tensors: Values) -> Values:
        return [
            self.fw.detach(x) if x is not None and name in self.rule.constants else x
            for name, x in zip(self._owners, tensors, strict=False)
        ]

    def remember(self, tensors: Values, attributes: Any, results: Values) -> Call:
        values = (*tensors, *results)
        metas = [None if x is None else (x.shape, self.fw.dtype_of(x)) for x in values]
        return Call(attributes, shapes_of(tensors), metas)

    def saved(self, values: Values, wanted: Wanted) -> Values:
        return [x if kept else None for x, kept in zip(values, self._is_saved, strict=True)]

    def pull_back(self, call: Call, saved: Values, grads: Values, wanted: Wanted) -> Values:
        rule, entry = self.rule, self.rule.entry
        if entry is None:
            raise MissingDerivativeError(
                f"{rule.op} has no derivative. Add `backward: {rule.op}_grad` to its definition, "
                f"with a `backward_op: {rule.op}_grad` entry; or detach its inputs if it should "
                "count as a constant."
            )
        known = dict(zip(rule.attributes, call.attributes, strict=True))
        known |= self._saved_values(entry, call, saved) | self._seeds(entry, call, grads)
        function = getattr(self._module, entry.function)
        arguments = [x.value if isinstance(x, Default) else known[x] for x in entry.takes]
        found = function(*arguments)
        found = [found] if len(entry.gives) == 1 else found
        given = dict(zip(entry.gives, found, strict=True))
        flat: list[Any] = []
        for name, count in zip(rule.tensors, self._input_counts, strict=True):
            grad = given.get(name)
            items = [grad] * (1 if count is None else count)
            if count is not None and grad is not None:
                if not isinstance(grad, list | tuple) or len(grad) != count:
                    raise GradError(f"{entry.function} must give {count} gradients for {name}")
                items = list(grad)
            rows = (*arguments, *found)[entry.rows[name]] if name in entry.rows else None
            for item in items:
                meta, is_wanted = call.details[len(flat)], wanted[len(flat)]
                flat.append(self._fit(entry, name, item, rows, *meta) if is_wanted else None)
        return flat

    def _saved_values(self, entry: Entry, call: Call, saved: Values) -> dict[str, Any]:
        fw, values = self.fw, []
        for name, value, meta in zip(self._owners, saved, call.details, strict=True):
            if meta is not None and name in entry.shape_only:
                shape, dtype = meta
                filler = fw.converted(math.nan if dtype.kind == "f" else 0, dtype)
                value = fw.own.broadcast_to(filler, shape)
            elif value is not None and name in self._sealed and fw.is_float(value):
                seal = _Sealed(fw, _no_gradient_for(entry, name))
                (value,) = fw.apply(seal, (value, *saved[: len(call.shapes)]), ())
            values.append(value)
        names = (*self.rule.tensors, *self.rule.outputs)
        counts = (*self._input_counts, *self._output_counts)
        return dict(zip(names, grouped(values, counts), strict=True))

    def _seeds(self, entry: Entry, call: Call, grads: Values) -> dict[str, Any]:
        seeds, first = [], len(call.shapes)
        for name, meta, grad in zip(self._owners[first:], call.details[first:], grads, strict=True):
            if f"{name}@grad" not in entry.takes:
                if grad is not None:
                    raise _no_gradient_for(entry, name)
            elif grad is None and meta is not None and name not in entry.optional:
                grad = zeros(self.fw, *meta)
            seeds.append(grad)
        names = [f"{name}@grad" for name in self.rule.outputs]
        return dict(zip(names, grouped(seeds, self._output_counts), strict=True))

    def _fit(self, entry: Entry, name: str, grad: Any, rows: Any, shape: Any, dtype: Any) -> Any:
        if grad is None:
            raise MissingDerivativeError(
                f"{entry.function} gives no gradient for {name!r}, which needs one. "
                f"Add `Tensor({name}_grad)` to its outputs and return it, or detach that input."
            )
        if rows is not None:
            table = zeros(self.fw, shape, self.fw.dtype_of(grad))
            places = rows.reshape((-1,) + (1,) * (len(shape) - 1))
            grad = self.fw.own.scatter_add(table, places, grad.reshape((-1, *shape[1:])), 0)
        if broadcast_shapes((shape, grad.shape)) != tuple(grad.shape):
            raise GradError(
                f"{entry.function} gave a gradient of shape {tuple(grad.shape)} for {name!r}, "
                f"which has {tuple(shape)}"
            )
        return self.fw.converted(sum_to_shape(grad, shape), dtype)


class Launched(_Authored):
    """A C body, or a formula that derives no gradient."""

    def __init__(
        self, fw: Framework[Any], rule: Compiled, launcher: Launcher, module: ModuleType
    ) -> None:
        super().__init__(fw, rule, module)
        self.launcher = launcher

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        return self.launcher.forward(tensors, attributes, keeps)

    def call(self, tensors: Values, attributes: Any = ()) -> Values:
        if isinstance(self.rule, Formula) and self.rule.states:
            tensors = with_steps(self.fw, self.rule, tensors, attributes)
        if self.rule.constants:
            tensors = self._without_constants(tensors)
        return self.fw.apply(self, tensors, attributes)


class Composed(_Authored):
    """One call of a composition that has a `backward`."""

    _body: Callable[..., Any]

    @classmethod
    def caller(cls, fw: Framework[Any], rule: Rule, module: str) -> Callable[..., Values]:
        functions = sys.modules[module]  # its name may later be another's

        def call(body: Callable[..., Any], tensors: Values, attributes: Any = ()) -> Values:
            op = cls(fw, rule, functions)
            op._body = body
            flat, op._input_counts = flattened(tensors)
            op._set_outputs(op._output_counts)
            results = fw.apply(op, op._without_constants(flat), attributes)
            return grouped(results, op._output_counts)

        return call

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        results, counts = flattened(self._body(*grouped(tensors, self._input_counts)))
        self._set_outputs(counts)
        return [None if x is None else self.fw.unshared(x, tensors) for x in results]


class _Sealed(Op):
    """Passes on a hidden output, and refuses to say how it depends on the op's inputs."""

    def __init__(self, fw: Framework[Any], error: Exception) -> None:
        self.fw, self._error = fw, error

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        return [self.fw.unshared(tensors[0], tensors)]

    def pull_back(self, call: Call, saved: Values, grads: Values, wanted: Wanted) -> Values:
        raise self._error


def _no_gradient_for(entry: Entry, output: str) -> Exception:
    return MissingDerivativeError(
        f"a derivative is needed through the output {output!r}, but {entry.function} does not "
        f"take its gradient. Add `Tensor {output}_grad` to its args, or detach that output."
    )


def flattened(values: Values) -> tuple[list[Any], Counts]:
    groups = [value if isinstance(value, list | tuple) else None for value in values]
    flat = [x for v, g in zip(values, groups, strict=True) for x in ([v] if g is None else g)]
    return flat, [None if group is None else len(group) for group in groups]


def grouped(flat: Values, counts: Counts) -> list[Any]:
    items = iter(flat)
    return [next(items) if n is None else [next(items) for _ in range(n)] for n in counts]


def _repeated(names: Sequence[str], counts: Counts) -> Iterator[str]:
    for name, count in zip(names, counts, strict=True):
        yield from [name] * (1 if count is None else count)
