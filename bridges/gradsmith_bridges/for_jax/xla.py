"""Puts a call of a kernel into a computation, through the handler in handler.c."""

from __future__ import annotations

import ctypes
import functools
import json
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gradsmith_runtime.errors import BuildError
from gradsmith_runtime.launch import native
from gradsmith_runtime.launch.native import Array, DType, Shape
from gradsmith_runtime.toolchain import binaries
from gradsmith_runtime.toolchain.kernel_sources import LAUNCHER_SOURCES

from ..differentiation import Values, present, scatter

_TARGET = f"gradsmith_{binaries.ABI_VERSION}"
_CHECK_TARGET = "gradsmith_check"


class Result(NamedTuple):
    shape: Shape
    aligned: Shape  # as the kernel writes it
    dtype: DType
    is_narrowed: bool  # from int64, for want of jax_enable_x64


class _Handler(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_void_p) for name in ("handle", "check", "run_dense"))


def _register_handler() -> None:
    """Builds the handler as if it were a package's kernels, against this jaxlib's own header."""
    paths = (
        Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h"),
        Path(__file__).with_name("handler.c"),
        *(LAUNCHER_SOURCES / name for name in ("dense.h", "gs_kernel.h")),
    )
    files = {path.name: path.read_bytes() for path in paths}
    files["units.json"] = json.dumps({"units": {"handler.c": [["-O2"]]}}).encode()
    sources = binaries.Sources(binaries.build_digest(*files.values()), lambda: files)
    handler = _Handler.from_address(native.load_table(Path(__file__).parent, sources))
    handler.run_dense = native.core.run_dense_address()
    for target, address in ((_TARGET, handler.handle), (_CHECK_TARGET, handler.check)):
        capsule = jax.ffi.pycapsule(ctypes.c_void_p(address))
        jax.ffi.register_ffi_target(target, capsule, platform="cpu")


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
    checks: bool,
) -> Values:
    """None stands for an absent tensor, and for a result that is not to be made."""
    shapes = tuple(shape for shape in aligned if shape is not None)
    wanted = tuple(result for result in results if result is not None)
    operands = [tensors[k] for k in present(tensors)]
    call = functools.partial(_call, op, words, shapes, wanted, *operands)
    may_fail = checks or any(result.is_narrowed for result in wanted)
    made = _awaited(op, call) if may_fail else call()
    return scatter(made, present(results), [None] * len(results))


def overflow_message(op: str) -> str:
    return f"{op}: a result does not fit int32, in which JAX stores int64. Set jax_enable_x64."


def _awaited(op: str, call: Callable[[], Any]) -> Any:
    """Outside jit, an overflow or a failed check is raised here, and as itself."""
    try:
        return jax.block_until_ready(call())
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if overflow_message(op) in str(error):
            raise OverflowError(overflow_message(op)) from None
        if fault := re.search(rf"(Index|Value)Error: ({re.escape(op)}: .*)", str(error)):
            raise (IndexError if fault[1] == "Index" else ValueError)(fault[2]) from None
        raise


def checked(value: Any, is_wrong: Any, error: Exception) -> Any:
    """`value`, unless any of `is_wrong` holds. A traced one fails with this text when it runs."""
    is_wrong = jnp.any(is_wrong)
    if not isinstance(is_wrong, jax.core.Tracer):
        if is_wrong:
            raise error
        return value
    flag = jax.ShapeDtypeStruct((), bool)
    if _HAS_HANDLER:
        call = jax.ffi.ffi_call(_CHECK_TARGET, flag, vmap_method="expand_dims")
        failed = call(is_wrong, message=str(error))
    else:
        callback = functools.partial(_check_in_python, error)
        failed = jax.pure_callback(callback, flag, is_wrong, vmap_method="expand_dims")
    # The value must depend on the check, or XLA would drop it.
    return jnp.where(failed, jnp.nan if jnp.issubdtype(value.dtype, jnp.inexact) else ~value, value)


def _check_in_python(error: Exception, is_wrong: Any) -> Any:
    if np.asarray(is_wrong).any():
        raise error
    return is_wrong


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3), inline=True)
def _call(
    op: str, words: bytes, shapes: Sequence[Shape], results: Sequence[Result], *tensors: Any
) -> list[Any]:
    operands = [tensor.reshape(shape) for tensor, shape in zip(tensors, shapes, strict=True)]
    types = [jax.ShapeDtypeStruct(result.aligned, result.dtype) for result in results]
    with jax.named_scope(op):
        if _HAS_HANDLER:
            call = jax.ffi.ffi_call(_TARGET, types, vmap_method="expand_dims")
            narrows = any(result.is_narrowed for result in results)
            overflow = {"overflow": overflow_message(op)} if narrows else {}
            made = call(*operands, call=np.frombuffer(words, np.int64), **overflow)
        else:
            callback = functools.partial(_in_python, op, words, shapes, results)
            made = jax.pure_callback(callback, types, *operands, vmap_method="expand_dims")
    return [array.reshape(result.shape) for array, result in zip(made, results, strict=True)]


def _in_python(
    op: str, words: bytes, shapes: Sequence[Shape], results: Sequence[Result], *operands: Any
) -> list[Array]:
    arrays = [np.asarray(operand, order="C") for operand in operands]
    added = (x.shape[: x.ndim - len(shape)] for x, shape in zip(arrays, shapes, strict=True))
    batch = np.broadcast_shapes(*added)
    made = [np.empty(batch + x.aligned, np.int64 if x.is_narrowed else x.dtype) for x in results]
    native.core.run_dense(words, (*arrays, *made))  # as csrc/dense.c describes
    stored = [array.astype(x.dtype, copy=False) for array, x in zip(made, results, strict=True)]
    if any(x is not y and (x != y).any() for x, y in zip(made, stored, strict=True)):
        raise OverflowError(overflow_message(op))
    return stored
