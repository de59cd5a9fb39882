"""Gradients of picks and edits, as everything that looks at them sees them."""

import copy
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import s_
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose

import gradsmith as gs
from support.tensors import leaf

BASES = {
    "rows": lambda: np.zeros((3, 4)),
    "columns": lambda: np.zeros((4, 3)).T,
    "reversed": lambda: np.zeros((3, 4))[::-1, ::-1],
    "gaps": lambda: np.zeros((7, 9))[1::2, 7:0:-2],
    "gaps between columns": lambda: np.zeros((4, 5))[:, 1:4].T,
}
VIEWS = [
    lambda xp, a: a,
    lambda xp, a: a.T,
    lambda xp, a: a[::-1, 1:],
    lambda xp, a: a[1][:, None],
    lambda xp, a: a.T[::-2, :2],
    lambda xp, a: a.reshape(3, 2, 2)[..., 1],
]
KEYS = [s_[...], s_[1], s_[:, 0], s_[-1, 0], s_[[0, 1, 0]], s_[[1, 1], [0, 0]], s_[None, :0]]
steps = st.tuples(
    st.sampled_from(["set", "iadd", "imul", "read", "keep"]),
    st.integers(0, len(VIEWS) - 1),
    st.integers(0, len(KEYS) - 1),
)


def run(xp, base, x, program):
    """Runs on tensors and on arrays alike."""
    base[...] = x * x
    kept, total = [xp.broadcast_to(base[0], (2, 4)), base[:0]], 0
    for action, view, key in program:
        view, key = VIEWS[view](xp, base), KEYS[key]
        value = kept[-1].sum() * 0.1 + x[1, 2]
        if action == "set":
            view[key] = value * x[0, 0]
        elif action == "read":
            total = total + ((view[key] + 0) ** 2).sum()
        elif action == "keep":
            kept.append(view)
        else:
            view[key] = getattr(operator, action)(view[key], value)
    weights = np.random.default_rng(0)
    return total + sum((view**2 * weights.random(view.shape)).sum() for view in [*kept, base])


def strided_tensor(array):
    """A tensor with the array's strides, which DLPack cannot always carry."""
    made = gs.zeros(())
    made._data = array
    return made


@settings(max_examples=80, deadline=None)
@given(program=st.lists(steps, max_size=5), layout=st.sampled_from(list(BASES)))
def test_edits_and_picks_have_their_derivatives_in_any_layout(program, layout):
    point, direction = np.random.default_rng(1).uniform(0.5, 1, (2, 3, 4))

    def on_tensors(x):
        return run(gs, strided_tensor(BASES[layout]()), x, program)

    def slopes(x):
        units = np.eye(12).reshape(12, 3, 4)
        values = [run(np, np.zeros((3, 4), complex), x + 1e-30j * u, program) for u in units]
        return np.imag(values).reshape(3, 4) / 1e-30

    expected = slopes(point)
    size = np.abs(expected).max()
    assert_allclose(gs.value_and_grad(on_tensors)(point)[1], expected, atol=1e-12 * size)
    _, pushed = gs.jvp(on_tensors, (point,), (direction,))
    assert pushed.item() == pytest.approx((expected * direction).sum())
    x = leaf(point)
    (first,) = gs.grad(on_tensors(x), x, create_graph=True)
    first.backward(direction)
    second = (slopes(point + 1e-6 * direction) - slopes(point - 1e-6 * direction)) / 2e-6
    assert_allclose(x.grad.numpy(), second, rtol=1e-5, atol=1e-7 * size)


def test_third_derivatives():
    x = leaf([1, 2, 3])
    out = x * 1
    out[[0, 0]] = x[1:] ** 2
    out[1:] *= x[0]
    total = (out**2).sum()  # x2**4 + x0**2 * (x1**2 + x2**2)
    for index in (2, 0):
        total = gs.grad(total, x, create_graph=True)[0][index]
    assert gs.grad(total, x)[0].tolist() == [12, 0, 4]


def swept():
    w, out, kept = leaf([1, 2]), gs.zeros((3, 2)), []
    for i in range(3):
        out[i] = out[i - 1] + w
        kept.append(out[i])
    return w, out, kept


