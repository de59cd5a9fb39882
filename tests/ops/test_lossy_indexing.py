"""Indexing refuses what NumPy would convert with a loss."""

import numpy as np
import pytest

import gradsmith as gs
import gradsmith_ops


def test_complex_values_cannot_be_written_into_a_real_tensor():
    z, x = gs.ones(3, "complex128"), gs.zeros(3)
    for write in (
        lambda: x.copy_(z),
        lambda: x.__setitem__([0, 1, 2], z),
        lambda: gradsmith_ops.index_put(x, z, [], slice(None)),
    ):
        with pytest.raises(TypeError, match="complex values"):
            write()
    assert x.tolist() == [0, 0, 0]


def test_a_huge_unsigned_index_is_no_negative_one():
    assert gs.arange(3)[np.uint64([2])].tolist() == [2]
    with pytest.raises(OverflowError, match="the index"):
        gs.arange(3)[np.uint64([2**64 - 1])]
