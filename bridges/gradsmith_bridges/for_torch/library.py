"""Registers kernels with PyTorch's dispatcher, for compile, export and vmap.

A call on plain tensors goes round the dispatcher, which costs more than a small kernel.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from operator import attrgetter
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from gradsmith_runtime.launch.native import DType, Shape
from gradsmith_runtime.packages.package import package_of

from ..differentiation import Op, Values, shapes_of
from ..framework import Launcher
from ..rules import Body, Compiled, Formula, Rule, Shapes
from . import arrays, autograd, internals, layouts
from .compositions import Composition
from .dtypes import NUMPY_DTYPES, TORCH_DTYPES
from .registration import Attributes, define, returned

# By namespace and name. An op stays for good, since a loaded program knows it only by those.
_registered: dict[tuple[str, str], Any] = {}


def launcher(rule: Compiled, name: str, rules: ModuleType) -> Launcher:
    kind = _BodyLauncher if isinstance(rule, Body) else _FormulaLauncher
    made: Launcher = _once(kind, rule, name, rules)
    return made


def composition(
    rule: Rule, name: str, rules: ModuleType, call: Callable[..., Values]
) -> Composition:
    made: Composition = _once(functools.partial(Composition, call=call), rule, name, rules)
    return made


def _once(register: Callable[..., Any], rule: Rule, name: str, rules: ModuleType) -> Any:
    """The namespace comes from the definitions alone, so that a program loads in any process.

    A package that is imported again has the same definitions, and so shares the registered ops.
    """
    package = package_of(rules)
    namespace = re.sub(r"\W", "_", f"{package.name}_{package.digest}", flags=re.ASCII)
    name = re.sub(r"\W", lambda found: f"_u{ord(found[0]):04x}", name, flags=re.ASCII)
    if (namespace, name) not in _registered:
        library = torch.library.Library(namespace, "FRAGMENT")
        _registered[namespace, name] = register(rule, name, library)
    return _registered[namespace, name]


class _Registered:
    """Its op takes the tensors, the attributes, and how many leading axes vmap has added."""

    def __init__(self, rule: Compiled, name: str, library: Any) -> None:
        self._name, self._library, self._count = name, library, len(rule.tensors)
        self._attributes, self._is_served = Attributes(rule.attributes), False
        self._forward = define(
            library,
            f"{name}_forward",
            [*["Tensor?"] * self._count, *self._attributes.types, "int"],
            len(rule.results),
            lambda *given: self._run(*self._decoded(given, arrays.arrays_of)),
            lambda *given: self._fake(*self._decoded(given)),
            self._forward_batched,
        )

    def serve(self, op: Op) -> None:
        """Makes the registered op differentiable, which an exported program relies on."""

        def differentiable(*given: Any) -> Any:
            tensors, attributes, batch = self._decoded(given)
            if not autograd.is_differentiated(self._name, tensors, batch):
                return returned(self._dispatch(tensors, attributes, batch, below_autograd=True))
            return returned(autograd.apply(op, tensors, attributes))

        if not self._is_served:
            self._library.impl(f"{self._name}_forward", differentiable, "Autograd")
            self._is_served = True

    def _dispatch(
        self, tensors: Values, attributes: Any, batch: int = 0, below_autograd: bool = False
    ) -> Values:
        given = self._attributes.encoded(attributes)
        if not below_autograd:
            return self._forward(*tensors, *given, batch)
        with internals.below_autograd():
            return self._forward(*tensors, *given, batch)

    def _decoded(self, given: Values, convert: Any = tuple) -> tuple[Values, Any, int]:
        attributes = self._attributes.decoded(given[self._count : -1])
        return convert(given[: self._count]), attributes, given[-1]

    def _forward_batched(self, size: int, in_dims: Any, *given: Any) -> Values:
        tensors, attributes, batch = self._decoded(given)
        aligned = layouts.batch_first(tensors, in_dims, self._core_ranks())
        return self._dispatch(aligned, attributes, batch + 1)

    def _core_ranks(self) -> Sequence[int]:
        return [0] * self._count

    def _run(self, given: Values, attributes: Any, batch: int) -> Values:
        raise NotImplementedError

    def _fake(self, tensors: Values, attributes: Any, batch: int) -> Values:
        raise NotImplementedError

    def backward(self, *_: Any) -> Values:
        raise NotImplementedError


class _BodyLauncher(_Registered):
    def __init__(self, rule: Body, name: str, library: Any) -> None:
        super().__init__(rule, name, library)
        self._rule = rule

    def forward(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        given = arrays.plain_arrays(tensors)
        if given is None:
            return self._dispatch(tensors, attributes)
        return arrays.run_body(self._rule, given, attributes)

    def _run(self, given: Values, attributes: Any, batch: int) -> Values:
        return arrays.run_body(self._rule, given, attributes)

    def _fake(self, tensors: Values, attributes: Any, batch: int) -> Values:
        rule = self._rule
        dtype = rule.element_type(tensors, _dtype_of)
        _, shapes = rule.kernel.solve(shapes_of(tensors), rule.settings(*attributes)[1])
        return [
            layouts.empty(shape, rule.fixed.get(name, dtype))
            for name, shape in zip(rule.outputs, shapes, strict=True)
        ]

    def _forward_batched(self, size: int, in_dims: Any, *given: Any) -> Values:
        tensors, attributes, _ = self._decoded(given)
        # Checked first, or the batch axis could pass for one that the layout asks for.
        shapes = layouts.example_shapes(tensors, in_dims)
        self._rule.kernel.solve(shapes, self._rule.settings(*attributes)[1])
        return super()._forward_batched(size, in_dims, *given)

    def _core_ranks(self) -> Sequence[int]:
        return [len(part.core) for part in self._rule.kernel.inputs]


class _FormulaLauncher(_Registered):
    def __init__(self, rule: Formula, name: str, library: Any) -> None:
        super().__init__(rule, name, library)
        self._rule = rule
        if rule.derivative and rule.derivative.kernel:
            self._backward = _BackwardKernel(rule, name, library)

    def forward(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        given = arrays.plain_arrays(tensors)
        if given is None:
            return self._dispatch(tensors, attributes)
        return self._run(given, attributes, 0, keeps)

    def backward(self, *arguments: Any) -> Values:
        *settings, operands, scalars = arguments
        given = arrays.plain_arrays(operands)
        if given is None:
            return self._backward.dispatch(*arguments)
        return arrays.run_backward(self._rule, *settings, given, scalars)  # type: ignore[call-arg]

    def _run(self, given: Values, attributes: Any, batch: int, keeps: bool = True) -> Values:
        dtype = self._rule.element_type(given, attrgetter("dtype"))
        return arrays.run_formula(self._rule, dtype, given, attributes, keeps, batch)

    def _fake(self, tensors: Values, attributes: Any, batch: int) -> Values:
        rule = self._rule
        dtype, full = rule.element_type(tensors, _dtype_of), rule.full_shape(shapes_of(tensors))
        axes, keepdims = (
            rule.axes(len(full), attributes, batch),
            rule.setting(attributes, "keepdims"),
        )
        order = layouts.memory_order(tensors, full)
        results = []
        for name in rule.results:
            shape = rule.result_shape(name, full, axes, keepdims)
            dropped = axes if len(shape) < len(full) else ()
            results.append(layouts.empty(shape, rule.result_dtype(name, dtype), order, dropped))
        return results


class _BackwardKernel:
    """Its op gives an empty tensor for a gradient that is not wanted."""

    def __init__(self, rule: Formula, name: str, library: Any) -> None:
        assert rule.derivative
        self._rule, self._reads = rule, rule.derivative.reads
        self._given = [rule.tensors.index(tensor) for tensor in rule.derivative.of]
        types = [
            *["Tensor?"] * len(self._reads),
            *["SymInt[]?"] * len(rule.tensors),
            *("ScalarType", "int[]", "bool", "bool[]"),
            *["Scalar?"] * len(rule.derivative.scalars),
        ]
        self._op = define(
            library,
            f"{name}_backward",
            types,
            len(self._given),
            self._run,
            self._fake,
            self._batched,
        )

    def dispatch(
        self,
        dtype: DType,
        axis: Any,
        reverse: bool,
        shapes: Shapes,
        wanted: Sequence[bool],
        operands: Values,
        scalars: Values,
    ) -> Values:
        full = self._rule.full_shape(shapes)
        axes = self._rule.normalized(axis, len(full))
        operands = self._rule.with_reduced_axes(operands, full, axes)
        found = self._op(*operands, *shapes, TORCH_DTYPES[dtype], axes, reverse, wanted, *scalars)
        return [grad if wanted[k] else None for k, grad in zip(self._given, found, strict=True)]

    def _parts(self, given: Values) -> tuple[Values, Shapes, Values]:
        first, last = len(self._reads), len(self._reads) + len(self._rule.tensors)
        shapes = tuple(None if shape is None else tuple(shape) for shape in given[first:last])
        return given[:first], shapes, given[last:]

    def _run(self, *given: Any) -> Values:
        operands, shapes, (dtype, axes, reverse, wanted, *scalars) = self._parts(given)
        settings = NUMPY_DTYPES[dtype], tuple(axes), reverse, shapes, wanted
        found = arrays.run_backward(self._rule, *settings, arrays.arrays_of(operands), scalars)
        return [torch.empty(0, dtype=dtype) if grad is None else grad for grad in found]

    def _fake(self, *given: Any) -> Values:
        operands, shapes, (dtype, _, _, wanted, *_) = self._parts(given)
        rule, full = self._rule, self._rule.full_shape((*shapes, *shapes_of(operands)))
        order = layouts.memory_order(operands, full)
        return [
            layouts.empty(
                shape,
                rule.fixed.get(rule.tensors[k], NUMPY_DTYPES[dtype]),
                order,
                range(len(full) - len(shape)),
            )
            if wanted[k] and (shape := shapes[k]) is not None
            else torch.empty(0, dtype=dtype)
            for k in self._given
        ]

    def _batched(self, size: int, in_dims: Any, *given: Any) -> Values:
        operands, shapes, (dtype, axes, reverse, wanted, *scalars) = self._parts(given)
        rank = len(self._rule.full_shape(shapes))
        operands = layouts.batch_first(operands, in_dims, [0] * len(operands), rank)
        batched: list[Shape | None] = [
            None if shape is None else (size, *(1,) * (rank - len(shape)), *shape)
            for shape in shapes
        ]
        later = [axis + 1 for axis in axes]
        found = self._op(*operands, *batched, dtype, later, reverse, wanted, *scalars)
        return [
            grad.reshape((size, *(shapes[k] or ())) if wanted[k] else (size, 0))
            for k, grad in zip(self._given, found, strict=True)
        ]


def _dtype_of(tensor: Tensor) -> DType:
    return NUMPY_DTYPES[tensor.dtype]
