"""What users see of a tensor: its methods, its repr, NumPy's view of it, and its types."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gradsmith as gs
from support.op_checks import as_list, assert_same, values

ROOT = Path(__file__).resolve().parents[2]
METHODS = {
    "all": [0, True],
    "any": [0, True],
    "argmax": [0, True],
    "argmin": [0, True],
    "argsort": [0, True, True],
    "broadcast_to": [(2, 2, 3)],
    "cumulative_prod": [1, True],
    "cumulative_sum": [1, True],
    "expand_dims": [1],
    "flip": [1],
    "log_softmax": [0],
    "logsumexp": [0, True],
    "moveaxis": [0, 1],
    "norm": [3, 0, True],
    "prod": [0, True],
    "repeat": [2, 1],
    "roll": [1, 1],
    "scatter_add": [[[1, 0, 1]], 2.0, 0],
    "softmax": [0],
    "sort": [0, True, True],
    "split": [[1], 1],
    "std": [0, 1, True],
    "swapaxes": [0, 1],
    "take": [[1], 1],
    "take_along_axis": [[[1, 0, 1]], 0],
    "tile": [(2, 1)],
    "topk": [1, 0, False],
    "tril": [1],
    "triu": [1],
    "var": [0, 1, True],
}


def defaults(function):
    parameters = list(inspect.signature(function).parameters.values())[1:]
    return [(parameter.name, np.ravel(parameter.default).tolist()) for parameter in parameters]


@pytest.mark.parametrize("name", METHODS)
def test_a_method_is_its_op(name):
    x, op = gs.tensor(values(2, 3)), getattr(gs, name)
    expected = [y.numpy() for y in as_list(op(x, *METHODS[name]))]
    assert_same(getattr(x, name)(*METHODS[name]), expected)
    assert defaults(getattr(gs.Tensor, name)) == defaults(op)


@pytest.mark.parametrize(
    ("x", "text"),
    [
        (gs.tensor(1.5), "tensor(1.5)"),
        (gs.arange(4).reshape(2, 2), "tensor([[0, 1],\n        [2, 3]])"),
        (gs.ones(2, gs.float32), "tensor([1., 1.], dtype=float32)"),
        (gs.ones(1, gs.bool), "tensor([ True])"),
        (gs.zeros((0, 2)), "tensor([], shape=(0, 2), dtype=float64)"),
        (gs.ones(1).requires_grad_(), "tensor([1.], requires_grad=True)"),
        (gs.ones(1).requires_grad_().flip(), "tensor([1.], grad_fn=<GradNodeFlipMid>)"),
    ],
)
def test_repr_reads_like_numpys(x, text):
    assert repr(x) == text


def test_a_long_repr_is_cut_short():
    assert "..." in repr(gs.zeros(5000))


def test_numpy_gets_a_read_only_view_or_a_copy_of_its_own():
    x = gs.tensor([1.0, 2.0])
    assert np.shares_memory(np.asarray(x), x.numpy())
    assert not np.asarray(x).flags.writeable
    np.array(x)[0] = 9
    assert x.tolist() == [1, 2]
    assert np.asarray(x, "float32").dtype == np.float32
    with pytest.raises(ValueError, match="copy"):
        np.asarray(x, "float32", copy=False)


PROGRAM = """
from typing import assert_type

import gradsmith as gs

x = gs.randn((2, 3), gs.float32)
assert_type(gs.concat([x, x], axis=1), gs.Tensor)
assert_type(gs.split(x, 2), list[gs.Tensor])
assert_type(gs.topk(x, 1), tuple[gs.Tensor, gs.Tensor])
assert_type((x @ x.T + 1).exp().var(0, correction=1).softmax(), gs.Tensor)
assert_type(x.topk(1), tuple[gs.Tensor, gs.Tensor])
gs.cocnat([x])  # type: ignore[attr-defined]
gs.var(x, axis="rows")  # type: ignore[arg-type]
x.logsumexpp()  # type: ignore[attr-defined]
x.norm(dim=0)  # type: ignore[call-arg]
"""


def test_a_type_checker_sees_ops_and_methods(tmp_path):
    """Under --strict an ignore that hides nothing is an error, so each mistake must be found."""
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    sources = os.pathsep.join(str(path.parents[1]) for path in ROOT.glob("*/gradsmith*/py.typed"))
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py"],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": sources},
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr
