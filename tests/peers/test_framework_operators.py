"""The operators and promotion of an `invoke` in PyTorch and JAX, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import gradsmith as gs

X = np.array([1.0, -2.7, 0.0])
N = np.array([2**24 + 1, -7, 0], np.int32)
BYTES = np.array([200, 3, 0], np.uint8)
# Each expression, with its value where NumPy cannot evaluate it or wraps around.
EXPRESSIONS = {
    "x * ((x > 0) * 0.1)": None,
    "x * (n / 3) + (x > 0) / 3": None,
    "x * where(x > 0, 0.1, 0.3)": X * np.where(X > 0, 0.1, 0.3),
    "x * sqrt(abs(n)) + exp(x > 0)": X * np.sqrt(abs(N)) + np.exp(1.0 * (X > 0)),
    "x * tenth(x > 0)": X * (X > 0) * 0.1,
    "x + full((), 0.1) + arange(0, 0.25, 0.1)": X + 0.1 + np.arange(3) * 0.1,
    "sum(x) * astype(x, float32)": X.sum() * X.astype("float32").astype("float64"),
    "x - (x > 0) + 0.1 / (n + 1)": None,
    "x * 1.1 ** (x > 0)": None,
    "n + sum(astype(n, int64) * 2**20)": N + np.int64(2**20) * N.sum(),
    "astype(x, float32) * 2**24 < n": np.array([True, True, False]),
    "n // n + n % (n + 7) + 7 // (n + 7)": np.array([2**24 + 2, 1, 1]),
    "n ** -1 * (n < 0)": np.zeros(3, int),
    "1 // x": np.array([1, -1, np.inf]),
    "b + b - -b": 3 * BYTES.astype(int),
    "(b - 4) * b < 300": np.array([False, True, True]),
    "~(x > 0) | (n < 0) & (b == 3)": None,
    "x @ (n * 0.1)": None,
}
ARGS = "(Tensor x, Tensor n, Tensor b)"
DEFINITIONS = """
- {op: tenth, args: (Tensor m), invoke: m * 0.1}
- {op: cast, args: "(Tensor x, DataType d)", invoke: "astype(x, d) * ((x > 0) * 0.1)"}
- {op: power, args: "(Tensor x, Tensor y)", invoke: x ** y}
- {op: leaky, args: (Tensor x), invoke: x * tenth(x > 0), backward: leaky_grad}
- backward_op: leaky_grad
  forward: leaky (Tensor x) -> Tensor(out)
  args: (Tensor x, Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad * ((x > 0) * 0.1)
""" + "".join(f'- {{op: f{k}, args: "{ARGS}", invoke: "{e}"}}\n' for k, e in enumerate(EXPRESSIONS))


@pytest.fixture(scope="module")
def ops():
    with jax.enable_x64(True):
        yield gs.define_ops(DEFINITIONS)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_values(ops, expression):
    name, expected = f"f{list(EXPRESSIONS).index(expression)}", EXPRESSIONS[expression]
    if expected is None:
        expected = eval(expression, {"x": X, "n": N, "b": BYTES})
    for found in (
        getattr(ops, name)(X, N, BYTES).numpy(),
        getattr(ops.torch, name)(X, N, BYTES).numpy(),
        jax.jit(getattr(ops.jax, name))(X, N, BYTES),
    ):
        assert found.dtype.kind == expected.dtype.kind
        np.testing.assert_allclose(1.0 * np.asarray(found), 1.0 * expected, rtol=1e-14)


def test_float32_stays_unless_float64_is_asked_for(ops):
    single = X.astype("float32")
    for module in (ops.torch, ops.jax):
        for function in (module.f0, module.f1, module.f2, module.f4):
            assert np.asarray(function(single, N, BYTES)).dtype == "float32"
        assert module.cast(single, "float64").tolist() == [0.1, 0, 0]
        assert module.tenth(N).tolist() == (N * 0.1).tolist()
    assert jax.jit(ops.jax.power)(single, 2.0).dtype == "float32"
    assert ops.torch.tenth(torch.ones(1, dtype=torch.bfloat16)).dtype == torch.bfloat16


def test_a_backward_entry_keeps_the_digits(ops):
    one = torch.ones((), dtype=torch.float64)
    assert torch.func.grad_and_value(ops.torch.leaky)(one) == (0.1, 0.1)
    assert torch.compile(ops.torch.leaky, fullgraph=True, backend="aot_eager")(one).item() == 0.1
    assert jax.jit(jax.value_and_grad(ops.jax.leaky))(1.0) == (0.1, 0.1)


def test_a_power_of_zero_has_a_slope_of_zero(ops):
    assert jax.grad(ops.jax.power)(jnp.zeros(()), jnp.zeros(())) == 0
    assert torch.func.grad(ops.torch.power)(torch.zeros(()), torch.zeros(())) == 0
