"""The counter of the bytes held in tensor wrappers."""

import gc
import tracemalloc

import numpy as np
import pytest

import gradsmith as gs
from gradsmith.profiler import Profiler
from support.profiles import transformer_trainer


def array_bytes():
    """As NumPy reports its allocations to tracemalloc."""
    gc.collect()
    traces = tracemalloc.take_snapshot().traces
    return sum(trace.size for trace in traces if trace.domain == np.lib.tracemalloc_domain)


def totals(profiler):
    return [total for _, total in profiler.wrapper_memory().samples]


def test_the_counter_agrees_with_what_the_transformer_allocates():
    train, model = transformer_trainer()
    train()
    ids = np.zeros((16, 64), np.int64)
    tracemalloc.start()
    try:
        with Profiler(profile_memory=True) as profiler:
            loss = gs.cross_entropy(model(ids).reshape(-1, 128), ids.reshape(-1))
            kept = array_bytes()
            loss.backward()
    finally:
        tracemalloc.stop()
    # Wrappers hold these too, but they were allocated before.
    weights = sum(
        parameter.numpy().nbytes
        for name, parameter in model.named_parameters()
        if name.endswith("weight") and not name.startswith(("tokens", "positions"))
    )
    memory = profiler.wrapper_memory()
    assert kept > 4_000_000
    assert memory.peak == pytest.approx(kept + weights, rel=0.002)
    assert sum(holder.nbytes for holder in memory.at_peak) == memory.peak
    assert totals(profiler)[-1] == 0


def test_a_buffer_counts_once_and_whole():
    x = gs.ones(1000, requires_grad=True)
    with Profiler(profile_memory=True) as profiler:
        loss = (gs.sin(x[:10]) + gs.cos(x[10:20])).sum() + gs.exp(x[:50]).sum()
        loss.backward()
    assert totals(profiler) == [0, 8000, 8400, 8000, 0]
    assert profiler.wrapper_memory().at_peak == [
        ("GradNodeSinMid", 1, 8000),
        ("GradNodeExpMid", 1, 400),
        ("GradNodeCosMid", 1, 0),
    ]


def test_bytes_go_when_a_graph_is_dropped_or_cleared_and_not_while_it_is_retained():
    x = gs.ones(10, requires_grad=True)
    with Profiler(profile_memory=True) as profiler:
        gs.exp(x)
        cleared = gs.exp(x[:5])
        cleared.grad_fn.clear_tensor_wrappers()
        retained = gs.exp(x[:1])
        retained.backward(retain_graph=True)
    del retained
    assert totals(profiler) == [0, 80, 0, 40, 0, 8]
