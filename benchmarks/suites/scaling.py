"""How the time of a job grows with its size, for jobs that could easily be quadratic."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from .. import steps
from ..measure import Builder, Case, measure
from ..processes import Worker
from ..report import Row, Table
from ..settings import EAGER, GRADSMITH, TEN_TIMES_STEPS, BenchmarkError, Settings
from ..timing import Step, to_arrays

# Takes the library and a size. Gives a step, and the right value of the step's one result.
Job = Callable[[Any, int], tuple[Step, Any]]

_WIDTH, _HEIGHT, _IDS, _GRID = 64, 10_000, 32, 256
_EDITS, _SLOTS, _EVERY = 200, 2000, 20


def run(settings: Settings) -> list[Table]:
    growth = [
        Case(
            label.format(size),
            {
                GRADSMITH: partial(_checked, job, size),
                TEN_TIMES_STEPS: partial(_checked, job, 10 * size),
            },
            (),
            [],
            checked_calls=0,  # each size has a result of its own
        )
        for label, job, size in _JOBS
    ]
    builders: dict[str, Builder] = {
        GRADSMITH: partial(_checked, _stencil, _EDITS),
        EAGER: _eager_stencil,
    }
    stencil = Case(f"{_EDITS} edits", builders, (), ["k_grad"])
    with Worker(GRADSMITH, settings.threads) as worker:
        peaks = {
            GRADSMITH: worker.call(partial(_peak_bytes, _EVERY)),
            "no checkpoints": worker.call(partial(_peak_bytes, None)),
        }
    return [
        Table(
            "Each job, with its backward pass, beside the same at ten times the size. The last "
            "column is the factor, which is 10 for a linear job.",
            "ms",
            measure(growth, [GRADSMITH, TEN_TIMES_STEPS], settings),
        ),
        Table(
            f"`u[1:-1, 1:-1] += k` on {_GRID} x {_GRID}, then backward.",
            "ms",
            measure([stencil], settings.frameworks(EAGER), settings),
        ),
        Table(
            f"Peak memory of that `TensorArray`, with `checkpoint_every={_EVERY}` and without.",
            "MiB",
            [Row(f"{_SLOTS:,} steps", peaks)],
        ),
    ]


def _checked(job: Job, size: int) -> Step:
    import gradsmith as gs

    step, expected = job(gs, size)
    for _ in range(2):  # the second call shows a gradient that was not reset
        [found] = to_arrays(step())
        if not np.allclose(found, expected, rtol=1e-9, atol=0):
            raise BenchmarkError(f"at size {size}, expected {expected}, but got {found}")
    return step


def _gradient(leaf: Any, loss: Callable[[], Any]) -> Step:
    def step() -> list[Any]:
        leaf.grad = None
        loss().backward()
        return [leaf.grad]

    return step


def _lookups(gs: ModuleType, count: int, in_one_graph: bool) -> tuple[Step, Any]:
    table = gs.nn.Embedding(_HEIGHT, _WIDTH, sparse=True)
    ids = np.random.default_rng(0).integers(_HEIGHT, size=(count, _IDS))

    def step() -> list[Any]:
        table.weight.grad = None
        losses: Any = (table(batch).sum() for batch in ids)
        roots: Any = [sum(losses)] if in_one_graph else losses
        for loss in roots:
            loss.backward()
        return [table.weight.grad.to_dense()]

    return step, np.bincount(ids.ravel(), minlength=_HEIGHT)[:, None]


def _rows(gs: ModuleType, count: int, pick: Callable[[Any], Any]) -> tuple[Step, Any]:
    values = np.random.default_rng(0).random((count, _WIDTH))
    xs = gs.tensor(values, requires_grad=True)
    return _gradient(xs, lambda: sum((row * row).sum() for row in pick(xs))), 2 * values


def _by_number(xs: Any) -> Any:
    return (xs[i] for i in range(len(xs)))


def _by_array(xs: Any) -> Any:
    return (xs[[i]] for i in range(len(xs)))


def _descent(gs: ModuleType, count: int) -> tuple[Step, Any]:
    start = gs.ones(_WIDTH, "float64", requires_grad=True)
    slope = gs.value_and_grad(lambda x: (x * x).sum())

    def loss() -> Any:
        x = start
        for _ in range(count):
            x = x - 0.01 * slope(x)[1]
        return x.sum()

    return _gradient(start, loss), 0.98**count


def _growing_array(gs: ModuleType, count: int, every: int | None = _EVERY) -> tuple[Step, Any]:
    w = gs.ones(_WIDTH, "float64", requires_grad=True)

    def body(i: int, x: Any, slots: Any) -> tuple[int, Any, Any]:
        x = x * w + 1
        return i + 1, x, slots.write(i, x)

    def loss() -> Any:
        state = (0, gs.zeros_like(w), gs.TensorArray())
        return gs.while_loop(lambda i, *_: i < count, body, state, every)[2].stack().sum()

    # Slot t holds 1 + w + ... + w**t.
    return _gradient(w, loss), sum(t * (t + 1) // 2 for t in range(count))


def _peak_bytes(every: int | None) -> float:
    step = _checked(partial(_growing_array, every=every), _SLOTS)
    tracemalloc.start()
    step()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def _kept_rows(gs: ModuleType, count: int) -> tuple[Step, Any]:
    w = gs.ones(_WIDTH, "float64", requires_grad=True)

    def loss() -> Any:
        out, kept = gs.zeros((count + 1, _WIDTH), "float64"), []
        for i in range(1, count + 1):
            out[i] = out[i - 1] + w
            kept.append(out[i])
        return gs.stack(kept).sum()

    return _gradient(w, loss), count * (count + 1) // 2


def _stencil(library: ModuleType, count: int) -> tuple[Step, Any]:
    k = library.tensor(np.ones(())).requires_grad_()

    def loss() -> Any:
        u = library.tensor(np.zeros((_GRID, _GRID)))
        for _ in range(count):
            u[1:-1, 1:-1] += k
        return u.sum()

    return _gradient(k, loss), count * (_GRID - 2) ** 2


def _eager_stencil() -> Step:
    return _stencil(steps.import_torch(), _EDITS)[0]


def _no_entries(gs: ModuleType, kilobytes: int) -> tuple[Step, Any]:
    text = "- 1\n" * (250 * kilobytes)

    def step() -> list[Any]:
        try:
            gs.define_ops(text)
        except gs.DefinitionError as error:
            return [len(str(error).splitlines()) <= 200]
        return [False]

    return step, True


_JOBS: list[tuple[str, Job, int]] = [
    ("{} sparse lookups in one graph", partial(_lookups, in_one_graph=True), 300),
    ("{} sparse lookups in many graphs", partial(_lookups, in_one_graph=False), 300),
    ("`for row in xs`, {} rows", partial(_rows, pick=iter), 500),
    ("`xs[i]`, {} rows", partial(_rows, pick=_by_number), 500),
    ("`xs[[i]]`, {} rows", partial(_rows, pick=_by_array), 500),
    ("{} steps of descent by `value_and_grad`", _descent, 200),
    ("a checkpointed `TensorArray`, {:,} steps", _growing_array, _SLOTS),
    ("{} rows, each written and kept", _kept_rows, 100),
    ("{} edits of a grid's interior", _stencil, _EDITS),
    ("refusing {} kB that hold no entries", _no_entries, 360),
]
