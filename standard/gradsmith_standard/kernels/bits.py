"""Bitwise ops and shifts, which keep a narrow dtype and wrap in it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gradsmith_runtime.launch.native import Array


def _on_integers(function: np.ufunc, takes_bools: bool = True) -> Callable[..., Array]:
    def kernel(*arrays: Array) -> Array:
        dtype = np.result_type(*arrays)
        if dtype.kind not in "biu":
            given = " and ".join(str(array.dtype) for array in arrays)
            raise TypeError(f"it is defined for bools and for integers of one type, not {given}")
        is_widened = dtype.kind == "b" and not takes_bools
        return np.asarray(function(*arrays, dtype=np.int64 if is_widened else dtype))

    return kernel


bitwise_and, bitwise_or, bitwise_xor, invert = map(
    _on_integers, (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)
)
left_shift = _on_integers(np.left_shift, takes_bools=False)
right_shift = _on_integers(np.right_shift, takes_bools=False)
