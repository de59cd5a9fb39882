"""Three ways to repeat a step, with a checkpoint after `every` trips."""

import gradsmith as gs


def run(step, x, trips, every):
    return gs.while_loop(lambda i, x: i < trips, lambda i, x: (i + 1, step(x)), (0, x), every)[1]


def unrolled(step, x, trips, every):
    for _ in range(trips):
        x = step(x)
    return x


def nested(step, x, trips, every):
    return run(lambda x: run(step, x, trips, every), x, 1, 1)
