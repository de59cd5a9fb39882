"""Where gradsmith departs from PyTorch on purpose. Any other disagreement fails the tests."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.exceptions import AxisError


@dataclass(frozen=True)
class Difference:
    ops: str
    reason: str
    applies: Callable[..., bool]  # to a sample and its dtype
    shows_as: type[Exception] | tuple[type[Exception], ...]  # AssertionError for other results

    def explains(self, op, sample, dtype, error):
        is_expected = op in self.ops.split() and isinstance(error, self.shows_as)
        return is_expected and self.applies(sample, dtype)


def is_number(sample, dtype):
    return sample.input.ndim == 0


def drops_at_random(sample, dtype):
    options = sample.kwargs
    return options.get("training", True) and 0 < options.get("p", options.get("dropout_p", 0.5)) < 1


DIFFERENCES = [
    Difference(
        "argsort scatter_add sort squeeze swapaxes take_along_axis topk",
        "A 0-d tensor has no axis 0 to work along.",
        is_number,
        AxisError,
    ),
    Difference(
        "cumulative_sum cumulative_prod",
        "The running total of a 0-d tensor is a vector of length 1, as in NumPy.",
        is_number,
        AssertionError,
    ),
    Difference(
        "prod cumulative_sum cumulative_prod",
        "Integer totals are always int64; there is no dtype argument to narrow them.",
        lambda sample, dtype: sample.kwargs.get("dtype") in (torch.int32, torch.bool),
        AssertionError,
    ),
    Difference(
        "clip",
        "float32 with int32 gives float64, as in NumPy.",
        lambda sample, dtype: (
            dtype is torch.float32 and torch.int32 in [getattr(a, "dtype", 0) for a in sample.args]
        ),
        AssertionError,
    ),
    Difference(
        "clip sign",
        "These are arithmetic, so booleans count as integers.",
        lambda sample, dtype: dtype is torch.bool,
        AssertionError,
    ),
    Difference(
        "arange linspace",
        "Fractions in an integer range are rounded by NumPy's rules.",
        lambda sample, dtype: not dtype.is_floating_point,
        AssertionError,
    ),
    Difference(
        "solve",
        "b is a vector only if it has one axis, as in NumPy 2; PyTorch guesses from the shapes.",
        lambda sample, dtype: sample.args[0].ndim == sample.input.ndim - 1 > 1,
        (ValueError, AssertionError),
    ),
    Difference(
        "concat",
        "Empty tensors too must have the rank of the others.",
        lambda sample, dtype: len({x.ndim for x in sample.input}) > 1,
        ValueError,
    ),
    Difference(
        "take_along_axis",
        "Empty indices too must have the rank of x.",
        lambda sample, dtype: sample.args[1].ndim != sample.input.ndim,
        IndexError,
    ),
    Difference(
        "squeeze",
        "Squeezing an axis longer than 1 is an error, as in NumPy; PyTorch ignores it.",
        lambda sample, dtype: (np.take(sample.input.shape, sample.args[0]) != 1).any(),
        ValueError,
    ),
    Difference(
        "split",
        "A number of parts must divide the axis, as in NumPy's split.",
        lambda sample, dtype: sample.input.shape[0] % int(sample.args[0]) != 0,
        ValueError,
    ),
    Difference(
        "pad",
        "A negative width is an error, as in NumPy; PyTorch crops.",
        lambda sample, dtype: min(sample.args[0]) < 0,
        ValueError,
    ),
    Difference(
        "sort argsort",
        "Ties keep their order by default; in PyTorch their order is arbitrary.",
        lambda sample, dtype: dtype is torch.bool and not sample.kwargs.get("stable"),
        AssertionError,
    ),
    Difference(
        "linear conv1d conv2d conv_transpose2d avg_pool2d",
        "Layers compute in floating point, so integers give float64.",
        lambda sample, dtype: not dtype.is_floating_point,
        AssertionError,
    ),
    Difference(
        "batch_norm",
        "A vector has no axis of channels, even if it is empty.",
        lambda sample, dtype: sample.input.ndim == 1,
        ValueError,
    ),
    Difference(
        "dropout scaled_dot_product_attention",
        "Dropout draws from NumPy's generator, so it drops other elements.",
        drops_at_random,
        AssertionError,
    ),
]
