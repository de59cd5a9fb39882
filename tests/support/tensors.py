"""Shorthands for tests of tensors."""

import numpy as np

import gradsmith as gs


def leaf(values, dtype="float64") -> gs.Tensor:
    return gs.tensor(values, dtype, requires_grad=True)


def linear_gradient(function, array: np.ndarray) -> np.ndarray:
    """The gradient of a scalar NumPy function that is affine in `array`, from unit steps."""
    steps = np.eye(array.size).reshape(array.size, *array.shape)
    return np.reshape([function(array + step) - function(array) for step in steps], array.shape)
