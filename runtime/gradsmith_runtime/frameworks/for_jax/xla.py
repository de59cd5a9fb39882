"""Puts a call of a kernel into a computation, through the handler in handler.c."""

from __future__ import annotations

import ctypes
import functools
import json
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from ... import binaries, native
from ...errors import BuildError
from ...native import Array, DType, Shape
from ..differentiation import Values, present, scatter

_TARGET = f"gradsmith_{binaries.ABI_VERSION}"


class Result(NamedTuple):
    shape: Shape
    aligned: Shape  # as the kernel writes it
    dtype: DType


class _Handler(ctypes.Structure):
    _fields_ = (("handle", ctypes.c_void_p), ("run_dense", ctypes.c_void_p))


def _register_handler() -> None:
    """Builds the handler as if it were a package's kernels, against this jaxlib's own header."""
    with tempfile.TemporaryDirectory() as scratch:
        sources = Path(scratch, binaries.SOURCE_FOLDER)
        sources.mkdir()
        ours = Path(native.__file__).with_name(binaries.SOURCE_FOLDER)
        for path in (
            Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h"),
            Path(__file__).with_name("handler.c"),
            *(ours / name for name in ("dense.h", "gs_kernel.h")),
        ):
            shutil.copyfile(path, sources / path.name)
        (sources / "units.json").write_text(json.dumps({"units": {"handler.c": [["-O2"]]}}))
        handler = _Handler.from_address(native.load_table(sources.parent))
    handler.run_dense = native.RUN_DENSE_ADDRESS
    capsule = jax.ffi.pycapsule(ctypes.c_void_p(handler.handle))
    jax.ffi.register_ffi_target(_TARGET, capsule, platform="cpu")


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


_HAS_HANDLER = _has_handler()


def run(
    op: str,
    words: bytes,
    tensors: Values,
    aligned: Sequence[Shape | None],
    results: Sequence[Result | None],
    may_refuse: bool = False,
) -> Values:
    """None stands for an absent tensor, and for a result that is not to be made."""
    shapes = tuple(shape for shape in aligned if shape is not None)
    wanted = tuple(result for result in results if result is not None)
    operands = [tensors[k] for k in present(tensors)]
    if may_refuse:
        _rehearse(op, words, shapes, wanted, *operands)
    made = _call(op, words, shapes, wanted, *operands)
    return scatter(made, present(results), [None] * len(results))


def _rehearse(
    op: str, words: bytes, shapes: Sequence[Shape], results: Sequence[Result], *tensors: Any
) -> None:
    """Makes the call on zeros, so that the kernel can refuse their shapes while JAX traces."""
    zeros = [np.zeros(shape, x.dtype) for x, shape in zip(tensors, shapes, strict=True)]
    try:
        _in_python(words, shapes, results, *zeros)
    except ValueError as error:
        raise ValueError(f"{op}: {error}") from None


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3), inline=True)
def _call(
    op: str, words: bytes, shapes: Sequence[Shape], results: Sequence[Result], *tensors: Any
) -> list[Any]:
    operands = [tensor.reshape(shape) for tensor, shape in zip(tensors, shapes, strict=True)]
    types = [jax.ShapeDtypeStruct(result.aligned, result.dtype) for result in results]
    with jax.named_scope(op):
        if _HAS_HANDLER:
            call = jax.ffi.ffi_call(_TARGET, types, vmap_method="expand_dims")
            made = call(*operands, call=np.frombuffer(words, np.int64))
        else:
            callback = functools.partial(_in_python, words, shapes, results)
            made = jax.pure_callback(callback, types, *operands, vmap_method="expand_dims")
    return [array.reshape(result.shape) for array, result in zip(made, results, strict=True)]


def _in_python(
    words: bytes, shapes: Sequence[Shape], results: Sequence[Result], *operands: Any
) -> list[Array]:
    arrays = [np.asarray(operand, order="C") for operand in operands]
    added = (x.shape[: x.ndim - len(shape)] for x, shape in zip(arrays, shapes, strict=True))
    batch = np.broadcast_shapes(*added)
    made = [np.empty(batch + result.aligned, result.dtype) for result in results]
    native.run_dense(words, (*arrays, *made))
    return made
