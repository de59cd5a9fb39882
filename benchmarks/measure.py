"""Takes cases through every framework: first the check, then the clock."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

from . import timing
from .agreement import require_agreement
from .processes import Worker, framework_of, workers_for
from .report import Row, announce
from .settings import Settings

Builder = Callable[..., timing.Step]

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
    with workers_for(frameworks, settings) as workers:
        rows = []
        for case in cases:
            announce(case.label)
            able = {name: workers[name] for name in workers if framework_of(name) in case.builders}
            _load_and_check(case, able)
            rows.append(Row(case.label, _median_times(able, settings)))
        return rows


def _load_and_check(case: Case, workers: Mapping[str, Worker]) -> None:
    for name, worker in workers.items():
        build = partial(case.builders[framework_of(name)], *case.arguments)
        worker.call(partial(timing.load, build))
    for _ in range(case.checked_calls):
        checked = (name for name in workers if name not in case.yardsticks)
        results = {name: workers[name].call(timing.results) for name in checked}
        require_agreement(case.label, case.result_names, results)


def _median_times(workers: Mapping[str, Worker], settings: Settings) -> dict[str, float]:
    """The frameworks take turns, so that a slow spell of the machine does not fall on one alone."""
    samples: dict[str, list[float]] = {name: [] for name in workers}
    for _ in range(settings.rounds):
        for name, worker in workers.items():
            samples[name] += worker.call(partial(timing.sample, settings.seconds / settings.rounds))
    return {name: median(times) for name, times in samples.items()}
