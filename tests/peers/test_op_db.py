"""Values and gradients agree with PyTorch on the sample inputs of its own test suite."""

import collections
import functools
import warnings

import numpy as np
import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db

import gradsmith as gs
from support.op_db_calls import CALLS
from support.op_db_differences import DIFFERENCES

# In one worker, so that the totals reuse each outcome.
pytestmark = pytest.mark.xdist_group("op_db")

ENTRIES = {entry.full_name: entry for entry in op_db}
DTYPES = (torch.float64, torch.float32, torch.int64, torch.int32, torch.bool)
TOLERANCES = {torch.float32: 2e-4}
WITHOUT_ENTRY = {"asarray", "mask_gradient", "randperm"}
# Their values are random or unset, so only shapes and dtypes are compared.
ARBITRARY = {"empty", "empty_like", "rand", "randn", "randint"}
FEWER_DTYPES = {
    "topk": DTYPES[:2],  # PyTorch's order of ties is arbitrary, and integers are full of them
    "max_pool2d": DTYPES[:1],  # 1,440 samples for each dtype
}


def mapped(function, value):
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [mapped(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return function(value)


def tensors_in(value):
    found = []
    mapped(found.append, value)
    return [item for item in found if isinstance(item, torch.Tensor | gs.Tensor)]


def as_leaf(value):
    if not isinstance(value, torch.Tensor):
        return value
    return value.detach().clone().requires_grad_(value.requires_grad)


def as_ours(value):
    if isinstance(value, torch.Tensor):
        return gs.tensor(value.detach().numpy(), requires_grad=value.requires_grad)
    return np.dtype(str(value).removeprefix("torch.")) if isinstance(value, torch.dtype) else value


def assert_close(ours, theirs, tolerance):
    expected = theirs.detach().numpy()
    np.testing.assert_allclose(ours.numpy(), expected, tolerance, tolerance, strict=True)


def compare(op, call, entry, sample, dtype):
    """Raises unless the sample agrees. Returns whether it had gradients to compare."""
    tolerance = TOLERANCES.get(dtype, 1e-9)
    theirs = mapped(as_leaf, ((sample.input, *sample.args), sample.kwargs))
    ours = mapped(as_ours, theirs)
    expected = tensors_in(entry(*theirs[0], **theirs[1]))
    results = tensors_in(call(op, *ours[0], **ours[1]))
    if sample.kwargs.get("return_indices"):  # max_pool2d gives only the values
        del expected[1]
    roots = []
    for result, reference in zip(results, expected, strict=True):
        if op.__name__ in ARBITRARY:
            result, reference = gs.zeros_like(result), torch.zeros_like(reference)
        assert_close(result, reference, tolerance)
        if reference.requires_grad:
            roots.append((result, reference, torch.randn_like(reference)))
    for result, reference, seed in roots:
        reference.backward(seed, retain_graph=True)
        if result.requires_grad:
            result.backward(as_ours(seed), retain_graph=True)
    for leaf, reference in zip(tensors_in(ours), tensors_in(theirs), strict=True):
        if reference.requires_grad:
            grad = gs.zeros_like(leaf) if leaf.grad is None else leaf.grad
            wanted = torch.zeros_like(reference) if reference.grad is None else reference.grad
            assert_close(grad, wanted.to_dense(), tolerance)
    return bool(roots)


def in_place(op):
    @functools.wraps(op)
    def on_a_copy(x, *args):
        edited = x.copy()
        op(edited, *args)
        return edited

    return on_a_copy


def samples_of(name, entry):
    for dtype in FEWER_DTYPES.get(name, DTYPES):
        if entry.supports_dtype(dtype, "cpu"):
            wants_grad = dtype.is_floating_point and entry.supports_autograd
            for sample in entry.sample_inputs("cpu", dtype, requires_grad=wants_grad):
                yield sample, dtype


@functools.cache
def outcome(name, entry_name):
    """How many samples agreed, how many each difference explains, and the other failures."""
    call, entry = CALLS[name, entry_name], ENTRIES[entry_name]
    counts, failures = collections.Counter(), []
    for sample, dtype in samples_of(name, entry):
        try:
            had_gradients = compare(getattr(gs, name), call, entry, sample, dtype)
            if hasattr(gs, f"{name}_") and dtype.is_floating_point and not sample.broadcasts_input:
                compare(in_place(getattr(gs, f"{name}_")), call, entry, sample, dtype)
        except (AssertionError, IndexError, TypeError, ValueError) as error:
            known = next((d for d in DIFFERENCES if d.explains(name, sample, dtype, error)), None)
            if known:
                counts[known.reason] += 1
            else:
                failures.append(f"{dtype} {sample.summary()}: {error!r}")
        else:
            counts.update(agreed=1, gradients=had_gradients, float64=dtype is torch.float64)
    return counts, failures


@pytest.fixture(autouse=True)
def like_numpy():
    """With this default, PyTorch too turns integers into float64."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
    torch.set_default_dtype(default)


@pytest.fixture
def totals():
    return sum((outcome(*key)[0] for key in CALLS), collections.Counter())


@pytest.mark.parametrize(("name", "entry_name"), sorted(CALLS))
def test_values_and_gradients_agree(name, entry_name):
    counts, failures = outcome(name, entry_name)
    assert not failures, "\n".join(failures)
    assert counts["agreed"]


def test_enough_samples_agree(totals):
    print(*totals.most_common(), sep="\n")
    # Counted strictly: in one dtype, and without the entry that nearly meets the bar alone.
    pooling, _ = outcome("max_pool2d", "nn.functional.max_pool2d")
    assert totals["float64"] - pooling["float64"] >= 1500
    assert totals["gradients"] >= 3500
    assert totals["agreed"] >= 8000


def test_every_listed_difference_occurs(totals):
    assert [d.reason for d in DIFFERENCES if not totals[d.reason]] == []


def test_no_op_with_an_entry_is_left_out():
    compared = {name for name, _ in CALLS}
    assert {name.removesuffix("_") for name in gs.ops.__all__} - compared == WITHOUT_ENTRY
    names = {named.name for entry in op_db for named in (entry, *entry.aliases)}
    assert not WITHOUT_ENTRY & {name.rpartition(".")[2] for name in names}