@pytest.mark.parametrize("create_graph", [False, True])
def test_hooks_and_grad_see_dense_gradients(create_graph):
    w, out, kept = swept()
    seen = []
    out.retain_grad()
    out.register_hook(lambda grad: seen.append(grad.tolist()))
    kept[0].retain_grad()
    total = (kept[0] * 5 + kept[2]).sum()
    found = gs.grad(total, [out, kept[0], w], None, True, create_graph)
    total.backward(create_graph=create_graph)
    expected = [[[5, 5], [0, 0], [1, 1]], [5, 5], [8, 8]]
    assert [grad.tolist() for grad in found] == expected
    assert [tensor.grad.tolist() for tensor in (out, kept[0], w)] == expected
    assert seen == [expected[0]] * 2


def test_retain_grad_follows_a_view_through_edits():
    base = leaf([1, 2]) * 1
    view = base[:1]
    view.retain_grad()
    base *= 3
    base[1] = 0
    (view * 7).backward()
    assert view.grad.tolist() == [7]


def test_an_outdated_view_is_a_tensor_like_any_other():
    w, _, kept = swept()
    with gs.no_grad():
        assert kept[0].requires_grad
    assert copy.deepcopy(kept[1].detach()).tolist() == [2, 4]
    (kept[0] + gs.stack(kept[1:2])[0]).sum().backward()
    assert w.grad.tolist() == [3, 3]


@pytest.mark.parametrize("every", [None, 2])
def test_a_loop_may_be_the_first_to_use_an_outdated_view(every):
    w, _, kept = swept()
    _, total = gs.while_loop(
        lambda i, total: i < 5, lambda i, total: (i + 1, total + kept[1]), (0, gs.zeros(2)), every
    )
    total.sum().backward()
    assert w.grad.tolist() == [10, 10]


def test_watchers_leave_the_gradient_as_it_is():
    with gs.detect_anomaly(), gs.profiler.Profiler(record_shapes=True, profile_memory=True):
        w, _, kept = swept()
        (first,) = gs.grad(sum((row**2).sum() for row in kept), w, create_graph=True)
        first.sum().backward()
    assert (first.tolist(), w.grad.tolist()) == ([28, 56], [28, 28])


def test_detect_anomaly_finds_a_nan_in_a_pick():
    with gs.detect_anomaly(), pytest.raises(gs.GradError, match="GradNodeSliceMid made NaN"):
        leaf([1, 2])[:1].backward([np.nan])


@pytest.mark.parametrize("seen_by", [None, "hook", "grad"])
def test_a_pick_from_a_large_view_passes_each_view_that_is_watched(seen_by):
    x = leaf(np.ones((64, 64)))
    middle = x.T
    total = (middle[::-1][[1, 1]] * np.arange(64)).sum()
    expected = np.zeros((64, 64))
    expected[:, -2] = 2 * np.arange(64)
    if seen_by == "hook":
        middle.register_hook(lambda grad: grad * 3)
        expected *= 3
    found = gs.grad(total, [x, middle] if seen_by == "grad" else [x])
    assert found[0].tolist() == expected.tolist()
    assert seen_by != "grad" or found[1].tolist() == expected.T.tolist()


@pytest.mark.parametrize("hold", [lambda g: g, gs.Tensor.detach, gs.Tensor.numpy, lambda g: g[:]])
def test_a_later_pass_leaves_a_gradient_that_was_read_as_it_is(hold):
    x = leaf([1, 2])
    x[0].backward()
    held = hold(x.grad)
    x[1].backward()
    x[1].backward()
    assert (held.tolist(), x.grad.tolist()) == ([1, 0], [1, 2])


def test_a_seed_is_never_edited():
    out, seed = leaf([1, 2]) * 1, gs.tensor([3.0, 4.0])
    out[0] = 0
    out.backward(seed)
    assert seed.tolist() == [3, 4]


