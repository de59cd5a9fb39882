"""In-place ops and item assignment, directly and through views."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from support.layouts import LAYOUTS, grid_values, laid_out, strided_tensor
from support.tensors import leaf

OPERATORS = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("other", ["row", "itself", "own row"])
def test_in_place_equals_out_of_place(name, other):
    results = []
    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        x, row = leaf([[1.5, 2], [3, 4.25]]), leaf([0.5, 1.25])
        target = x + 0
        out = function(target, {"row": row, "itself": target, "own row": target[0]}[other])
        (out * [[1, 2], [3, 4]] + x + row).sum().backward()
        results.append([out.tolist(), x.grad.tolist(), row.grad.tolist()])
    assert out is target
    assert results[0] == results[1]


@settings(max_examples=60)
@given(
    shape=st.sampled_from([(), (0, 2), (3,), (13,), (5, 9), (9, 3), (4_099,), (301, 203)]),
    layouts=st.tuples(st.sampled_from(LAYOUTS[:-1]), st.sampled_from(LAYOUTS)),
    dtype=st.sampled_from(["float32", "float64"]),
    seed=st.integers(0, 2**32),
)
def test_every_element_is_edited_exactly_once(shape, layouts, dtype, seed):
    rng = np.random.default_rng(seed)
    x, y = (laid_out(rng, grid_values(rng, shape, dtype), layout) for layout in layouts)
    expected = x + y
    strided_tensor(x).add_(y)
    assert_array_equal(x, expected)


@pytest.mark.parametrize(
    ("target", "source"),
    [np.s_[1:, :-1], np.s_[:-1, 1:], np.s_[:, ::-1], np.s_[:, :1], np.s_[::2, 1::2]],
)
def test_overlapping_operands_are_read_before_they_are_written(target, source):
    expected = np.arange(100.0)
    x = gs.tensor(expected)
    x[target] += x[source]
    expected[target] += expected[source]
    assert_array_equal(x, expected)


VIEWS = {
    "all": lambda a: a,
    "T": lambda a: a.T,
    "reversed": lambda a: a[::-1],
    "row": lambda a: a[1],
    "column": lambda a: a[:, 2],
    "corner": lambda a: a[1:, :2],
    "view of a view": lambda a: a.T[::2][:, None, 0],
    "element": lambda a: a[2, 0, ...],
}
edits = st.tuples(
    st.sampled_from(["iadd", "imul", "isub", "assign", "assign picked", "assign masked"]),
    st.sampled_from(list(VIEWS)),
    st.sampled_from(["weight", "number", "own element", "itself"]),
)


def edited_sum(x, weight, program, transposed):
    """Runs on tensors and on arrays alike. The views are all made before the first edit."""
    base = (x.T if transposed else x) + 0
    views = {name: make(base) for name, make in VIEWS.items()}
    for action, name, source in program:
        view = views[name]
        value = {"weight": weight, "number": 0.5, "itself": view}.get(source, views["element"])
        if action == "assign picked":
            base[[0, 2, 0], [1, 1, 1]] = views["column"] if source == "itself" else value
        elif action == "assign masked":
            base[np.eye(3, dtype=bool)] = views["row"] + 0 if source == "itself" else value + 0
        elif action == "assign":
            view[...] = value
        else:
            getattr(operator, action)(view, value)
    weights = np.random.default_rng(0)
    return sum((view * weights.random(view.shape)).sum() for view in views.values()) + weight


@settings(max_examples=120)
@given(program=st.lists(edits, min_size=1, max_size=4), tracked=st.booleans(), flip=st.booleans())
def test_edits_through_views_match_complex_step_derivatives(program, tracked, flip):
    values = np.linspace(0.5, 1.5, 10)

    def on_arrays(flat):
        return edited_sum(flat[:9].reshape(3, 3), flat[9], program, flip)

    expected = [on_arrays(values + 1e-30j * step).imag / 1e-30 for step in np.eye(10)]
    x, weight = gs.tensor(values[:9].reshape(3, 3), requires_grad=tracked), leaf(values[9])
    total = edited_sum(x, weight, program, flip)
    assert total.item() == pytest.approx(on_arrays(values))
    total.backward()
    assert weight.grad.item() == pytest.approx(expected[9])
    if tracked:
        assert_allclose(x.grad.flatten(), expected[:9], atol=1e-12)


def test_a_leaf_is_edited_only_under_no_grad():
    x = leaf([1, 2])
    for edit in (lambda: x.add_(1), lambda: x[:1].mul_(2), lambda: x.__setitem__(0, 5)):
        with pytest.raises(gs.GradError, match=r"leaf.*no_grad"):
            edit()
    with gs.no_grad():
        x -= 1
        x[1] = 7
    assert (x.tolist(), x.is_leaf, x.requires_grad) == ([0, 7], True, True)


@pytest.mark.parametrize(
    ("make", "value", "error"),
    [
        (lambda: gs.tensor([1.0, 2.0]), np.ones((2, 2)), ValueError),
        (lambda: leaf([1, 2]) + 0, np.ones((2, 2)), ValueError),
        (lambda: gs.tensor([1, 2]), 0.5, TypeError),
        (lambda: gs.broadcast_to(gs.tensor([1.0, 2.0]), (2, 2)), 1, ValueError),
    ],
)
def test_an_edit_that_does_not_fit_changes_nothing(make, value, error):
    target = make()
    with pytest.raises(error, match="add_"):
        target.add_(value)
    assert_array_equal(target.numpy(), make().numpy())


def test_the_target_keeps_its_dtype():
    x, y = leaf([1, 2], "float32"), leaf([3, 4])
    target = (x + 0).mul_(y)
    target.sum().backward()
    assert (target.dtype, x.grad.dtype, y.grad.dtype) == ("float32", "float32", "float64")
    assert (x.grad.tolist(), y.grad.tolist()) == ([3, 4], [1, 2])
