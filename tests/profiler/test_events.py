"""What is recorded, and how it nests."""

import asyncio
import itertools
import os
import threading
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gradsmith as gs
from gradsmith.profiler import Event, Profiler, RecordEvent, TracerEventType
from gradsmith.profiler.events import nested
from support.profiles import leaf, names, profile_transformer, transformer_trainer


@pytest.fixture(scope="module")
def transformer():
    return profile_transformer()


def graph_of(tensor):
    nodes, stack = set(), [tensor.grad_fn]
    while stack:
        if (node := stack.pop()) is not None and node not in nodes:
            nodes.add(node)
            stack += [following for following, _ in node.next_functions]
    return nodes


def assert_self_times_add_up(events):
    """From the intervals alone, without the profiler's own `parent`."""
    for outer in events:
        assert outer.self_ns >= 0
        inside = 0
        for event in events:
            if event.thread == outer.thread and outer.start_ns <= event.start_ns < outer.end_ns:
                if event.end_ns <= outer.end_ns:
                    inside += event.self_ns
                else:
                    assert event.start_ns == outer.start_ns, "they overlap in part"
        assert inside == outer.duration_ns


def test_each_node_of_the_transformer_is_its_class_name_and_grad_node():
    _, model = transformer_trainer()
    loss = model(np.zeros((2, 8), np.int64)).sum()
    expected = Counter(f"{type(node).__name__} grad_node" for node in graph_of(loss))
    with Profiler() as profiler:
        loss.backward()
    assert Counter(names(profiler, "GradNode")) == expected
    assert "GradNodeLinearMid grad_node" in expected


def test_self_times_of_the_transformer_add_up(transformer):
    assert len(transformer.events()) > 500
    assert_self_times_add_up(transformer.events())


def test_each_thread_has_its_own_track(transformer):
    passes = Counter(event.thread for event in transformer.events() if event.name == "backward")
    assert passes.pop(threading.get_native_id()) == 2
    assert list(passes.values()) == [1, 1]
    assert names(transformer, "Optimization") == ["Adam.step"] * 4


def test_a_users_ops_appear():
    ops = gs.define_ops(
        "- {op: twice, args: (Tensor x), invoke: 'add(x, x)'}\n"
        "- {op: flipped, args: (Tensor x), kernel: {func: 'numpy:flip'}, backward: flipped_grad}\n"
        "- backward_op: flipped_grad\n"
        "  forward: flipped (Tensor x) -> Tensor(out)\n"
        "  args: (Tensor out_grad)\n"
        "  output: Tensor(x_grad)\n"
        "  invoke: flipped(out_grad)\n"
    )
    with Profiler() as profiler:
        ops.flipped(ops.twice(leaf())).backward([1.0, 1.0])
    assert [(event.name, event.parent.name) for event in profiler.events()[1:6]] == [
        ("twice dygraph", "ProfileStep#0"),
        ("add dygraph", "twice dygraph"),
        ("flipped dygraph", "ProfileStep#0"),
        ("backward", "ProfileStep#0"),
        ("GradNodeFlippedMid grad_node", "backward"),
    ]


def test_an_op_and_its_private_half_are_one_event_that_leads_to_the_node():
    with Profiler() as profiler:
        gs.gelu(leaf()).backward([1.0, 1.0])
    [op] = [event for event in profiler.events() if event.name == "gelu dygraph"]
    linked = [event.name for event in profiler.events() if event.node == op.node]
    assert linked == ["gelu dygraph", "GradNodeGeluMid grad_node"]


def test_an_edit_stays_in_place():
    x = gs.tensor([1.0, 2.0])
    with Profiler() as profiler:
        x += 1
    assert names(profiler, "Operator") == ["add_ dygraph"]
    assert x.tolist() == [2, 3]


def test_shapes_and_bytes():
    x, y = gs.ones((3, 4), requires_grad=True), gs.ones(4)
    with Profiler(record_shapes=True) as profiler:
        product = x * y
        product.reshape(12)
        gs.concat([x, x])
        gs.zeros(5)
        product.backward(np.ones((3, 4)))
    found = {event.name: (event.shapes, event.bytes_moved) for event in profiler.events()}
    assert found["multiply dygraph"] == (((3, 4), (4,)), 8 * (12 + 4 + 12))
    assert found["reshape dygraph"] == (((3, 4),), 0)
    assert found["concat dygraph"] == (((3, 4), (3, 4)), 8 * 48)
    assert found["zeros dygraph"] == (None, 8 * 5)
    assert found["GradNodeMultiplyMid grad_node"] == (((3, 4),), 8 * (12 + 4 + 12))