@pytest.mark.parametrize("uses", [1, 2])
@pytest.mark.parametrize("key", [s_[:], s_[..., :], s_[None, :]], ids=["first", "last", "new"])
@pytest.mark.parametrize("shape", [(200,), (120, 1, 120)])
def test_many_picks_by_a_narrow_array_with_negative_items(shape, key, uses):
    picks = np.random.default_rng(0).integers(-120, 120, (2, 1100), np.int8)
    key = (*key[:-1], picks) if isinstance(key, tuple) else picks
    x, expected = leaf(np.zeros(shape)), np.zeros(shape)
    sum(x[key].sum() for _ in range(uses)).backward()
    np.add.at(expected, key, uses)
    assert_allclose(x.grad.numpy(), expected)


TERMS = 2_000_000
PICKS = {
    "index": lambda w, ids: w[ids],
    "index of a column": lambda w, ids: w[ids, 0],
    "index of a view": lambda w, ids: w.T[:, ids],
    "take": lambda w, ids: w.take(ids, 0),
    "take_along_axis": lambda w, ids: w.take_along_axis(ids[:, None], 0),
    "dense embedding": lambda w, ids: gs.embedding(ids, w),
    "sparse embedding": lambda w, ids: gs.embedding(ids, w, sparse=True),
    "sparse plus dense": lambda w, ids: gs.embedding(ids, w, sparse=True) + w[0] * 0,
}


@pytest.mark.parametrize("name", PICKS)
def test_many_float32_terms_on_one_place_add_up_as_sum_does(name):
    w = gs.ones((2, 1), "float32", requires_grad=True)
    (PICKS[name](w, np.zeros(TERMS, int)) * 0.1).sum().backward()
    if name == "sparse embedding":
        assert w.grad.merge().value.item() == pytest.approx(200_000, rel=1e-6)
        assert_allclose(w.grad.to_dense().numpy().ravel(), [200_000, 0], rtol=1e-6)
    else:
        assert_allclose(w.grad.numpy().ravel(), [200_000, 0], rtol=1e-6)


@pytest.mark.parametrize("lazy", [False, True])
def test_an_optimizer_adds_up_sparse_terms_as_sum_does(lazy):
    w = gs.zeros((2, 1), "float32", requires_grad=True)
    w.grad = gs.SelectedRows(np.zeros(TERMS, int), np.full((TERMS, 1), 0.1, "float32"), 2)
    gs.optim.SGD([w], 1.0, lazy_mode=lazy).step()
    assert_allclose(w.numpy().ravel(), [-200_000, 0], rtol=1e-6)


def step_of_sgd(x):
    x.grad = gs.ones(x.shape)
    gs.optim.SGD([x.requires_grad_()], 1.0).step()


EDITS = {
    "add_": lambda x: x.add_(np.arange(x.size).reshape(x.shape)),
    "recorded": lambda x: x.add_(leaf(1)),
    "assignment": lambda x: x.__setitem__(0, 1),
    "assignment by array": lambda x: x.__setitem__([0], 1),
    "through a view": lambda x: x[0, 0].add_(1),
    "copy_": lambda x: x.copy_(1),
    "rows": lambda x: x.__iadd__(gs.SelectedRows([0], np.ones((1, x.shape[1])), len(x))),
    "optimizer": step_of_sgd,
}


@pytest.mark.parametrize("strides", [(0, 8), (8, 0), (8, 8), (-8, 16), (32, 48)])
@pytest.mark.parametrize("edit", EDITS)
def test_a_tensor_whose_elements_overlap_cannot_be_edited(edit, strides):
    memory = np.zeros(40)
    x = gs.from_dlpack(as_strided(memory[4:], (4, 3), strides))
    with pytest.raises(ValueError, match=r"share memory.*edit a copy"):
        EDITS[edit](x)
    assert not memory.any()


def test_interleaved_axes_that_do_not_overlap_can_be_edited():
    x, w = gs.from_dlpack(as_strided(np.zeros(8), (3, 2), (16, 24))), leaf(2)
    x += np.arange(6).reshape(3, 2)
    x[0] = w
    x.sum().backward()
    assert (x.tolist(), w.grad.item()) == ([[2, 2], [2, 3], [4, 5]], 2)
    with pytest.raises(gs.GradError, match="interleave"):
        x[1:].add_(w)
