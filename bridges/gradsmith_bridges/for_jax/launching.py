"""Describes each launch of a kernel.

Every array of a launch gets the same number of outer axes, and axes are counted from the end. So
the axis that vmap puts in front is one more to broadcast over.
"""

from __future__ import annotations

from functools import partial
from operator import attrgetter
from types import ModuleType
from typing import Any

import jax

from gradsmith_runtime.launch.native import DType, Kernel
from gradsmith_runtime.packages.package import package_of
from gradsmith_runtime.tensors.operands import FLOAT32, FLOAT64, INT32, INT64
from gradsmith_runtime.toolchain import binaries

from ..cuda.kernels import GpuKernel, GpuOp
from ..differentiation import Op, Values, present, scatter, shapes_of
from ..framework import Framework
from ..kernel_ops import without_kernel
from ..layouts import Result, layout_of
from ..rules import Compiled, Indexed
from . import launches, xla
from .targets import Target, target_of

_WIDER = {FLOAT32: FLOAT64, INT32: INT64}


class XlaLauncher:
    def __init__(self, fw: Framework[Any], rule: Compiled, name: str, rules: ModuleType) -> None:
        self._fw, self._rule, sources = fw, rule, package_of(rules).sources.digest
        # Compiled code finds a kernel by a key. Unlike an address, that holds in any process.
        self._keys: dict[Kernel, int] = {}
        self._backwards, self._gpu_op = rule.backwards, GpuOp(package_of(rules), name)
        kernels = {"forward": rule.kernel} | {x.suffix: x.kernel for x in self._backwards}
        for suffix, kernel in kernels.items():
            self._keys[kernel] = int(binaries.digest(sources, f"{name}_{suffix}")[:15], 16)
            kernel.publish(self._keys[kernel])

    def serve(self, op: Op) -> None:
        pass

    def forward(self, tensors: Values, attributes: Any, keeps: bool) -> Values:
        rule, target = self._rule, target_of(tensors, attributes)
        dtype = rule.result_type(rule.element_type(tensors, attrgetter("dtype")))
        on_gpu = self._gpu_kernel(target, "forward", dtype)
        if not (on_gpu or target is Target.C):
            return without_kernel(self._fw, rule, tensors, attributes, keeps)
        scalars, settings = rule.launch_arguments(tensors, attributes, keeps)
        launch = partial(self._launch, rule.kernel, on_gpu, dtype, tensors, scalars, **settings)
        if isinstance(rule, Indexed) and rule.has_checks and not (on_gpu or _is_traced(tensors)):
            results = launch(checks=True)
            # Under jit, even known arrays give a traced result. JAX then drops the first launch.
            if not _is_traced(results):
                return results
        return launch()

    def backward(
        self, number: int, dtype: DType, operands: Values, scalars: Values, settings: Any
    ) -> Values | None:
        lengths = [length for shape in settings["shapes"] for length in shape or ()]
        target, backward = target_of(operands, [*scalars, *lengths]), self._backwards[number]
        on_gpu = self._gpu_kernel(target, backward.suffix, dtype)
        if not (on_gpu or target is Target.C):
            return None
        return self._launch(backward.kernel, on_gpu, dtype, operands, scalars, **settings)

    def _gpu_kernel(self, target: Target, suffix: str, dtype: DType) -> GpuKernel | None:
        if target is Target.CUDA and xla.HAS_HANDLER:
            return self._gpu_op.kernel(suffix, self._element_type(dtype))
        return None

    def _launch(
        self,
        kernel: Kernel,
        on_gpu: GpuKernel | None,
        dtype: DType,
        tensors: Values,
        scalars: Values,
        checks: bool = False,
        **settings: Any,
    ) -> Values:
        """Without `checks`, a read that is out of range gives NaN."""
        dtype = self._element_type(dtype)
        solution = layout_of(kernel).solve(dtype, shapes_of(tensors), scalars, **settings)
        variant, packed = kernel.pack(dtype, *scalars)
        aligned = [shape for shape in solution.aligned if shape is not None]
        launch = xla.Launch(
            op=self._rule.op,
            kernel=on_gpu or self._keys[kernel],
            variant=variant,
            checks=checks,
            shape=solution.shape,
            reduced=tuple(axis - len(solution.shape) for axis in solution.axes),
            whole_axes=solution.whole_axes,
            is_there=tuple(value is not None for value in (*tensors, *solution.results)),
            attributes=packed,
            results=tuple(_stored(result) for result in solution.results if result),
        )
        operands = [tensors[k] for k in present(tensors)]
        made = launches.run(launch, operands, aligned)
        return scatter(made, present(solution.results), [None] * len(solution.results))

    def _element_type(self, dtype: DType) -> DType:
        """Without jax_enable_x64, a 32-bit array stands for the 64-bit one that was asked for."""
        if INT64 in self._rule.dtypes and dtype == jax.dtypes.canonicalize_dtype(INT64):
            return INT64
        return dtype if dtype in self._rule.dtypes else _WIDER.get(dtype, dtype)


def _is_traced(tensors: Values) -> bool:
    return any(isinstance(tensor, jax.core.Tracer) for tensor in tensors)


def _stored(result: Result) -> xla.Result:
    stored = jax.dtypes.canonicalize_dtype(result.dtype)
    is_narrowed = result.dtype == INT64 and stored == INT32
    return xla.Result(result.shape, result.aligned, stored, is_narrowed)
