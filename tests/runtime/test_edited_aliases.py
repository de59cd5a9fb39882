"""An edit leaves no tensor with a history that gives other values than it has."""

import itertools

import pytest

import gradsmith as gs
from support.interrupts import interrupted
from support.tensors import leaf

EDITS = {
    "mul_": lambda v, w: v.mul_(w),
    "item": lambda v, w: v.__setitem__(0, w),
    "array of items": lambda v, w: v.__setitem__([0], w),
    "view": lambda v, w: v.reshape(1, -1).add_(w),
}
edits = pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)


@edits
@pytest.mark.parametrize("w", [leaf(3.0), 3.0])
def test_a_view_made_under_no_grad_is_edited_only_there(edit, w):
    y = leaf([1, 2]) * 1
    with gs.no_grad():
        v = y[:1]
    with pytest.raises(gs.GradError, match="made under no_grad"):
        edit(v, w)
    assert y.tolist() == [1, 2]
    with gs.no_grad():
        edit(v, w)
    assert y[0].item() >= 3


@edits
def test_such_a_view_of_a_leaf_takes_only_constants(edit):
    x = leaf([1, 2])
    with gs.no_grad():
        v = x[:1]
    with pytest.raises(gs.GradError, match="made under no_grad"):
        edit(v, leaf(3.0))
    edit(v, 3.0)
    assert x.is_leaf and x[0].item() >= 3


@edits
@pytest.mark.parametrize("alias", [lambda y: y.detach(), lambda y: y[:1].detach()[:].detach()])
def test_a_recorded_edit_through_detach_outdates_the_history(edit, alias):
    x, w = leaf([1, 2]), leaf(3.0)
    y = x * 1
    before, view, detached = y + 0, y[:1], alias(y)
    edit(detached, w)
    for outdated, by in itertools.product([y, view], [x, w]):
        with pytest.raises(gs.GradError, match=r"through its detach\(\)"):
            gs.grad(outdated.sum(), by, retain_graph=True)
    assert gs.grad(before.sum(), x)[0].tolist() == [1, 1]
    assert gs.grad(detached[0], w)[0].item() == 1


def test_detach_still_takes_constants_and_updates_a_leaf():
    x = leaf([1.2, 2.2])
    y = x * 1
    y.detach().copy_(gs.round(y.detach()))
    assert gs.grad((y * y).sum(), x)[0].tolist() == [2, 4]
    x.detach().copy_(y * 2)
    assert x.is_leaf and x.tolist() == [2, 4]


@edits
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # in a finalizer
def test_ctrl_c_leaves_an_edit_whole_or_not_begun(edit):
    for moment in itertools.count():
        w, y = leaf(3.0), leaf([1, 2]) * 1
        view = y[:1]
        was_interrupted = interrupted(lambda: edit(y, w), moment, at="call")  # noqa: B023
        for tensor in (y, view):
            (slope,) = gs.grad(tensor[0], w, retain_graph=True, allow_unused=True)
            assert (slope is None) == (tensor[0].item() == 1), moment
        if not was_interrupted:
            break
