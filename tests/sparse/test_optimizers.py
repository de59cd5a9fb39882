import functools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from gradsmith import nn, optim

OPTIMIZERS = {
    "sgd": functools.partial(optim.SGD, lr=0.1, weight_decay=0.01),
    "momentum": functools.partial(optim.SGD, lr=0.1, momentum=0.9, dampening=0.2),
    "nesterov": functools.partial(optim.SGD, lr=0.1, momentum=0.9, nesterov=True),
    "adagrad": functools.partial(optim.Adagrad, lr=0.1, initial_accumulator_value=0.5),
    "adam": functools.partial(optim.Adam, lr=0.1),
    "amsgrad": functools.partial(optim.Adam, lr=0.1, amsgrad=True),
    "adamw": functools.partial(optim.AdamW, lr=0.1, weight_decay=0.1),
}
each_optimizer = pytest.mark.parametrize("make", OPTIMIZERS.values(), ids=OPTIMIZERS)


def trained(make, batches, *, sparse, clip=None, set_to_none=True, **options):
    gs.manual_seed(0)
    layer = nn.Embedding(12, 3, padding_idx=11, sparse=sparse)
    start = layer.weight.numpy().copy()
    optimizer = make(layer.parameters(), **options)
    for ids in batches:
        optimizer.zero_grad(set_to_none)
        gs.sin(layer(np.array(ids, np.int64))).sum().backward()
        assert isinstance(layer.weight.grad, gs.SelectedRows) == sparse
        if clip:
            clip(layer.parameters())
        optimizer.step()
    return start, layer.weight.numpy()


BATCHES = [[3, 1, 3, 11], [5], [], [1, 1, 1, 7], [3, 5]]


@each_optimizer
@pytest.mark.parametrize("set_to_none", [True, False])
def test_a_sparse_gradient_ends_at_the_dense_result(make, set_to_none):
    start, dense = trained(make, BATCHES, sparse=False)
    assert not np.allclose(start, dense)
    assert_array_equal(trained(make, BATCHES, sparse=True, set_to_none=set_to_none)[1], dense)


@each_optimizer
def test_lazily_the_listed_rows_move_as_if_dense_and_no_others(make):
    batches, listed = [[3, 1, 3], [1, 3], [3, 1, 1]], [1, 3]
    start, lazy = trained(make, batches, sparse=True, lazy_mode=True)
    expected = start.copy()
    expected[listed] = trained(make, batches, sparse=False)[1][listed]
    assert_array_equal(lazy, expected)


def test_a_row_that_joins_late_starts_from_the_initial_state():
    make = OPTIMIZERS["adagrad"]
    lazy = trained(make, BATCHES, sparse=True, lazy_mode=True)[1]
    assert_array_equal(lazy, trained(make, BATCHES, sparse=False)[1])


@pytest.mark.parametrize(
    "clip",
    [
        lambda params: optim.clip_grad_norm_(params, 0.5),
        lambda params: optim.clip_grad_norm_(params, 0.5, norm_type=np.inf),
        lambda params: optim.clip_grad_value_(params, 0.7),
    ],
)
def test_clipping_adds_repeats_first(clip):
    make = OPTIMIZERS["sgd"]
    dense = trained(make, BATCHES, sparse=False, clip=clip)[1]
    assert not np.allclose(dense, trained(make, BATCHES, sparse=False)[1])
    assert_allclose(trained(make, BATCHES, sparse=True, clip=clip)[1], dense, rtol=1e-6)


def test_a_lazy_step_allocates_nothing_of_the_tables_size():
    layer = nn.Embedding(200_000, 16, sparse=True)
    optimizer = optim.Adam(layer.parameters(), lazy_mode=True)

    def step():
        optimizer.zero_grad()
        layer(np.arange(0, 200_000, 400)).sum().backward()
        optim.clip_grad_norm_(layer.parameters(), 1.0)
        optimizer.step()

    step()  # makes the state
    tracemalloc.start()
    try:
        step()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # Less than even one byte for each row would be too strict; one float for each is not.
    assert 500 * 16 * 4 < peak < 200_000 * 4


def test_lazy_state_is_saved_and_resumed(tmp_path):
    def run(stop_after):
        weight = nn.Parameter(np.ones((6, 2), np.float32))
        optimizer = optim.Adam([weight], lazy_mode=True)
        for number, ids in enumerate([[1], [2, 1], [4], [1]]):
            if number == stop_after:
                gs.save(optimizer.state_dict(), tmp_path / "state")
                optimizer = optim.Adam([weight])
                optimizer.load_state_dict(gs.load(tmp_path / "state"))
            optimizer.zero_grad()
            gs.embedding(ids, weight, sparse=True).sum().backward()
            optimizer.step()
        return weight.numpy()

    assert_array_equal(run(stop_after=2), run(stop_after=None))