def test_loops_sparse_gradients_and_second_derivatives():
    table = gs.ones((5, 2), requires_grad=True)
    with Profiler(record_shapes=True, profile_memory=True) as profiler:
        rows = gs.embedding([1, 3], table, sparse=True)
        _, out = gs.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, gs.sin(h)), (0, rows), 2)
        (slope,) = gs.grad(out.sum(), rows, create_graph=True)
        slope.sum().backward()
    assert isinstance(table.grad, gs.SelectedRows)
    assert {"GradNodeWhileMid grad_node", "GradNodeCosMid grad_node"} <= set(names(profiler))
    assert_self_times_add_up(profiler.events())


def test_anomalies_are_found_while_recording_and_only_if_asked_for():
    with Profiler():
        gs.sqrt(leaf(-1.0)).backward()
        with gs.detect_anomaly(), pytest.raises(gs.GradError, match="GradNodeSqrtMid made"):
            gs.sqrt(leaf(0.0)).backward()


def test_an_exception_ends_its_ranges():
    with pytest.raises(ValueError, match="add"), Profiler() as profiler:
        with pytest.raises(ZeroDivisionError), RecordEvent("caught"):
            x = gs.exp(leaf(1.0))
            x.register_hook(lambda grad: 1 / 0)
            x.backward()
        with RecordEvent("escapes"):
            gs.add(gs.ones(2), gs.ones(3))
    parents = {event.name: event.parent.name for event in profiler.events()[1:]}
    assert parents["caught"] == parents["escapes"] == "ProfileStep#0"
    assert parents["backward"] == "caught"
    assert_self_times_add_up(profiler.events())


def test_record_event_decorates_functions_generators_and_coroutines():
    @RecordEvent("count")
    def count(n):
        return n and 1 + count(n - 1)

    @RecordEvent("generate")
    def generate():
        yield gs.ones(1)

    @RecordEvent("wait")
    async def wait():
        await asyncio.sleep(0)
        return gs.zeros(1)

    async def both():
        return await asyncio.gather(wait(), wait())

    with Profiler() as profiler:
        assert count(2) == 2
        assert len(list(generate())) == 1
        assert len(asyncio.run(both())) == 2
    parents = {event.name: event.parent.name for event in profiler.events()[1:]}
    assert (parents["ones dygraph"], parents["zeros dygraph"]) == ("generate", "wait")
    assert names(profiler).count("count") == 3
    assert_self_times_add_up(profiler.events())


def test_a_range_that_crosses_steps_is_cut_and_the_steps_are_not():
    with Profiler() as profiler:
        with RecordEvent("epoch"):
            profiler.step()
            profiler.step()
        RecordEvent("never ended").begin()
    assert names(profiler, "ProfileStep") == [f"ProfileStep#{k}" for k in range(3)]
    pieces = [event for event in profiler.events() if event.name == "epoch"]
    assert [piece.parent.name for piece in pieces] == names(profiler, "ProfileStep")
    assert all(a.end_ns == b.start_ns for a, b in itertools.pairwise(pieces))
    assert profiler.events()[-1].end_ns == pieces[-1].parent.end_ns


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 30)), max_size=8))
def test_any_ranges_nest_and_keep_their_time(spans):
    kind = TracerEventType.UserDefined
    events = nested(Event(str(k), kind, *span, thread=1) for k, span in enumerate(spans))
    ticks = {k: [] for k in range(len(spans))}
    for event in events:
        ticks[int(event.name)] += range(event.start_ns, event.end_ns)
        assert event.self_ns >= 0
    for a, b in itertools.permutations(events, 2):
        assert not a.start_ns < b.start_ns < a.end_ns < b.end_ns
    assert list(ticks.values()) == [list(range(start, start + length)) for start, length in spans]
    assert sum(event.self_ns for event in events) == len(set().union(*ticks.values()))


@pytest.mark.parametrize("profile_memory", [False, True])
def test_recording_stops_at_the_limit_and_says_so(profile_memory):
    x = leaf()

    def work(steps):
        for _ in range(steps):
            with RecordEvent("work"):
                gs.sin(x).sum().backward()
            profiler.step()

    profiler = Profiler(max_events=100, profile_memory=profile_memory)
    with pytest.warns(RuntimeWarning, match="limit of 100 events"), profiler:
        work(50)
        tracemalloc.start()
        work(1000)
        grown, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert grown < 30_000
    assert 70 < len(profiler.events()) <= 100
    assert "Recording stopped at the limit of 100 events" in profiler.summary()
    assert_self_times_add_up(profiler.events())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_profile_itself():
    with Profiler():
        if not (child := os.fork()):
            status = 1
            try:
                with Profiler() as own:
                    gs.ones(1)
                status = names(own) != ["ProfileStep#0", "ones dygraph"]
            finally:
                os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
