"""Takes cases through every framework: first the check, then the clock."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from statistics import median

from . import timing
from .agreement import require_agreement
from .processes import Worker
from .report import Row, announce
from .settings import Settings

Builder = Callable[..., timing.Step]

# The frameworks take turns, so that a slow spell of the machine does not fall on one alone.
_ROUNDS = 3
# Later calls show a gradient that was not reset, or an optimizer that steps differently.
_CHECKED_CALLS = 2


@dataclass(frozen=True)
class Case:
    """A row of a table. Each framework's builder is called with `arguments` in its own process."""

    label: str
    builders: Mapping[str, Builder]
    arguments: tuple[object, ...]
    result_names: Sequence[str]
    checked_calls: int = _CHECKED_CALLS
    # Those that are only there to be timed, and compute something else.
    yardsticks: Sequence[str] = ()


def measure(cases: Iterable[Case], frameworks: Sequence[str], settings: Settings) -> list[Row]:
    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(name, settings.threads)) for name in frameworks}
        rows = []
        for case in cases:
            announce(case.label)
            _load_and_check(case, workers)
            rows.append(Row(case.label, _median_times(workers, settings.seconds)))
        return rows


def _load_and_check(case: Case, workers: Mapping[str, Worker]) -> None:
    for name, worker in workers.items():
        worker.call(partial(timing.load, partial(case.builders[name], *case.arguments)))
    for _ in range(case.checked_calls):
        checked = (name for name in workers if name not in case.yardsticks)
        results = {name: workers[name].call(timing.results) for name in checked}
        require_agreement(case.label, case.result_names, results)


def _median_times(workers: Mapping[str, Worker], seconds: float) -> dict[str, float]:
    samples: dict[str, list[float]] = {name: [] for name in workers}
    for _ in range(_ROUNDS):
        for name, worker in workers.items():
            samples[name] += worker.call(partial(timing.sample, seconds / _ROUNDS))
    return {name: median(times) for name, times in samples.items()}
