"""Schedulers, windows and the step timer."""

import itertools
import re
import time

import pytest

import gradsmith as gs
from gradsmith.profiler import (
    Profiler,
    ProfilerState,
    ProfilerTarget,
    export_chrome_tracing,
    load_profiler_result,
    make_scheduler,
)
from gradsmith_runtime.tensors.watching import watchers
from support.profiles import names

STATES = dict(zip(".wrR", ProfilerState, strict=True))


@pytest.fixture(autouse=True)
def nothing_is_left_on():
    yield
    assert not watchers


def windows_of(scheduler, steps):
    """For each call of the callback: how many steps had run, and those that it was shown."""
    windows, done = [], 0

    def collect(profiler):
        gs.zeros(1)  # no part of any window
        ops = [event for event in profiler.events() if event.type == "Operator"]
        assert [op.parent.name for op in ops] == names(profiler, "ProfileStep")
        windows.append((done, [int(op.parent.name.removeprefix("ProfileStep#")) for op in ops]))

    with Profiler(scheduler=scheduler, on_trace_ready=collect) as profiler:
        for step in range(steps):
            if step:
                profiler.step()
            gs.ones(1)
            done += 1
    return windows


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"closed": 1, "ready": 1, "record": 2}, ".wrR.wrR.w"),
        ({"closed": 1, "ready": 1, "record": 2, "repeat": 1, "skip_first": 2}, "...wrR...."),
        ({"closed": 0, "ready": 0, "record": 1, "repeat": 3}, "RRR......."),
        ({"closed": 0, "ready": 2, "record": 3, "skip_first": 1}, ".wwrrRwwrr"),
    ],
)
def test_make_scheduler(options, expected):
    assert list(map(make_scheduler(**options), range(10))) == [STATES[x] for x in expected]


@pytest.mark.parametrize("plan", ["".join(plan) for plan in itertools.product(STATES, repeat=3)])
def test_every_transition_and_stopping_in_every_state(plan):
    expected = [(run.end(), list(range(*run.span()))) for run in re.finditer("r*R|r+", plan)]
    assert windows_of(lambda step: STATES[plan[step]], 3) == expected


@pytest.mark.parametrize(
    ("pair", "expected"), [((2, 4), [(4, [2, 3])]), ((0, 1), [(1, [0])]), ((4, 9), [(6, [4, 5])])]
)
def test_a_pair_of_steps(pair, expected):
    assert windows_of(pair, 6) == expected


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_scheduler(closed=0, ready=0, record=0),
        lambda: make_scheduler(closed=-1, ready=0, record=1),
        lambda: make_scheduler(closed=0.5, ready=0, record=1),
        lambda: Profiler(scheduler=(3, 3)),
        lambda: Profiler(scheduler=3),
        lambda: Profiler(scheduler=lambda step: True).start(),
        lambda: Profiler(on_trace_ready="folder"),
        lambda: Profiler(max_events=0),
        lambda: gs.profiler.RecordEvent(len),
    ],
)
def test_bad_arguments(make):
    with pytest.raises((ValueError, TypeError), match="must"):
        make()


def test_a_second_profiler_is_an_error_that_leaves_the_first_running():
    with Profiler() as first:
        with pytest.raises(RuntimeError, match="already running"), Profiler():
            pass
        gs.ones(1)
    assert names(first) == ["ProfileStep#0", "ones dygraph"]


def test_calls_out_of_turn():
    profiler = Profiler()
    with pytest.raises(RuntimeError, match="not running"):
        profiler.step()
    with profiler, pytest.raises(RuntimeError, match="still recording"):
        profiler.summary()
    profiler.stop()
    with profiler:
        gs.ones(1)
    assert names(profiler) == ["ProfileStep#0", "ones dygraph"]


def test_a_failing_callback_stops_the_profiler_and_keeps_the_window():
    profiler = Profiler(scheduler=(0, 1), on_trace_ready=lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError), profiler:
        profiler.step()
    assert names(profiler) == ["ProfileStep#0"]


@pytest.mark.parametrize("options", [{"targets": []}, {"timer_only": True}])
def test_no_tracer_unless_asked_for(options):
    with Profiler(on_trace_ready=pytest.fail, **options) as profiler:
        assert not watchers
    assert profiler.events() == []
    assert profiler.summary() == "Nothing was recorded."


def test_a_gpu_target_does_not_record_the_cpu():
    with pytest.warns(UserWarning, match="GPU"), Profiler(targets=[ProfilerTarget.GPU]) as profiler:
        gs.ones(1)
    assert profiler.events() == []


def test_step_info_averages_since_its_last_call():
    began = time.perf_counter()
    with Profiler(timer_only=True) as profiler:
        for _ in range(2):
            time.sleep(0.01)
            profiler.step(num_samples=8)
        whole = time.perf_counter() - began
        found = re.fullmatch(
            r"batch_cost: (\S+) s ips: (\S+) images/s", profiler.step_info("images")
        )
        cost, speed = map(float, found.groups())
        assert 0.01 <= cost <= whole / 2
        assert speed == pytest.approx(8 / cost, rel=1e-3)
        assert profiler.step_info() == "no step has ended"
        profiler.step()
        assert profiler.step_info().endswith(" steps/s")


def test_each_window_gets_a_file_with_times_from_the_start_of_the_run(tmp_path):
    scheduler = make_scheduler(closed=1, ready=0, record=1)
    with Profiler(scheduler=scheduler, on_trace_ready=export_chrome_tracing(tmp_path / "a")) as run:
        for _ in range(4):
            run.step()
    [first], [second] = (load_profiler_result(p).events() for p in sorted(tmp_path.glob("a/*")))
    assert (first.name, second.name) == ("ProfileStep#1", "ProfileStep#3")
    assert 0 < first.start_ns < first.end_ns < second.start_ns < 600e9
