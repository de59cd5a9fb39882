"""A sum of SelectedRows is joined when it is read, which nothing may reveal."""

import pickle

import gradsmith as gs
from support.tensors import leaf


def rows_of(value, row=0):
    return gs.SelectedRows([row], value, 3)


def test_a_sum_does_not_see_later_edits_of_its_terms():
    one, other = rows_of([[1.0]]), rows_of([[2.0]], 2)
    both = one + other
    twice = both + both
    one.value.mul_(0)
    both.value.mul_(10)
    assert both.value.tolist() == [[10], [20]]
    assert pickle.loads(pickle.dumps(twice)).to_dense().tolist() == [[2], [0], [4]]


def test_a_sum_has_the_history_of_the_mode_in_which_it_was_made():
    value = leaf([[1]])
    recorded = rows_of(value) + rows_of(value)
    with gs.no_grad():
        unrecorded = recorded + recorded
        assert recorded.value.requires_grad
    assert not unrecorded.value.requires_grad
    recorded.to_dense().sum().backward()
    assert value.grad.item() == 2


def test_a_long_sum_of_mixed_dtypes():
    total = rows_of(gs.ones((1, 1), "float32"))
    for _ in range(3000):
        total = total + rows_of(gs.ones((1, 1), "float32"))
    total = total + rows_of([[0.1]], 1)
    assert total.dtype == "float64"
    assert total.to_dense().tolist() == [[3001], [0.1], [0]]
