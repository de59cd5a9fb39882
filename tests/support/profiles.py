"""Profiles that several tests read."""

import re
import threading

import gradsmith as gs
from gradsmith.profiler import Profiler, RecordEvent
from support.examples import load_example

ODD_NAMES = [
    'say "hi"',
    "back\\slash\\n\\N",
    "two\nlines\r\x1b[31m",
    "<b>&amp;</b> [bold]{a|b}",
    "注意 é 🙂",
]


def leaf(*values):
    return gs.tensor(values or [1.0, 2.0], requires_grad=True)


def names(profile, kind=None):
    return [event.name for event in profile.events() if kind in (None, event.type)]


def rows(summary, title):
    """One table of a summary: for each name, its cells by column."""
    [table] = [part for part in summary.split("\n\n") if part.startswith(f"{title}  ")]
    # A long name stands above its figures.
    heading, _, *lines = re.sub(r"\n {8,}", " ", table).splitlines()
    columns = heading.removeprefix(title).split()
    split = (line.rsplit(None, len(columns)) for line in lines)
    return {name: dict(zip(columns, cells, strict=True)) for name, *cells in split}


def transformer_trainer():
    """A function that takes one training step of the example, and its model."""
    example = load_example("transformer")
    model = example.Transformer(width=32)
    optimizer = gs.optim.Adam(model.parameters(), 1e-3)
    batch = example.batch_for(1, example.encode("gradients flow backward " * 20))
    return lambda: example.train_step(model, optimizer, batch), model


def profile_transformer():
    """Two steps on the main thread, with a range across them, and one on each of two others."""
    main, *others = (transformer_trainer()[0] for _ in range(3))
    threads = [
        threading.Thread(target=train, name=f"trainer {k}") for k, train in enumerate(others)
    ]
    with Profiler(record_shapes=True, profile_memory=True) as profiler:
        threads[0].start()
        with RecordEvent("epoch"):
            main()
            profiler.step()
            main()
        threads[0].join()
        threads[1].start()  # it may get the first one's Python identifier
        threads[1].join()
        for name in ODD_NAMES:
            with RecordEvent(name):
                pass
    return profiler
