"""Adds terms onto places that may repeat, as accurately as `sum` does."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..launch.native import Array


def add_at(total: Array, key: Any, terms: Array) -> None:
    """`np.add.at`, but summed in float64 and rounded once. Its time follows the number of terms.

    A float32 total that grows one term at a time loses a digit for each tenfold of terms.
    """
    with np.errstate(all="ignore"):  # like the generated kernels, which give inf in silence
        if total.dtype.kind != "f" or total.itemsize >= 8:
            np.add.at(total, key, terms)
        elif total.size <= 4 * terms.size:
            wide = total.astype(np.float64)
            np.add.at(wide, key, terms.astype(np.float64))
            total[...] = wide
        else:
            _add_at_few_places(total, key, terms)


def _add_at_few_places(total: Array, key: Any, terms: Array) -> None:
    before = total[key]
    # Each place keeps the number of one term that lands on it, and all its terms add up there.
    numbers = np.empty(total.shape, np.intp)
    numbers[key] = np.arange(before.size).reshape(before.shape)
    groups = numbers[key]
    sums = np.bincount(groups.ravel(), np.broadcast_to(terms, before.shape).ravel())
    total[key] = before + sums[groups]
