"""What recording adds to each op of the chain, beside PyTorch's profiler."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

from ..agreement import require_agreement
from ..processes import Worker
from ..report import Row, Table, announce
from ..settings import EAGER, GRADSMITH, BenchmarkError, Settings
from ..timing import Array, Step, to_arrays
from . import chain

_STEPS = 20  # in each window
_ROUNDS = 5


def run(settings: Settings) -> list[Table]:
    case = chain.case()
    names, results = settings.frameworks(EAGER), {}
    windows: dict[str, list[tuple[float, float]]] = {name: [] for name in names}
    announce("the profilers")
    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(name, chain.THREADS)) for name in names}
        for name in names * _ROUNDS:
            build = partial(case.builders[name], *case.arguments)
            sample = partial(_sample, name, build, settings.seconds / _ROUNDS)
            results[name], pairs = workers[name].call(sample)
            windows[name] += pairs
    off = {name: median(before for before, _ in windows[name]) for name in names}
    recording = {name: median(on for _, on in windows[name]) for name in names}
    added = {name: median(on - before for before, on in windows[name]) for name in names}
    require_agreement(case.label, case.result_names, results)
    caption = (
        "Time per op of the chain suite, forward plus backward, with each framework's profiler off "
        "and recording, at its default settings. Starting, stopping and analysis are not timed."
    )
    return [
        Table(caption, "µs", [Row("off", off), Row("recording", recording), Row("added", added)])
    ]


def _sample(
    framework: str, build: Callable[[], Step], seconds: float
) -> tuple[list[Array], list[tuple[float, float]]]:
    """The results under the profiler, and for each window the time just before it and within."""
    step = build()
    with _profiler(framework) as profiler:
        results = to_arrays(step())
    _require_events(framework, profiler)
    pairs: list[tuple[float, float]] = []
    deadline = perf_counter() + seconds
    while not pairs or perf_counter() < deadline:
        before = _time_per_op(step)
        with _profiler(framework):
            pairs.append((before, _time_per_op(step)))
    return results, pairs


def _time_per_op(step: Step) -> float:
    start = perf_counter()
    for _ in range(_STEPS):
        step()
    return (perf_counter() - start) / (_STEPS * chain.OPS)


def _profiler(framework: str) -> Any:
    if framework == GRADSMITH:
        import gradsmith as gs

        return gs.profiler.Profiler()
    from torch import profiler

    return profiler.profile(activities=[profiler.ProfilerActivity.CPU])


def _require_events(framework: str, profiler: Any) -> None:
    if (count := len(profiler.events())) < 2 * chain.OPS:
        raise BenchmarkError(f"{framework} recorded {count} events for {chain.OPS} ops and nodes")
