"""The functions that are made of ops agree with PyTorch on the samples of its op_db."""

import numpy as np
import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db

import gradsmith as gs
from gradsmith import linalg

pytestmark = pytest.mark.xdist_group("op_db")


def along(function):
    names = {"dim": "axis", "dim1": "axis1", "dim2": "axis2", "dims": "axes", "keepdim": "keepdims"}
    return lambda *args, **named: function(*args, **{names.get(k, k): x for k, x in named.items()})


def matrix_norm(x, ord="fro", dim=(-2, -1), keepdim=False):
    out = linalg.matrix_norm(gs.moveaxis(x, dim, (-2, -1)), ord=ord)
    return gs.expand_dims(out, dim) if keepdim else out


CALLS = {
    "einsum": lambda operands, subscripts: gs.einsum(subscripts, *operands),
    "tensordot": along(gs.tensordot),
    "diff": along(gs.diff),
    "diagonal": along(gs.diagonal),
    "trace": gs.trace,
    "linalg.inv": linalg.inv,
    "linalg.det": linalg.det,
    "linalg.slogdet": linalg.slogdet,
    "linalg.solve_triangular": linalg.solve_triangular,
    "linalg.eigh": lambda x, UPLO="L": linalg.eigh(x),  # noqa: N803
    "linalg.qr": linalg.qr,
    "linalg.svd": lambda x, **named: linalg.svd(x, full_matrices=False),
    "linalg.svdvals": linalg.svdvals,
    "linalg.matrix_norm": matrix_norm,
}


def ours_of(value):
    if isinstance(value, list | tuple):
        return type(value)(map(ours_of, value))
    is_tensor = isinstance(value, torch.Tensor)
    return (
        gs.tensor(value.detach().numpy(), requires_grad=value.requires_grad) if is_tensor else value
    )


def tensors(values):
    if isinstance(values, list | tuple):
        return [x for value in values for x in tensors(value)]
    return [values] if isinstance(values, torch.Tensor | gs.Tensor) else []


def broadcasts_a_summed_axis(a, b, dims):
    """PyTorch allows that. The array API standard and NumPy do not."""
    if isinstance(dims, int):
        dims = range(-dims, 0), range(dims)
    return any(a.shape[i] != b.shape[j] for i, j in zip(*dims, strict=True))


def results(name, call, grad, args, named):
    """Vectors are squared, since their signs are arbitrary."""
    outputs = tensors(call(*args, **named))
    outputs = [x * x for x in outputs] if name in ("linalg.eigh", "linalg.svd") else outputs
    total = sum((x + 1).sin().sum() for x in outputs)
    inputs = [x for x in tensors([args, [*named.values()]]) if x.requires_grad]
    gradients = grad(total, inputs, allow_unused=True)
    gradients = [0 * x if own is None else own for x, own in zip(inputs, gradients, strict=True)]
    return [x.detach().numpy() for x in (*outputs, *gradients)]


@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients_agree(name):
    entry = next(x for x in op_db if x.full_name == name)
    samples = list(entry.sample_inputs("cpu", torch.float64, requires_grad=True))
    assert samples
    for sample in samples:
        args, named = (sample.input, *sample.args), sample.kwargs
        if name == "linalg.eigh":
            args = (args[0] + args[0].mT,)
        elif name == "linalg.svd":
            named = {"full_matrices": False}
        elif name == "tensordot" and broadcasts_a_summed_axis(*args, **named):
            continue
        expected = results(name, entry, torch.autograd.grad, args, named)
        own = {key: ours_of(x) for key, x in named.items()}
        found = results(name, CALLS[name], gs.grad, ours_of(args), own)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(
                ours, theirs, 1e-7, 1e-8, err_msg=str(sample.summary()), strict=True
            )
