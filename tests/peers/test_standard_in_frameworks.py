"""Each standard op in PyTorch and in JAX, against the same op on gradsmith's own tensors."""

import json
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
import torch

import gradsmith as gs
import gradsmith_ops
from gradsmith_cli.verify.trials import Search

OPS = json.loads(Path(gradsmith_ops.__file__).with_name("gradsmith.json").read_text())["ops"]
UNPREDICTABLE = {"dropout", "empty", "empty_like", "rand", "randint", "randn", "randperm"}
# PyTorch has a sparse gradient with the first, and its own random numbers.
LEFT_OUT = {"embedding": "sparse", "scaled_dot_product_attention": "dropout_p"}
NAMES = sorted(set(gradsmith_ops.torch.__all__) - UNPREDICTABLE)


def trials_of(name):
    args = [arg for arg in OPS[name]["args"] if arg["name"] != LEFT_OUT.get(name)]
    return Search(getattr(gs, name), OPS[name] | {"args": args}).trials()


def call(function, trial, make, floats):
    """The results as a list. `floats` stand for the trial's float tensors."""
    remaining = iter(floats)

    def tensor(array, arg):
        if array.dtype.kind == "f":
            return next(remaining)
        return array if "dtype" in arg else make(array)

    keywords = dict(trial.values)
    for arg in trial.args:
        if arg["type"] == "Tensor" and (value := keywords.get(arg["name"])) is not None:
            items = [tensor(x, arg) for x in (value if arg.get("list") else [value])]
            keywords[arg["name"]] = items if arg.get("list") else items[0]
    results = function(**keywords)
    return list(results) if isinstance(results, list | tuple) else [results]


def weighted(result, make):
    return (result * make(np.cos(np.arange(np.prod(result.shape))).reshape(result.shape))).sum()


def eagerly(module, make, grad, name, trial, orders=1):
    """The results, and their gradients; with more orders, the gradients of those in turn."""
    leaves = [make(point, requires_grad=True) for point in trial.points]
    results = found = call(getattr(module, name), trial, make, leaves)
    for order in range(1, orders + 1):
        live = [x for x in found if x.requires_grad and OPS[name]["differentiable"] and leaves]
        total, found = sum(weighted(x, make) for x in live), [None] * len(leaves)
        if live:
            found = grad(total, leaves, create_graph=order < orders, allow_unused=True)
        found = [make(0 * p) if x is None else x for p, x in zip(trial.points, found, strict=True)]
    return [x.detach() for x in results], found


def in_jax(name, trial):
    def total(floats):
        results = call(getattr(gradsmith_ops.jax, name), trial, np.asarray, floats)
        live = [x for x in results if x.dtype.kind == "f" and OPS[name]["differentiable"]]
        return sum((weighted(x, np.asarray) for x in live), 0.0), results

    options = {"xla_backend_optimization_level": 0}
    with jax.enable_x64(True):
        function = jax.jit(jax.grad(total, has_aux=True), compiler_options=options)
        return function(trial.points)[::-1]


def assert_same(found, expected):
    for ours, theirs in zip([*found[0], *found[1]], [*expected[0], *expected[1]], strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert ours.shape == theirs.shape
        assert ours.dtype.kind == theirs.dtype.kind
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_values_and_gradients(name):
    ours = partial(eagerly, gs, gs.tensor, gs.grad, name)
    in_torch = partial(eagerly, gradsmith_ops.torch, torch.tensor, torch.autograd.grad, name)
    for trial in trials_of(name):
        assert_same(in_torch(trial), ours(trial))
        assert_same(in_torch(trial, orders=2), ours(trial, orders=2))
    assert_same(in_jax(name, trial), ours(trial))  # compiling for every trial would take minutes


def test_random_ops_use_the_generator_of_pytorch():
    torch.manual_seed(3)
    ours = gradsmith_ops.torch.randn((2, 3), torch.float32), gradsmith_ops.torch.dropout([1.0] * 9)
    torch.manual_seed(3)
    torch.testing.assert_close(ours, (torch.randn(2, 3), torch.dropout(torch.ones(9), 0.5, True)))
    with pytest.raises(NotImplementedError, match="randn cannot run in JAX"):
        gradsmith_ops.jax.randn((2, 3))
