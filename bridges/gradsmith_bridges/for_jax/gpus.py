"""Puts the CUDA kernels of a launch into a computation. XLA gives the stream and all memory."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gradsmith_runtime.toolchain import binaries

from ..cuda.driver import gpu
from ..cuda.kernels import Driver, Prepared
from ..differentiation import Values

TARGET = f"gradsmith_cuda_{binaries.ABI_VERSION}"


def is_cuda(device: Any) -> bool:
    """JAX also calls AMD's devices "gpu"."""
    return device.platform == "gpu" and "cuda" in device.client.platform_version.lower()


def driver() -> Driver:
    """XLA compiles for one kind of GPU too."""
    return gpu(jax.local_devices(backend="cuda")[0].local_hardware_id).driver


def run(prepared: Prepared, types: list[Any], operands: Values) -> Values:
    if not prepared.words:
        return [jnp.zeros(x.shape, x.dtype) for x in types]
    scratch = jax.ShapeDtypeStruct((prepared.scratch_bytes,), np.uint8)
    call = jax.ffi.ffi_call(TARGET, [*types, scratch])
    return call(*operands, call=np.frombuffer(prepared.words, np.int64))[:-1]
