"""Random and unusual formulas in PyTorch and JAX, against the same ops on gradsmith's tensors."""

from functools import partial

import jax
import numpy as np
import pytest
import torch
from torch._subclasses.fake_utils import CrossRefFakeMode

import gradsmith as gs
from support import random_formulas
from support.calls import random_call

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*nothing left to reduce")

FORMULAS = random_formulas.random_formulas(seed=22, count=6)
SHAPES = [(), (3,), (2, 3), (3, 1, 2), (2, 0), (2, 3, 4)]

UNUSUAL = """
- op: lambda
  args: (Tensor domain, Tensor wanted, Scalar from = 2, float top = None, DataType kind = float32)
  formula: minimum(domain ** from, top if top is not None else inf) * wanted
- op: größe
  args: (Tensor x, Tensor<float64> scale, Tensor<bool> keep = None)
  dtypes: [float32]
  formula: x * sum(x * scale) if keep is None or keep else 0
- op: body
  args: (Tensor x, Tensor y)
  carry: {a: 1, b: 0}
  output: Tensor(first), Tensor(second)
  formula: |
    a = tanh(a * x + b)
    b = where(x > 0, sqrt(x), y) * a
    first = a
    second = b
- op: shadowed
  args: (Tensor größe, Tensor y)
  invoke: |
    _rt = astype(detach(y), größe.dtype)[::-1]
    out = body(größe, _rt)[1] * zeros_like(y).size + y.T.T
"""


def weighted(outputs, make):
    outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
    weights = [np.cos(np.arange(np.prod(x.shape))).reshape(x.shape) for x in outputs]
    return sum((x * make(w)).sum() for x, w in zip(outputs, weights, strict=True))


def derivatives(library, function, arrays):
    """The gradient of a weighted sum, and the gradient of a weighted sum of that."""
    make, grad = library.tensor, gs.grad if library is gs else torch.autograd.grad
    leaves = [make(x.copy("K"), requires_grad=True) for x in arrays]

    def gradients(outputs, **options):
        # The last term keeps every input in the graph.
        total = weighted(outputs, make) + sum((x * x).sum() for x in leaves)
        return grad(total, leaves, **options)

    first = gradients(function(*leaves))
    second = gradients(gradients(function(*leaves), create_graph=True))
    return [np.asarray(x.detach()) for x in (*first, *second)]


def derivatives_in_jax(function, arrays):
    def gradients(inner):
        return jax.grad(lambda xs: weighted(inner(xs), np.asarray) + sum((x * x).sum() for x in xs))

    first = gradients(lambda xs: function(*xs))
    options = {"xla_backend_optimization_level": 0}
    with jax.enable_x64(True):
        return jax.jit(lambda xs: first(xs) + gradients(first)(xs), compiler_options=options)(
            arrays
        )


def assert_same(found, expected, tolerance=1e-7):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


def check_what_tracing_is_told(function, arrays):
    """The shapes, dtypes and strides of fake results must be those that the kernels give."""
    leaves = [torch.tensor(x.copy("F"), requires_grad=True) for x in arrays]
    with CrossRefFakeMode(lambda op: op.namespace == "aten", only_check_ops_with_meta=False):
        weighted(function(*leaves), torch.tensor).backward()


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(random_formulas.definitions(FORMULAS) + UNUSUAL)


@pytest.mark.parametrize("formula", FORMULAS, ids=lambda formula: formula.name)
def test_random_formulas(ops, formula):
    for seed, shape in enumerate(SHAPES * 2):
        if 0 in shape and formula.ops & {"max", "min"}:
            continue
        call = random_call(formula, shape, "float64", seed)
        ours, in_torch, in_jax = (
            partial(getattr(module, formula.name), **call.attributes)
            for module in (ops, ops.torch, ops.jax)
        )
        expected = derivatives(gs, ours, call.arrays)
        assert_same(derivatives(torch, in_torch, call.arrays), expected)
        if 0 not in shape:
            check_what_tracing_is_told(in_torch, call.arrays)
    assert_same(derivatives_in_jax(in_jax, list(call.arrays)), expected)


@pytest.mark.parametrize(
    ("name", "dtypes", "attributes"),
    [
        ("lambda_", "dd", {}),
        ("lambda_", "dd", {"from_": 3, "top": 0.1}),
        ("größe", "fd", {}),
        ("größe", "fd", {"keep": np.array([True, False, True])}),
        ("body", "dd", {}),
        ("shadowed", "dd", {}),
    ],
)
def test_unusual_definitions(ops, name, dtypes, attributes):
    random = np.random.default_rng(0)
    arrays = [random.standard_normal((2, 3)).astype(dtype) for dtype in dtypes]
    ours, in_torch, in_jax = (
        partial(getattr(module, name), **attributes) for module in (ops, ops.torch, ops.jax)
    )
    expected = derivatives(gs, ours, arrays)
    assert_same(derivatives(torch, in_torch, arrays), expected, 1e-5)
    assert_same(derivatives_in_jax(in_jax, arrays), expected, 1e-5)
    inputs = [torch.tensor(x) for x in arrays]
    mapped = torch.vmap(in_torch, out_dims=-1)(*(x[None] for x in inputs))
    torch.testing.assert_close(mapped, jax.tree.map(lambda x: x[..., None], in_torch(*inputs)))
