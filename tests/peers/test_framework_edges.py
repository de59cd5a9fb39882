"""Where a framework's own habits differ from gradsmith's: indices, wide integers and operators."""

import jax
import numpy as np
import pytest
import torch

import gradsmith as gs
import gradsmith_ops

DEFINITIONS = """
- {op: row, args: "(Tensor x, int i)", invoke: "x[i]"}
- {op: listed, args: "(Tensor x, int i)", invoke: "x[[0, 0, i]][:, [1, 0]]"}
- {op: narrow, args: "(Tensor<int32> i)", output: Tensor<int32>(out), invoke: i + 0}
- {op: narrow_result, args: "(Tensor i)", output: Tensor<int32>(out), invoke: i + 0}
- {op: floored, args: "(Tensor x, Tensor y)", invoke: "x // y + 7 // y + x * (x.shape[0] // 2)"}
"""
TABLE = np.arange(6, dtype=np.float32).reshape(3, 2)


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITIONS)


def test_indices_that_are_attributes_and_lists(ops):
    for module in (ops, ops.jax, ops.torch):
        np.testing.assert_array_equal(module.listed(TABLE, -1), [[1, 0], [1, 0], [5, 4]])
        for function in (module.row, module.listed):
            with pytest.raises(IndexError):
                function(TABLE, 3)
    with pytest.raises(IndexError, match="padding_idx 3"):
        gradsmith_ops.jax.embedding([0], TABLE, 3)
    assert np.isfinite(gradsmith_ops.jax.cross_entropy(TABLE, [0, -100, 1]))


def test_integers_that_do_not_fit_the_declared_dtype(ops):
    with jax.enable_x64(True):
        for module in (ops, ops.jax, ops.torch):
            assert module.narrow(np.array([5])).tolist() == [5]
            for wide in (np.array([2**40]), 2**40):
                with pytest.raises(OverflowError, match="narrow: i has values that do not fit"):
                    module.narrow(wide)
            with pytest.raises(OverflowError, match="values that do not fit int32"):
                module.narrow_result(np.array([2**32 + 5]))
    assert torch.vmap(ops.torch.narrow)(torch.tensor([5])).tolist() == [5]
    with pytest.raises(OverflowError, match=r"^add: "):
        gradsmith_ops.torch.add(torch.tensor([1], dtype=torch.int32), 2**40)


def test_floor_division_has_a_slope_of_zero(ops):
    x, y = torch.tensor([5.5, -5.5]), torch.tensor([2.0, 2.0])
    expected = [10.5, -5.5]
    assert ops.torch.floored(x, y).tolist() == expected
    assert ops.jax.floored(x.numpy(), y.numpy()).tolist() == expected
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        found = jacobian(ops.torch.floored, (0, 1))(x, y)
        torch.testing.assert_close(found, (torch.eye(2), torch.zeros(2, 2)))
