"""Recurrences in PyTorch and JAX: with their kernels, in portable form, and beside torch's CTC."""

import copy
import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import yaml
from numpy.testing import assert_allclose

import gradsmith as gs
from gradsmith_bridges import for_jax, for_torch
from gradsmith_bridges.kernel_ops import bind_portable
from gradsmith_bridges.package_files import rules_of
from support.examples import load_example
from support.unoptimised import unoptimised

EXAMPLES = Path(__file__).parents[2] / "examples"
FILES = [EXAMPLES / "indexed" / "recurrences.yaml", EXAMPLES / "recurrences" / "ops.yaml"]
# The shapes of the float tensors, and the other arguments.
CALLS = {
    "selective_scan": ([(2, 35, 3), (35, 3), (3, 2), (35, 2), (2, 35, 2)], []),
    "iir": ([(3, 6), (2,), (3, 2)], []),
    "soft_dtw": ([(2, 3, 4)], []),
    "ctc": ([(2, 5, 3)], [np.array([[1, 1], [2, -1]]), np.array([5, 3]), np.array([2, 1])]),
    "heat": ([(3, 2), (2,)], [3]),
    "state_space_scan": ([(4, 3), (4, 1), (3,), (), (2, 1, 3), (3,)], [-2, True]),
}
every_op = pytest.mark.parametrize("name", CALLS)


@pytest.fixture(autouse=True)
def _double_precision():
    with jax.enable_x64(True):
        yield


@functools.cache
def package(name):
    [entry] = (x for path in FILES for x in yaml.safe_load(path.read_text()) if x["op"] == name)
    with unoptimised():
        return gs.define_ops(yaml.safe_dump([entry | {"dtypes": ["float64"]}]))


def inputs_of(name):
    random = np.random.default_rng(0)
    return tuple(np.asarray(random.uniform(-0.4, 0.4, shape)) for shape in CALLS[name][0])


def function_of(module, name, make):
    others = [make(x) if isinstance(x, np.ndarray) else x for x in CALLS[name][1]]
    return lambda *inputs: getattr(module, name)(*inputs, *others)


def derivatives(function, transforms, sin, inputs):
    """The value, the gradient of a loss, and that gradient's tangent."""
    gradient = transforms.grad(lambda *xs: sin(function(*xs)).sum(), tuple(range(len(inputs))))
    first, second = transforms.jvp(gradient, inputs, tuple(map(sin, inputs)))
    return function(*inputs), *first, *second


@functools.cache
def expected(name):
    function, inputs = function_of(package(name), name, gs.tensor), inputs_of(name)

    def gradient(*xs):
        return gs.grad(gs.sin(function(*xs)).sum(), xs, create_graph=True)

    first, second = gs.jvp(gradient, inputs, tuple(map(np.sin, inputs)))
    return [x.numpy() for x in (function(*inputs), *first, *second)]


def check(found, name):
    for theirs, ours in zip(found, expected(name), strict=True):
        assert_allclose(np.asarray(theirs), ours, 1e-9, 1e-11, strict=True)


def without_kernels(module, runtime, name, monkeypatch):
    (rules,) = rules_of(module.__name__)
    op = bind_portable(runtime, getattr(rules, f"{name}_forward"), module.__name__)
    monkeypatch.setattr(module._kernels, f"{name}_forward", op.call)


@every_op
@pytest.mark.parametrize("is_portable", [False, True], ids=["kernels", "portable"])
def test_in_torch(name, is_portable, monkeypatch):
    module = package(name).torch
    if is_portable:
        without_kernels(module, for_torch.runtime, name, monkeypatch)
    inputs = tuple(map(torch.tensor, inputs_of(name)))
    check(derivatives(function_of(module, name, torch.tensor), torch.func, torch.sin, inputs), name)


@every_op
@pytest.mark.parametrize("is_portable", [False, True], ids=["kernels", "portable"])
def test_in_jax(name, is_portable, monkeypatch):
    module = package(name).jax
    if is_portable:
        without_kernels(module, for_jax.runtime, name, monkeypatch)
    function = function_of(module, name, jnp.asarray)
    traced = jax.jit(lambda *xs: derivatives(function, jax, jnp.sin, xs)).lower(*inputs_of(name))
    slope = jax.grad(lambda *xs: jnp.sin(function(*xs)).sum())
    curvature = jax.jit(jax.grad(lambda *xs: jnp.sin(slope(*xs)).sum())).lower(*inputs_of(name))
    assert ("stablehlo.while" in curvature.as_text()) == is_portable
    check(traced.compile({"xla_backend_optimization_level": 0})(*inputs_of(name)), name)


@pytest.mark.parametrize("name", ["selective_scan", "state_space_scan"])
def test_under_vmap_and_torch_compile(name):
    (first, *others), ops = inputs_of(name), package(name)
    in_jax, in_torch = function_of(ops.jax, name, jnp.asarray), function_of(ops.torch, name, None)
    gradients = [
        jax.vmap(jax.grad(lambda x: jnp.sin(in_jax(x, *others)).sum()))(np.stack([first] * 2))[1]
    ]
    tensors = [*map(torch.tensor, others)]

    def loss(x):
        return torch.sin(in_torch(x, *tensors)).sum()

    gradients.append(torch.vmap(torch.func.grad(loss))(torch.tensor(np.stack([first] * 2)))[1])
    x = torch.tensor(first, requires_grad=True)
    gradients += torch.autograd.grad(torch.compile(loss, backend="aot_eager", fullgraph=True)(x), x)
    for gradient in gradients:
        assert_allclose(gradient, expected(name)[1], 1e-9)


def test_ctc_is_torchs_and_has_no_nan_for_empty_and_impossible_targets():
    random, frames = np.random.default_rng(0), torch.tensor([70, 70, 33, 5, 3, 1, 9, 4])
    tokens = torch.tensor([12, 1, 12, 0, 3, 0, 12, 3])
    target = torch.tensor(random.integers(1, 4, (8, 12)))
    target[4, :3], target[7, :3] = torch.tensor([1, 2, 3]), 2
    logits = torch.tensor(random.normal(size=(8, 70, 4)), requires_grad=True)
    is_padding = torch.arange(70)[:, None] >= frames[:, None, None]
    log_probs = logits.log_softmax(-1).masked_fill(is_padding, torch.nan)
    padded = target.masked_fill(torch.arange(12) >= tokens[:, None], -1)
    ours = package("ctc").torch.ctc(log_probs, padded, frames, tokens)
    theirs = torch.nn.functional.ctc_loss(
        logits.log_softmax(-1).transpose(0, 1), target, frames, tokens, 0, "none", True
    )
    assert ours.isinf().tolist() == [False] * 6 + [True] * 2
    torch.testing.assert_close(ours[:6], theirs[:6])
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), logits) for x in (ours, theirs)))


def test_the_mamba_block_follows_the_loss_of_the_plain_loop():
    mamba = load_example("mamba")
    torch.manual_seed(0)
    model, batches = mamba.Mamba().double(), torch.randint(mamba.VOCABULARY, (40, 8, 40))
    ours, _ = mamba.train(
        copy.deepcopy(model), package("selective_scan").torch.selective_scan, batches
    )
    assert_allclose(ours, mamba.train(model, mamba.plain_scan, batches)[0], 1e-6)
    assert ours[-1] < ours[0] / 2
