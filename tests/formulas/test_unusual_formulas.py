"""Corners of the formula language that random formulas do not reach."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from support.tensors import leaf

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*nothing left to reduce")

X, Y = np.array([[0.5, 1.5, 2.5], [-1.0, 3.0, 0.25]]), np.array([[2.0], [-3.0]])
MANY = 40


def along(x):
    return x.sum(-1, keepdims=True)


# Each with the same in NumPy, for operands that are already broadcast together.
FORMULAS = {
    "x * 0 + y ** 0": lambda x, y: x * 0 + 1,
    "sum(x) + y ** 0": lambda x, y: along(x) + y**0,
    "sum(x) if 1 > 0 else y": lambda x, y: along(x) + 0 * y,
    "sum(1) * x": lambda x, y: 3 * x,
    "sum(y)": lambda x, y: y.sum(-1),
    "sum(sum(x)) + mean(mean(y))": lambda x, y: 3 * x.sum(-1) + y.mean(-1),
    "sum(x > 1) * y": lambda x, y: along(x.real > 1) * y,
    "((x > 1) + (y > 1)) * x - (x > 1)": lambda x, y: (
        (1 * (x.real > 1) + (y.real > 1)) * x - (x.real > 1)
    ),
    "x if 0 < x < y else y": lambda x, y: np.where((x.real > 0) & (x.real < y.real), x, y),
    "1 / 2 * x - -y + 2 ** -1 + -2 ** 2": lambda x, y: x / 2 + y - 3.5,
    "x - (y - x) - x / (y / x) / (x * y)": lambda x, y: 2 * x - y - x / y**2,
    "2 ** x * e ** y": lambda x, y: 2**x * np.exp(y),
}


@pytest.fixture(scope="module")
def ops():
    bodies = {f"case_{index}": ("x y", text) for index, text in enumerate(FORMULAS)}
    names = [f"x{k}" for k in range(MANY)]
    terms = " + ".join(f"{k} * {name} * {name}" for k, name in enumerate(names))
    bodies["many"] = (" ".join(names), terms)
    bodies["ieee"] = ("x", "(x - x) + 0 * x + 0 if x != 0 else 1 / (x + 0)")
    return gs.define_ops(
        "".join(
            f"- op: {op}\n  args: (Tensor {', Tensor '.join(args.split())})\n"
            f"  dtypes: [float64]\n  formula: {text}\n"
            for op, (args, text) in bodies.items()
        )
    )


@pytest.mark.parametrize("text", FORMULAS)
def test_values_and_complex_step_gradients(ops, text):
    def reference(x, y):
        return FORMULAS[text](*np.broadcast_arrays(x, y))

    x, y = leaf(X), leaf(Y)
    out = getattr(ops, f"case_{list(FORMULAS).index(text)}")(x, y)
    assert_allclose(out.numpy(), reference(X, Y), strict=True)
    (out.sum() + (0 * x * y).sum()).backward()
    by_x = [reference(X + 1e-30j * step, Y).sum().imag for step in np.eye(6).reshape(6, 2, 3)]
    by_y = [reference(X, Y + 1e-30j * step).sum().imag for step in np.eye(2).reshape(2, 2, 1)]
    assert_allclose(x.grad.flatten(), 1e30 * np.array(by_x))
    assert_allclose(y.grad.flatten(), 1e30 * np.array(by_y))


def test_nothing_is_simplified_against_ieee(ops):
    assert_array_equal(ops.ieee([np.inf, np.nan, -1, -0.0]), [np.nan, np.nan, 0, np.inf])


@pytest.mark.parametrize("shape", [(2, 3), (37, 301)])
def test_many_tensors_each_broadcast_in_its_own_way(ops, shape):
    rng, shapes = np.random.default_rng(0), [shape, shape[1:], (shape[0], 1), ()]
    arrays = [rng.integers(-9, 9, shapes[k % 4]).astype(float) for k in range(MANY)]
    inputs = [gs.tensor(array, requires_grad=k % 3 > 0) for k, array in enumerate(arrays)]
    out = ops.many(*inputs)
    assert_array_equal(out.numpy(), sum(k * array**2 for k, array in enumerate(arrays)))
    out.sum().backward()
    for k, (x, array) in enumerate(zip(inputs, arrays, strict=True)):
        if x.requires_grad:
            assert_array_equal(x.grad, 2 * k * array * (out.size // x.size))
