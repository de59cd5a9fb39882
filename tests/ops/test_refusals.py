"""Calls that must fail, and whose messages must lead to the cause."""

import inspect
import warnings

import numpy as np
import pytest

import gradsmith as gs
import gradsmith_ops

IMAGE, ROWS = np.ones((1, 2, 2)), np.ones((2, 3))


@pytest.fixture(scope="module")
def spectrum():
    text = '- {op: fft, args: (Tensor x), kernel: {func: "numpy.fft:fft"}}'
    return gs.define_ops(text).fft([1.0, 2.0, 3.0])


def test_complex_values_are_named(spectrum):
    for call in (gs.abs, gs.sum, gs.norm, lambda z: z * 2, lambda z: z > 0, lambda z: z @ z):
        with pytest.raises(TypeError, match="complex values"):
            call(spectrum)
    for convert in (gs.astype, gs.asarray):
        with pytest.raises(TypeError, match="complex values"):
            convert(spectrum, "float64")


def test_no_op_drops_an_imaginary_part(spectrum):
    for name in gradsmith_ops.ops.__all__:
        op = getattr(gs, name, None) or getattr(gradsmith_ops, name)
        count = sum(p.default is p.empty for p in inspect.signature(op).parameters.values())
        for position in range(count):
            given = [spectrum if k == position else gs.ones(3) for k in range(count)]
            with warnings.catch_warnings():
                warnings.simplefilter("error", np.exceptions.ComplexWarning)
                try:
                    op(*given)
                except (TypeError, ValueError, IndexError):
                    continue


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("max_pool2d", (IMAGE, 5)),
        ("max_pool2d", (ROWS, 1)),
        ("conv2d", (IMAGE, np.ones((1, 3, 1, 1)))),
        ("cross_entropy", (ROWS, [0, 7])),
        ("cross_entropy", (ROWS, [0.0, 1.0], np.ones(3))),
        ("logsumexp", (ROWS, 4)),
        ("norm", (ROWS, 3, 4)),
        ("scaled_dot_product_attention", (ROWS, ROWS, ROWS, np.ones((5, 5)))),
    ],
)
def test_errors_name_the_op_that_was_called(name, arguments):
    with pytest.raises((ValueError, TypeError, IndexError)) as caught:
        getattr(gs, name)(*arguments)
    words = " ".join([str(caught.value), *getattr(caught.value, "__notes__", [])]).split()
    assert name in [word.rstrip(":") for word in words]


def test_half_precision_masks_and_targets_are_floats():
    mask, value = np.float16([[0, -np.inf], [-np.inf, 0]]), np.eye(2)
    assert gs.scaled_dot_product_attention(ROWS, ROWS, value, mask).tolist() == value.tolist()
    assert gs.cross_entropy([[0.0, 0]], np.float16([[1, 0]])).item() == pytest.approx(np.log(2))


@pytest.mark.parametrize("name", ["zeros", "ones", "empty", "rand", "randn"])
@pytest.mark.parametrize("length", [3, np.int64(3)])
def test_a_shape_given_as_separate_numbers(name, length):
    with pytest.raises(TypeError, match=r"write \(2, 3\)"):
        getattr(gs, name)(2, length)
