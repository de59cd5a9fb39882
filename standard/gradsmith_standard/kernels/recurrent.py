"""The matrix products of recurrent layers."""

from __future__ import annotations

from gradsmith_runtime.launch.native import Array
from gradsmith_runtime.tensors.standard import ops

from .blas import threaded_matmul


def steps_and_slots(offsets: Array, weight: Array) -> tuple[list[Array], list[Array]]:
    # Only the shape of a slot matters.
    return list(offsets), list(offsets[:, :, : weight.shape[1]])


def project_state(h: Array, transposed: Array, offsets: Array, gates: int) -> list[Array]:
    sums = threaded_matmul(h, transposed)
    width = sums.shape[1] // gates
    parts = [(..., slice(start, start + width)) for start in range(0, gates * width, width)]
    return [ops.add_arrays(sums[part], offsets[part]) for part in parts]
