"""The array API standard's namespace, beside NumPy's, and libraries that are written for it."""

import array_api_compat
import numpy as np
import pytest
from einops import array_api as einops

import gradsmith as gs
from support.op_checks import assert_derivatives, assert_same, values

CALLS = """
    xp.sum(x, axis=0, dtype=xp.float32); xp.prod(n, dtype=xp.float64); xp.sum(n, dtype=xp.int8)
    xp.cumulative_sum(n, axis=1, dtype=xp.float32, include_initial=True); xp.sum(x, keepdims=True)
    xp.cumulative_prod(x, axis=0); xp.astype(x, xp.int16, copy=False)
    xp.reshape(x, (-1,), copy=True)
    xp.zeros((2,), dtype=None, device=x.device); xp.arange(3, device="cpu"); xp.eye(2, k=1)
    xp.full_like(n, 2, dtype=xp.uint8); xp.linspace(0, 1, 3, dtype=None); xp.asarray([1], copy=True)
    xp.broadcast_arrays(x, x[0]); xp.meshgrid(x[0], x[1], indexing="ij"); xp.unstack(x, axis=1)
    xp.concat((x, x), axis=None); xp.real(x); xp.conj(x); xp.from_dlpack(np.ones(2), copy=True)
    xp.nonzero(n); xp.count_nonzero(n, axis=0); xp.unique_all(n); xp.unique_counts(n)
    xp.unique_inverse(n); xp.sort(xp.unique_values(n))
    xp.searchsorted(xp.sort(x[0]), x, side="right")
    xp.diff(x, n=2, prepend=x); xp.diff(n > 0, axis=0); xp.diff(x, append=1.5); xp.vecdot(x, x[0])
    xp.tensordot(x, x.mT, axes=1); x.to_device(x.device); xp.linalg.svdvals(x); xp.diagonal(x, 1)
"""
FACTS = """
    xp.result_type(x, n, xp.float32); xp.can_cast(n, xp.int8); xp.finfo(x.dtype).eps
    xp.iinfo(xp.uint16).max; xp.isdtype(n.dtype, "integral"); xp.pi; x.device
    xp.__array_namespace_info__().dtypes(kind="real floating")
    xp.__array_namespace_info__().default_dtypes()["indexing"]
    xp.__array_namespace_info__().default_device()
"""


def cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


def both(case):
    for make in gs.tensor, np.asarray:
        x, n = make(values(3, 4)), make(values(3, 4, dtype="int64"))
        yield eval(case, {"xp": x.__array_namespace__(), "np": np, "x": x, "n": n})


@pytest.mark.parametrize("case", cases(CALLS))
def test_a_call_gives_what_numpy_gives(case):
    assert_same(*both(case))


@pytest.mark.parametrize("case", cases(FACTS))
def test_facts(case):
    ours, numpys = both(case)
    assert ours == numpys


@pytest.mark.parametrize(
    "case",
    cases("""
    xp.reshape(x.mT, (-1,), copy=False); xp.ones(2, device="cuda"); x.to_device("cuda")
    x.__array_namespace__(api_version="2020.01")
    """),
)
def test_refusals(case):
    with pytest.raises(ValueError, match=r"copy|cuda|2020"):
        next(both(case))


def test_other_libraries_keep_the_history():
    def function(x):
        xp = array_api_compat.array_namespace(x)
        rows = einops.rearrange(xp.sin(x), "a (b c) -> (c a) b", c=2)
        return einops.repeat(einops.reduce(rows, "n b -> b", "max"), "b -> b k", k=2)

    assert_same(function(gs.tensor(values(3, 4))), function(values(3, 4)))
    assert_derivatives(function, values(3, 4))
