"""Registers kernels with PyTorch's dispatcher, for compile, export and vmap.

A call on plain tensors goes round the dispatcher, which costs more than a small kernel.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from ...binaries import digest
from ...errors import GradError
from ...native import DType, Shape
from ..differentiation import Op, Values, shapes_of
from ..framework import Launcher
from ..rules import Body, Compiled, Formula, Shapes
from . import arrays, autograd, internals, layouts
from .dtypes import NUMPY_DTYPES, TORCH_DTYPES
from .registration import Attributes, define, returned

_namespaces: set[str] = set()


def launcher(rule: Compiled, name: str, rules: ModuleType) -> Launcher:
    name = re.sub(r"\W", lambda found: f"_u{ord(found[0]):04x}", name, flags=re.ASCII)
    if isinstance(rule, Body):
        return _BodyLauncher(rule, name, _library(rules))
    assert isinstance(rule, Formula)
    return _FormulaLauncher(rule, name, _library(rules))


@functools.cache
def _library(rules: ModuleType) -> Any:
    """The namespace is the same in every process, so that an exported program loads.

    It changes with the definitions, because PyTorch caches compiled graphs by the names of ops.
    """
    package = re.sub(r"\W", "_", rules.__name__.rpartition(".")[0], flags=re.ASCII)
    stem = f"{package}_{digest(Path(rules.__file__ or '').read_bytes())[:8]}"
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    namespace = next(name for name in names if name not in _namespaces)
    _namespaces.add(namespace)
    return torch.library.Library(namespace, "DEF")


class _Registered:
    """Its op takes the tensors, the attributes, and how many leading axes vmap has added."""

    def __init__(self, rule: Compiled, name: str, library: Any) -> None:
        self._name, self._library, self._count = name, library, len(rule.tensors)
        self._attributes = Attributes(rule.attributes)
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
            has_tangents = autograd.dispatched_tangents(tensors)
            if not (has_tangents or autograd.requires_grad(tensors)):
                return returned(self._dispatch(tensors, attributes, batch, below_autograd=True))
            if batch:
                raise GradError(f"vmap cannot differentiate {self._name} in an exported program")
            return returned(autograd.apply(op, tensors, attributes, has_tangents))

        self._library.impl(f"{self._name}_forward", differentiable, "Autograd")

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
        return arrays.run_formula(self._rule, given, attributes, keeps)

    def backward(self, *arguments: Any) -> Values:
        *settings, operands, scalars = arguments
        given = arrays.plain_arrays(operands)
        if given is None:
            return self._backward.dispatch(*arguments)
        return arrays.run_backward(self._rule, *settings, given, scalars)  # type: ignore[call-arg]

    def _run(self, given: Values, attributes: Any, batch: int) -> Values:
        return arrays.run_formula(self._rule, given, attributes, True, batch)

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
