"""Compares an op with a NumPy function, and its derivatives with finite differences."""

import numpy as np

import gradsmith as gs

DTYPES = ("float32", "float64", "int32", "int64", "bool")


def values(*shape, dtype="float64"):
    """Distinct as floats, and away from 0, so that no kink lies within a finite difference."""
    size = int(np.prod(shape))
    order = np.random.default_rng(size).permutation(size).reshape(shape)
    spread = (order - size // 2 + 0.3) * (4 / max(size, 1))
    return np.asarray(spread > 0 if dtype == "bool" else spread).astype(dtype)


def as_list(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def assert_same(results, expected):
    """Values, shapes and dtypes."""
    for result, array in zip(as_list(results), as_list(expected), strict=True):
        assert isinstance(result, gs.Tensor)
        tolerance = 1e-5 if result.dtype == np.float32 else 1e-12
        np.testing.assert_allclose(result.numpy(), array, tolerance, tolerance, strict=True)


def assert_derivatives(function, *arrays):
    """First and second order; with no elements to vary, the gradients must be zeros."""
    inputs = [gs.tensor(array, requires_grad=True) for array in arrays]
    results = as_list(function(*inputs))
    if all(x.size for x in inputs) and any(y.size for y in results):
        assert gs.gradcheck(function, inputs)
        assert gs.gradgradcheck(function, inputs)
    else:
        grads = gs.grad(sum(y.sum() for y in results), inputs)
        assert [grad.shape for grad in grads] == [x.shape for x in inputs]
        if not any(y.size for y in results):
            assert not any(grad.any() for grad in grads)
