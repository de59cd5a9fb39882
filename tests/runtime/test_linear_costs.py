"""Picks, edits and sparse sums in a loop cost what they touch. Work is counted, never timed."""

import sys
import tracemalloc

import numpy as np
import pytest

import gradsmith as gs

WIDTH = 256


def work_of(job):
    """The calls that `job` makes, and the bytes that it allocates, whether freed or not."""
    calls = allocated = before = 0

    def count(*_):
        nonlocal calls, allocated, before
        now, peak = tracemalloc.get_traced_memory()
        calls, allocated, before = calls + 1, allocated + max(peak - before, 0), now
        tracemalloc.reset_peak()

    tracemalloc.start()
    sys.setprofile(count)
    try:
        job()
    finally:
        sys.setprofile(None)
        tracemalloc.stop()
    return np.array([calls, allocated])


def assert_linear(job):
    job(2)
    small, large = work_of(lambda: job(8)), work_of(lambda: job(40))
    assert (large < 6 * small).all(), large / small


def sweep(xs):
    out, kept = gs.zeros(xs.shape), []
    for i in range(len(xs)):
        out[i] = out[i - 1] * 0 + xs[i]
        kept.append(out[i])
    return kept


def sweep_columns(xs):
    out, kept = gs.zeros(xs.shape[::-1]), []
    for i in range(len(xs)):
        out[:, i] += xs[i]
        kept.append(out[:, i])
    return kept


def sweep_by_arrays(xs):
    out = gs.zeros(xs.shape)
    for i in range(len(xs)):
        out[[i]] = xs[i]
    return [out]


def sweep_a_transposed_base(xs):
    out = xs.T.copy()
    for i in range(len(xs)):
        out.T[i][:] = xs[i]
    return [out]


def columns(xs):
    transposed = xs.T.copy()
    return [transposed[:, i] for i in range(len(xs))]


def each(pick):
    return lambda xs: [pick(xs, i) for i in range(len(xs))]


# Each gives every element of xs once.
JOBS = {
    "iteration": list,
    "columns": columns,
    "slices": each(lambda xs, i: xs[i : i + 1]),
    "arrays": each(lambda xs, i: xs[[i]]),
    "repeats": each(lambda xs, i: xs[[i, i]].mean(0)),
    "take": each(lambda xs, i: xs.take([i], 0)),
    "take from all": each(lambda xs, i: xs.take(np.arange(WIDTH) + i * WIDTH)),
    "take_along_axis": each(lambda xs, i: xs.take_along_axis(np.full((1, WIDTH), i), 0)),
    "a new view each time": each(lambda xs, i: xs.T[::-1][:, i]),
    "a new flat view each time": each(lambda xs, i: xs.reshape(-1)[i * WIDTH :][:WIDTH]),
    "dense embedding": each(lambda xs, i: gs.embedding([i], xs)),
    "sparse embedding": each(lambda xs, i: gs.embedding([i], xs, sparse=True)),
    "sweep": sweep,
    "sweep columns": sweep_columns,
    "sweep by arrays": sweep_by_arrays,
    "sweep a transposed base": sweep_a_transposed_base,
}


def dense(grad):
    return grad.to_dense() if isinstance(grad, gs.SelectedRows) else grad


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", JOBS)
def test_a_loop_over_rows_is_linear(name, order):
    def job(rows):
        xs = gs.full((rows, WIDTH), 2.0).requires_grad_()
        total = sum((part**3).sum() for part in JOBS[name](xs))
        if order == 2:
            total = dense(gs.grad(total, xs, create_graph=True)[0]).sum()
        total.backward()
        assert (dense(xs.grad).numpy() == 12).all()  # both 3 * x**2 and 6 * x

    assert_linear(job)


def test_sparse_lookups_in_many_graphs_are_linear():
    def job(lookups):
        table = gs.ones((8, WIDTH), requires_grad=True)
        for _ in range(lookups):
            gs.embedding([1, 5, 1], table, sparse=True).sum().backward()
            assert table.grad.shape == (8, WIDTH)
        assert table.grad.rows.tolist() == [1, 5, 1] * lookups

    assert_linear(job)


@pytest.mark.parametrize("pick", [lambda xs, i: xs[i], lambda xs, i: gs.embedding([i], xs)])
def test_a_backward_pass_for_each_row_is_linear(pick):
    def job(rows):
        xs = gs.ones((rows, WIDTH), requires_grad=True)
        for i in range(rows):
            pick(xs, i).sum().backward()
        assert (xs.grad.numpy() == 1).all()

    assert_linear(job)


def test_an_edited_window_keeps_no_arrays():
    u, k = gs.zeros((256, 256)), gs.tensor(1.0, requires_grad=True)
    tracemalloc.start()
    for _ in range(20):
        u[1:-1, 1:-1] += k
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < u.numpy().nbytes / 4
    u.sum().backward()
    assert k.grad.item() == 20 * 254 * 254
