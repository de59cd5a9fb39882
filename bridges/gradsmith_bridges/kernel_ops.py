"""Ops whose gradient comes from a backward entry, or is missing."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

from gradsmith_runtime.tensors import routing
from gradsmith_runtime.tensors.routing import flatten, regroup
from gradsmith_runtime.tensors.selected_rows import RowGradient

from .differentiation import Call, Op, Values, Wanted, shapes_of
from .formula_ops import Derived, Portable, portable_values
from .indexed_ops import IndexedDerived, IndexedPortable, indexed_values
from .rules import Compiled, Default, Entry, Formula, Gradient, Indexed, Rule

if TYPE_CHECKING:
    from .framework import Framework, Launcher

Bound: TypeAlias = "Derived | IndexedDerived | Launched"


def bind(fw: Framework[Any], rule: Compiled, launcher: Launcher, module: str) -> Bound:
    if isinstance(rule, Indexed) and rule.backwards:
        return IndexedDerived(fw, rule, launcher)
    if isinstance(rule, Formula) and rule.derivative:
        return Derived(fw, rule, rule.derivative, launcher)
    return Launched(fw, rule, launcher.forward, sys.modules[module])


def bind_portable(
    fw: Framework[Any], rule: Formula | Indexed, module: str
) -> Portable | IndexedPortable | Launched:
    """The op on the framework's functions alone, so on any device and for any exporter."""
    if isinstance(rule, Indexed):
        if rule.backwards:
            return IndexedPortable(fw, rule)
        return Launched(fw, rule, partial(indexed_values, fw, rule), sys.modules[module])
    if rule.derivative:
        return Portable(fw, rule, rule.derivative)
    return Launched(fw, rule, partial(portable_values, fw, rule), sys.modules[module])


class _Authored(Op):
    """Its values are flat: a list takes one place for each of its tensors."""

    def __init__(self, fw: Framework[Any], rule: Rule, module: ModuleType) -> None:
        self.fw, self.rule, self._module = fw, rule, module
        self.authored = rule.op if rule.is_authored else None
        self._takes = rule.entry.takes if rule.entry else ()
        # Hidden outputs whose gradient the entry does not take.
        self._sealed = [name for name in rule.intermediate if Gradient(name) not in self._takes]
        self._set_nesting(rule.tensors, rule.outputs)

    def _set_nesting(self, inputs: Values, outputs: Values) -> None:
        """Notes which argument or output each flat value belongs to, for values nested as given."""
        rule = self.rule
        named = zip((*rule.tensors, *rule.outputs), (*inputs, *outputs), strict=True)
        self._nesting = [[name] * len(x) if type(x) is list else name for name, x in named]
        self._names = flatten(*self._nesting)
        results = flatten(*self._nesting[len(inputs) :])
        self.constant_results = [k for k, name in enumerate(results) if name in self._sealed]
        shape_only = self.rule.entry.shape_only if self.rule.entry else ()
        read = {name for name in self._takes if name not in shape_only}
        if read.intersection(self._sealed):
            read.update(self.rule.tensors)
        self._is_saved = [name in read for name in self._names]

    def _without_constants(self, tensors: Values) -> Values:
        return [
            self.fw.detach(x) if x is not None and name in self.rule.constants else x
            for name, x in zip(self._names, tensors, strict=False)
        ]

    def remember(self, tensors: Values, attributes: Any, results: Values) -> Call:
        metas = [None if x is None else self.fw.meta_of(x) for x in (*tensors, *results)]
        return Call(attributes, shapes_of(tensors), metas)

    def saved(self, values: Values, wanted: Wanted) -> Values:
        return [x if kept else None for x, kept in zip(values, self._is_saved, strict=True)]

    def pull_back(self, call: Call, saved: Values, grads: Values, wanted: Wanted) -> Values:
        rule, entry = self.rule, self.rule.entry
        if entry is None:
            raise routing.no_derivative(rule.op)
        count, metas = len(rule.tensors), regroup(self._nesting, call.details)
        known: dict[Any, Any] = dict(zip(rule.attributes, call.attributes, strict=True))
        known |= self._saved_values(entry, call, saved)
        seeds = regroup(self._nesting[count:], grads)
        for name, grad, meta in zip(rule.outputs, seeds, metas[count:], strict=True):
            if Gradient(name) not in entry.takes:
                routing.refuse_gradient(entry.function, name, grad)
            elif name not in entry.optional:
                grad = routing.or_zeros(grad, meta, self.fw)
            known[Gradient(name)] = grad
        arguments = [x.value if isinstance(x, Default) else known[x] for x in entry.takes]
        found = getattr(self._module, entry.function)(*arguments)
        found = [found] if len(entry.gives) == 1 else found
        given = dict(zip(entry.gives, found, strict=True))
        for name, position in entry.rows.items():
            if given[name] is not None:
                given[name] = RowGradient((*arguments, *found)[position], given[name])
        gradients = map(given.get, rule.tensors)
        return routing.fit_gradients(
            entry.function, rule.tensors, metas[:count], wanted, *gradients, backend=self.fw
        )

    def _saved_values(self, entry: Entry, call: Call, saved: Values) -> dict[str, Any]:
        fw, values = self.fw, []
        for name, value, meta in zip(self._names, saved, call.details, strict=True):
            if meta is not None and name in entry.shape_only:
                shape, dtype = meta
                filler = fw.converted(math.nan if dtype.kind == "f" else 0, dtype)
                value = fw.ops.broadcast_to(filler, shape)
            elif value is not None and name in self._sealed and fw.is_float(value):
                seal = _Sealed(fw, routing.untaken_gradient(entry.function, name))
                (value,) = fw.apply(seal, (value, *saved[: len(call.shapes)]), ())
            values.append(value)
        names = (*self.rule.tensors, *self.rule.outputs)
        return dict(zip(names, regroup(self._nesting, values), strict=True))


class Launched(_Authored):
    """A C body, or a formula that derives no gradient."""

    def __init__(
        self, fw: Framework[Any], rule: Compiled, run: Callable[..., Values], module: ModuleType
    ) -> None:
        super().__init__(fw, rule, module)
        self._run = run

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        return self._run(tensors, attributes, keeps)

    def call(self, tensors: Values, attributes: Any = ()) -> Values:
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
            op._set_nesting(_as_lists(tensors), rule.outputs)
            results = fw.apply(op, op._without_constants(flatten(*_as_lists(tensors))), attributes)
            return regroup(op._nesting[len(tensors) :], results)

        return call

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        inputs = regroup(self._nesting[: len(self.rule.tensors)], tensors)
        outputs = _as_lists(self._body(*inputs))
        self._set_nesting(inputs, outputs)
        return [None if x is None else self.fw.unshared(x, tensors) for x in flatten(*outputs)]


def _as_lists(values: Values) -> list[Any]:
    return [list(value) if isinstance(value, tuple) else value for value in values]


class _Sealed(Op):
    """Passes on a hidden output, and refuses to say how it depends on the op's inputs."""

    def __init__(self, fw: Framework[Any], error: Exception) -> None:
        self.fw, self._error = fw, error

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        return [self.fw.unshared(tensors[0], tensors)]

    def pull_back(self, call: Call, saved: Values, grads: Values, wanted: Wanted) -> Values:
        raise self._error
