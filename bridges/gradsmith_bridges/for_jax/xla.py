"""Puts a call of a kernel into a computation, through the handler in handler.c."""

from __future__ import annotations

import ctypes
import functools
import json
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from gradsmith_runtime.errors import BuildError
from gradsmith_runtime.launch import native
from gradsmith_runtime.launch.native import Array, DType, Shape
from gradsmith_runtime.toolchain import binaries
from gradsmith_runtime.toolchain.kernel_sources import LAUNCHER_SOURCES

from ..cuda.kernels import GpuKernel, Layout, Prepared, call_with
from ..cuda.program import dense_strides
from ..differentiation import Values, chosen, scatter
from . import gpus

_TARGET = f"gradsmith_{binaries.ABI_VERSION}"
CHECK_TARGET = "gradsmith_check"


class Result(NamedTuple):
    shape: Shape
    aligned: Shape  # as the kernel writes it
    dtype: DType
    is_narrowed: bool  # from int64, for want of jax_enable_x64


class _Handler(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_void_p)
        for name in ("handle", "check", "handle_gpu", "run_dense", "run_gpu")
    )


def load_handler() -> _Handler:
    """Builds it as if it were a package's kernels, against this jaxlib's own header."""
    paths = (
        Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h"),
        Path(__file__).with_name("handler.c"),
        *(LAUNCHER_SOURCES / name for name in ("dense.h", "gpu.h", "gs_kernel.h")),
    )
    files = {path.name: path.read_bytes() for path in paths}
    files["units.json"] = json.dumps({"units": {"handler.c": [["-O2"]]}}).encode()
    sources = binaries.Sources(binaries.build_digest(*files.values()), lambda: files)
    handler = _Handler.from_address(native.load_table(Path(__file__).parent, sources))
    handler.run_dense = native.core.run_dense_address()
    handler.run_gpu = native.core.run_gpu_address()
    return handler


def _register_handler() -> None:
    handler = load_handler()
    for target, address, platform in (
        (_TARGET, handler.handle, "cpu"),
        (CHECK_TARGET, handler.check, "cpu"),
        (gpus.TARGET, handler.handle_gpu, "CUDA"),
    ):
        capsule = jax.ffi.pycapsule(ctypes.c_void_p(address))
        jax.ffi.register_ffi_target(target, capsule, platform=platform)


def _has_handler() -> bool:
    try:
        _register_handler()
    except (BuildError, OSError) as error:
        warnings.warn(
            "JAX will call gradsmith's kernels through Python, which is slower and copies their "
            f"results, because their XLA handler could not be built: {error}",
            RuntimeWarning,
            stacklevel=1,
        )
        return False
    return True


HAS_HANDLER = _has_handler()


class Launch(NamedTuple):
    op: str
    kernel: int | GpuKernel  # a C kernel goes by its key
    variant: int
    checks: bool
    shape: Shape
    reduced: Shape  # from the end
    whole_axes: Shape  # those that devices cannot share
    is_there: tuple[bool, ...]  # for each input and result
    attributes: bytes
    results: tuple[Result, ...]

    @property
    def words(self) -> bytes:
        """As csrc/dense.c reads them."""
        head = (self.kernel, self.variant, sum(1 << ~axis for axis in self.reduced), self.checks)
        words = [*head, len(self.shape), *self.shape, *self.is_there]
        return np.array(words, np.int64).tobytes() + self.attributes

    @property
    def may_fail(self) -> bool:
        narrows = any(result.is_narrowed for result in self.results)
        return not isinstance(self.kernel, GpuKernel) and (self.checks or narrows)

    def _prepared(self, kernel: GpuKernel, operands: Values) -> Prepared:
        given = [Layout(x.dtype, x.shape, dense_strides(x.shape)) for x in operands]
        given += [
            Layout(x.dtype, x.aligned, dense_strides(x.aligned), x.is_narrowed)
            for x in self.results
        ]
        arrays = scatter(given, chosen(self.is_there), [None] * len(self.is_there))
        axes = tuple(len(self.shape) + axis for axis in self.reduced)
        call = call_with(self.variant, self.shape, axes, arrays, self.attributes)
        return kernel.prepare(gpus.driver(), call)

    def with_shape(self, shape: Shape) -> Launch:
        """That of one device's part."""

        def part(x: Result) -> Result:
            outer = map(min, x.aligned, shape)
            return x._replace(aligned=(*outer, *x.aligned[len(shape) :]))

        return self._replace(shape=shape, results=tuple(map(part, self.results)))

    def with_batch(self, size: int) -> Launch:
        return self._replace(
            shape=(size, *self.shape),
            whole_axes=tuple(axis + 1 for axis in self.whole_axes),
            results=tuple(x._replace(aligned=(size, *x.aligned)) for x in self.results),
        )

    def run(self, *operands: Any) -> Values:
        types = [jax.ShapeDtypeStruct(result.aligned, result.dtype) for result in self.results]
        if isinstance(self.kernel, GpuKernel):
            return gpus.run(self._prepared(self.kernel, operands), types, operands)
        if not HAS_HANDLER:
            callback = functools.partial(_in_python, self)
            made: Values = jax.pure_callback(callback, types, *operands)
            return made
        call = jax.ffi.ffi_call(_TARGET, types)
        narrows = any(result.is_narrowed for result in self.results)
        overflow = {"overflow": overflow_message(self.op)} if narrows else {}
        return call(*operands, call=np.frombuffer(self.words, np.int64), **overflow)


def overflow_message(op: str) -> str:
    return f"{op}: a result does not fit int32, in which JAX stores int64. Set jax_enable_x64."


def _in_python(launch: Launch, *operands: Any) -> list[Array]:
    arrays, results = [np.asarray(operand, order="C") for operand in operands], launch.results
    made = [np.empty(x.aligned, np.int64 if x.is_narrowed else x.dtype) for x in results]
    native.core.run_dense(launch.words, (*arrays, *made))  # as csrc/dense.c describes
    stored = [array.astype(x.dtype, copy=False) for array, x in zip(made, results, strict=True)]
    if any(x is not y and (x != y).any() for x, y in zip(made, stored, strict=True)):
        raise OverflowError(overflow_message(launch.op))
    return stored
