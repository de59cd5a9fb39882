"""Describes each call of a kernel to csrc/dense.c, which gives the order of the words.

Every array of a call gets the same number of outer axes, and axes are counted from the end. So
the axis that vmap puts in front is one more to broadcast over.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import attrgetter
from types import ModuleType
from typing import Any

import jax
import numpy as np

from gradsmith_runtime.launch.native import DType, Kernel, Shape
from gradsmith_runtime.launch.shapes import with_rank
from gradsmith_runtime.packages.package import package_of
from gradsmith_runtime.tensors.operands import BOOL, FLOAT32, FLOAT64, INT32, INT64
from gradsmith_runtime.toolchain import binaries

from ..differentiation import Op, Values, shapes_of
from ..framework import Launcher
from ..rules import Body, Compiled, Formula, Shapes
from .xla import Result, run

_CODES = (BOOL, INT32, INT64, FLOAT32, FLOAT64)  # gs_dtype
_WIDER = {FLOAT32: FLOAT64, INT32: INT64}


def launcher(rule: Compiled, name: str, rules: ModuleType) -> Launcher:
    if isinstance(rule, Body):
        return _BodyLauncher(rule, _Published(rule.kernel.kernel, rules, f"{name}_forward"))
    assert isinstance(rule, Formula)
    return _FormulaLauncher(rule, name, rules)


class _Published:
    """A kernel that compiled code finds by a key. Unlike an address, that holds in any process."""

    def __init__(self, kernel: Kernel, rules: ModuleType, name: str) -> None:
        sources = package_of(rules).sources.digest
        self._kernel, self._key = kernel, int(binaries.digest(sources, name)[:15], 16)
        kernel.publish(self._key)

    def words(self, dtype: DType, settings: Sequence[int], attributes: Sequence[Any]) -> bytes:
        variant, packed = self._kernel.pack(dtype, *attributes)
        return np.array([self._key, variant, *settings], np.int64).tobytes() + packed


def _element_type(rule: Compiled, dtype: DType) -> DType:
    """Without jax_enable_x64, a 32-bit array stands for the 64-bit one that was asked for."""
    if dtype == INT32 and INT64 in rule.dtypes and not jax.config.jax_enable_x64:
        return INT64
    return dtype if dtype in rule.dtypes else _WIDER.get(dtype, dtype)


def _result(shape: Shape, aligned: Shape, dtype: DType) -> Result:
    stored = jax.dtypes.canonicalize_dtype(dtype)
    return Result(tuple(shape), aligned, stored, is_narrowed=dtype == INT64 and stored == INT32)


class _FormulaLauncher:
    def __init__(self, rule: Formula, name: str, rules: ModuleType) -> None:
        self._rule, self._forward = rule, _Published(rule.kernel, rules, f"{name}_forward")
        if rule.derivative and rule.derivative.kernel:
            self._backward = _Published(rule.derivative.kernel, rules, f"{name}_backward")

    def serve(self, op: Op) -> None:
        pass

    def forward(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        rule, full = self._rule, self._rule.full_shape(shapes_of(tensors))
        dtype = _element_type(rule, rule.element_type(tensors, attrgetter("dtype")))
        axes, keepdims = rule.axes(len(full), attributes), rule.setting(attributes, "keepdims")
        results = [
            _result(
                rule.result_shape(name, full, axes, keepdims),
                rule.result_shape(name, full, axes, True),
                rule.result_dtype(name, dtype),
            )
            if keeps or not rule.states or name in rule.outputs
            else None
            for name in rule.results
        ]
        reverse = bool(rule.states) and rule.setting(attributes, "reverse")
        scalars = rule.forward_scalars(*tensors, *attributes)
        return self._run(self._forward, dtype, full, axes, reverse, tensors, results, scalars)

    def backward(
        self,
        dtype: DType,
        axis: Any,
        reverse: bool,
        shapes: Shapes,
        wanted: Sequence[bool],
        operands: Values,
        scalars: Values,
    ) -> Values:
        rule, full = self._rule, self._rule.full_shape(shapes)
        assert rule.derivative
        axes = rule.normalized(axis, len(full))
        results = [
            _result(shape, with_rank(shape, len(full)), rule.fixed.get(rule.tensors[k], dtype))
            if wanted[k] and (shape := shapes[k]) is not None
            else None
            for k in map(rule.tensors.index, rule.derivative.of)
        ]
        operands = rule.with_reduced_axes(operands, full, axes)
        return self._run(self._backward, dtype, full, axes, reverse, operands, results, scalars)

    def _run(
        self,
        kernel: _Published,
        dtype: DType,
        full: Shape,
        axes: Shape,
        reverse: bool,
        tensors: Values,
        results: Sequence[Result | None],
        scalars: Values,
    ) -> Values:
        reduced = sum(1 << (len(full) - 1 - axis) for axis in axes)
        given = [value is not None for value in (*tensors, *results)]
        settings = [reduced, reverse, len(full), *full, *given]
        words = kernel.words(_element_type(self._rule, dtype), settings, scalars)
        aligned = [None if x is None else with_rank(x.shape, len(full)) for x in tensors]
        is_empty = any(full[axis] == 0 for axis in axes)  # and so has no max or min
        return run(self._rule.op, words, tensors, aligned, results, may_refuse=is_empty)


class _BodyLauncher:
    def __init__(self, rule: Body, kernel: _Published) -> None:
        self._rule, self._kernel = rule, kernel

    def serve(self, op: Op) -> None:
        pass

    def forward(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        rule, body = self._rule, self._rule.kernel
        dtype = _element_type(rule, rule.element_type(tensors, attrgetter("dtype")))
        scalars, given = rule.settings(*attributes)
        sizes, shapes = body.solve(shapes_of(tensors), given)
        outer = len(shapes[0]) - len(body.outputs[0].core)
        aligned = [
            None if x is None else with_rank(x.shape, outer + len(part.core))
            for x, part in zip(tensors, body.inputs, strict=True)
        ]
        results = [
            _result(shape, shape, rule.fixed.get(name, dtype))
            for name, shape in zip(rule.outputs, shapes, strict=True)
        ]
        sources = [-1] * len(tensors) + list(body.updates or [-1] * len(results))
        settings = [body.split, len(sizes), len(tensors), len(results), *sizes]
        parts = (*body.inputs, *body.outputs)
        for part, shape, source in zip(parts, (*aligned, *shapes), sources, strict=True):
            code = _CODES.index(dtype if part.dtype is None else part.dtype)
            items = -1 if shape is None else math.prod(shape[outer:])
            settings += items, len(part.core), code, source
        words = self._kernel.words(dtype, settings, scalars)
        return run(rule.op, words, tensors, aligned, results)

    def backward(self, *_: Any) -> Values:
        raise NotImplementedError
