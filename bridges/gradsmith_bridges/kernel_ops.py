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

from .differentiation import Call, Op, Values, Wanted, scatter, shapes_of
from .formula_ops import Derived, Portable, portable_values
from .halves import is_float_dtype
from .indexed_ops import IndexedDerived, IndexedPortable, indexed_values
from .layouts import Result, layout_of
from .rules import Compiled, Default, Entry, Formula, Gradient, Indexed, Rule

if TYPE_CHECKING:
    from .framework import Framework, Launcher

Bound: TypeAlias = "Derived | IndexedDerived | Launched"


def bind(fw: Framework[Any], rule: Compiled, launcher: Launcher, module: str) -> Bound:
    if isinstance(rule, Indexed) and rule.backwards:
        return IndexedDerived(fw, rule, launcher)
    if isinstance(rule, Formula) and rule.derivative:
        return Derived(fw, rule, rule.derivative, launcher)

    def run(tensors: Values, attributes: Any, keeps: bool) -> Values:
        launch = partial(launcher.forward, keeps=keeps)
        return fw.on_shards(rule, launch, tensors, attributes)

    return Launched(fw, rule, run, sys.modules[module])


def bind_portable(
    fw: Framework[Any], rule: Formula | Indexed, module: str
) -> Portable | IndexedPortable | Launched:
    """The op on the framework's functions alone."""
    if isinstance(rule, Indexed) and rule.backwards:
        return IndexedPortable(fw, rule)
    if isinstance(rule, Formula) and rule.derivative:
        return Portable(fw, rule, rule.derivative)
    return Launched(fw, rule, partial(without_kernel, fw, rule), sys.modules[module])


def without_kernel(
    fw: Framework[Any], rule: Compiled, tensors: Values, attributes: Any, keeps: bool
) -> Values:
    """What the forward kernel would give. The portable gradient reads no statistics."""
    if isinstance(rule, Formula):
        outputs = portable_values(fw, rule, tensors, attributes)
    elif isinstance(rule, Indexed):
        outputs = indexed_values(fw, rule, tensors, attributes)
    else:
        raise ValueError(
            f"{rule.op}: its body is C, which runs only on the CPU and cannot be exported. Move "
            "its tensors to the CPU, or write it as a `formula`."
        )
    if not (keeps and rule.kept):
        return [*outputs, *[None] * len(rule.kept)]
    scalars, settings = rule.launch_arguments(tensors, attributes, keeps)
    dtype = rule.element_type(tensors, fw.dtype_of)
    solution = layout_of(rule.kernel).solve(dtype, shapes_of(tensors), scalars, **settings)
    return [*outputs, *(x and _unread(fw, x, outputs[0]) for x in solution.results[len(outputs) :])]


def _unread(fw: Framework[Any], result: Result, like: Any) -> Any:
    filler = fw.converted(math.nan if is_float_dtype(result.dtype) else 0, result.dtype, like)
    return fw.ops.broadcast_to(filler, result.shape)


def general_call(op: Bound) -> Callable[..., Values]:
    """`op.call`, for tensors that may be halves, or be split among devices."""
    fw, rule = op.fw, op.rule
    assert isinstance(rule, Compiled)
    slots = list(zip(rule.outputs, layout_of(rule.kernel).results, strict=False))
    rounded = [
        k for k, (x, slot) in enumerate(slots) if slot.dtype is None and x not in rule.intermediate
    ]
    # A backward entry may mix the batch, so it sees whole tensors.
    whole = op.call if isinstance(op, Launched) else partial(fw.on_shards, rule, op.call)

    def call(tensors: Values, attributes: Any = ()) -> Values:
        outputs = whole(fw.on_one_device(rule, tensors), attributes)
        if not rule.reads_exact_outputs:
            return outputs
        dtype = rule.element_type(tensors, fw.dtype_of)
        return scatter([fw.converted(outputs[k], dtype) for k in rounded], rounded, outputs)

    return call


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
        like = next((grad for grad in grads if grad is not None), None)
        known |= self._saved_values(entry, call, saved, like)
        seeds = regroup(self._nesting[count:], grads)
        for name, grad, meta in zip(rule.outputs, seeds, metas[count:], strict=True):
            if Gradient(name) not in entry.takes:
                routing.refuse_gradient(entry.function, name, grad)
            elif name not in entry.optional:
                grad = routing.or_zeros(grad, meta, self.fw, like)
            known[Gradient(name)] = grad
        arguments = [x.value if isinstance(x, Default) else known[x] for x in entry.takes]
        found = getattr(self._module, entry.function)(*arguments)
        found = [found] if len(entry.gives) == 1 else found
        given = dict(zip(entry.gives, found, strict=True))
        for name, position in entry.rows.items():
            if given[name] is not None:
                rows = (*arguments, *found)[position]
                given[name] = RowGradient(rows, given[name], known.get("sparse") is True)
        gradients = map(given.get, rule.tensors)
        return routing.fit_gradients(
            entry.function, rule.tensors, metas[:count], wanted, *gradients, backend=self.fw
        )

    def _saved_values(self, entry: Entry, call: Call, saved: Values, like: Any) -> dict[str, Any]:
        fw, values = self.fw, []
        for name, value, meta in zip(self._names, saved, call.details, strict=True):
            if meta is not None and name in entry.shape_only:
                shape, dtype = meta
                filler = fw.converted(math.nan if is_float_dtype(dtype) else 0, dtype, like)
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
    _passed: int

    @classmethod
    def caller(cls, fw: Framework[Any], rule: Rule, module: str) -> Callable[..., Values]:
        functions = sys.modules[module]  # its name may later be another's

        def call(
            body: Callable[..., Any], tensors: Values, attributes: Any = (), passed: Values = ()
        ) -> Values:
            """The body takes what is `passed` after the tensors. That gets no gradient."""
            op = cls(fw, rule, functions)
            op._body, op._passed = body, len(passed)
            op._set_nesting(_as_lists(tensors), rule.outputs)
            flat = op._without_constants(flatten(*_as_lists(tensors)))
            results = fw.apply(op, (*passed, *flat), attributes)
            return regroup(op._nesting[len(tensors) :], results)

        return call

    def run(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        inputs = regroup(self._nesting[: len(self.rule.tensors)], tensors[self._passed :])
        outputs = _as_lists(self._body(*inputs, *tensors[: self._passed]))
        self._set_nesting(inputs, outputs)
        return [None if x is None else self.fw.unshared(x, tensors) for x in flatten(*outputs)]

    def remember(self, tensors: Values, attributes: Any, results: Values) -> Call:
        return super().remember(tensors[self._passed :], attributes, results)

    def saved(self, values: Values, wanted: Wanted) -> Values:
        return super().saved(values[self._passed :], wanted)

    def pull_back(self, call: Call, saved: Values, grads: Values, wanted: Wanted) -> Values:
        found = super().pull_back(call, saved, grads, wanted[self._passed :])
        return [*[None] * self._passed, *found]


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
