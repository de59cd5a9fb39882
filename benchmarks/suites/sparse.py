"""One step on a large embedding table: look-up, backward and lazy Adam."""

from collections.abc import Sequence
from itertools import cycle
from types import ModuleType
from typing import Any

import numpy as np

from .. import steps
from ..measure import Case, measure
from ..report import Table
from ..settings import EAGER, GRADSMITH, TEN_TIMES, Settings
from ..timing import Array, Step

_HEIGHT, _WIDTH, _IDS = 1_000_000, 64, 4096
# Enough that a batch's rows have left the caches before it comes again.
_BATCHES = 256
_CHECKED_STEPS = 4
# The two add epsilon on either side of the bias correction; this keeps it out of the comparison.
_ADAM = {"lr": 0.1, "eps": 1e-12}


def run(settings: Settings) -> list[Table]:
    # The larger table gets the same ids times ten, so it must give the same rows.
    builders = {GRADSMITH: _gradsmith, EAGER: _eager, TEN_TIMES: _ten_times}
    case = Case(f"{_HEIGHT:,} x {_WIDTH}, {_IDS:,} ids", builders, (), ["the rows"], _CHECKED_STEPS)
    rows = measure([case], [*settings.frameworks(EAGER), TEN_TIMES], settings)
    caption = (
        "Look-up, backward and lazy Adam in float32, beside PyTorch's sparse Embedding with "
        "SparseAdam, and beside gradsmith itself with ten times the table, which takes 8 GB."
    )
    return [Table(caption, "µs", rows)]


def _gradsmith(spread: int = 1) -> Step:
    import gradsmith as gs

    table = gs.nn.Embedding(_HEIGHT * spread, _WIDTH, sparse=True)
    gs.nn.init.ones_(table.weight)
    optimizer = gs.optim.Adam(table.parameters(), _ADAM["lr"], eps=_ADAM["eps"], lazy_mode=True)
    return _step(gs, table, optimizer, spread)


def _ten_times() -> Step:
    return _gradsmith(spread=10)


def _eager() -> Step:
    torch = steps.import_torch()
    table = torch.nn.Embedding(_HEIGHT, _WIDTH, sparse=True)
    torch.nn.init.ones_(table.weight)
    return _step(torch, table, torch.optim.SparseAdam(table.parameters(), **_ADAM), 1)


def _step(library: ModuleType, table: Any, optimizer: Any, spread: int) -> Step:
    random = np.random.default_rng(0)
    batches: Array = random.integers(_HEIGHT, size=(_BATCHES, _IDS))
    # The second batch looks at what the first one changed, so the check sees the update.
    batches[1] = batches[0]
    out_grad = library.tensor(random.standard_normal((_IDS, _WIDTH), np.float32))
    feed = cycle([library.tensor(ids * spread) for ids in batches])

    def step() -> Sequence[Any]:
        optimizer.zero_grad()
        rows = table(next(feed))
        rows.backward(out_grad)
        optimizer.step()
        return [rows]

    return step
