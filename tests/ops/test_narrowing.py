"""An integer is stored and carried exactly, or refused."""

import numpy as np
import pytest

import gradsmith as gs

WRITES = {
    "slice": lambda x, value: x.__setitem__(slice(None), value),
    "array": lambda x, value: x.__setitem__([0], value),
    "mask": lambda x, value: x.__setitem__(x == 0, value),
    "copy_": lambda x, value: x.copy_(value),
    "view": lambda x, value: x[:1].fill_(value),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize(
    ("dtype", "bad", "good"),
    [
        ("int32", np.array([2**32 + 5]), 2**31 - 1),
        ("int32", -(2**31) - 1, -(2**31)),
        ("uint8", -1, 255),
        ("int64", np.uint64(2**63), np.uint64(2**63 - 1)),
        ("int64", 2.0**63, -(2.0**63)),
        ("int32", np.nan, 2.7),
    ],
)
def test_a_value_that_does_not_fit_is_not_assigned(write, dtype, bad, good):
    x = gs.zeros(1, dtype)
    with pytest.raises(OverflowError, match=f"do not fit {dtype}"):
        write(x, bad)
    assert x.item() == 0
    write(x, good)
    assert x.item() == int(good)


def test_a_wider_result_does_not_wrap_in_place():
    x = gs.tensor([1], "int32")
    with pytest.raises(OverflowError, match=r"add_: .* int32"):
        x += gs.tensor([2**32 + 5])
    x += gs.tensor([5])
    assert x.tolist() == [6]


def test_a_state_that_does_not_fit_is_not_loaded():
    module = gs.nn.Module()
    module.register_buffer("n", gs.tensor([0], "int32"))
    with pytest.raises(ValueError, match="n has values that do not fit int32"):
        module.load_state_dict({"n": np.array([2**32 + 5])})
    module.load_state_dict({"n": np.array([5])})
    assert module.n.tolist() == [5]


@pytest.mark.parametrize(
    "call",
    [
        "max(x)",
        "min(x)",
        "maximum(x, x)",
        "minimum(x, 2**60)",
        "maximum(x, np.int64(0))",
        "where(x > 0, x, x)",
        "clip(x, 0, None)",
        "abs(x)",
        "add(x, 0)",
        "sum(x)",
        "sum(np.uint64([2**53, 1]))",
        "sum(np.uint64([2**52, 2**52, 1]))",
        "prod(x)",
        "cumulative_sum(x)",
        "sort(x)",
        "topk(x, 1)[0]",
        "take(x, 0)",
        "concat([x])",
        "stack([x])",
        "pad(x, 0)",
        "tril(x)",
        "scatter_add(x, [0], np.uint64([0]))",
        "matmul(x, np.uint64([1]))",
    ],
)
def test_uint64_is_not_rounded(call):
    names = {**vars(gs), "np": np, "x": gs.tensor([2**53 + 1], "uint64")}
    try:
        assert int(eval(call, names).item()) == 2**53 + 1
    except OverflowError as error:
        assert "astype" in str(error)


def test_uint64_that_loses_nothing_is_taken():
    x = gs.tensor([3, 2**60], "uint64")
    assert gs.max(x).item() == 2**60 and gs.sum(x[:1]).item() == 3
    assert gs.logical_and(np.uint64([2**53 + 1, 0]), 1).tolist() == [True, False]
    assert (gs.tensor([2**53 + 1], "uint64") * 0.5).item() == 2.0**52
