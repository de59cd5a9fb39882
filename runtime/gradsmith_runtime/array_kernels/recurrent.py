"""The matrix products of recurrent layers."""

from __future__ import annotations

from ..native import Array, threaded_matmul


def steps_and_slots(offsets: Array, weight: Array) -> tuple[list[Array], list[Array]]:
    # Only the shape of a slot matters.
    return list(offsets), list(offsets[:, :, : weight.shape[1]])


def project_state(h: Array, transposed: Array, offsets: Array, gates: int) -> list[Array]:
    sums = threaded_matmul(h, transposed)
    sums += offsets
    width = sums.shape[1] // gates
    # Outputs may not share memory, and the caller would find that out more slowly.
    return [sums[:, start : start + width].copy() for start in range(0, gates * width, width)]
