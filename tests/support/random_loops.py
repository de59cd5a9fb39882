"""Random loops, which run either on `while_loop` or as Python's own `while`."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import gradsmith as gs

WIDTH = 3
LEAVES = 3

# Bounded, so that no number of trips overflows.
STEPS = {
    "first": lambda a, b: a,
    "constant": lambda a, b: gs.ones(WIDTH),
    "detached": lambda a, b: gs.sin(a.detach() + b),
    "product": lambda a, b: gs.tanh(a * b + 0.3),
    "mean": lambda a, b: (a + b) / 2,
    "mixed": lambda a, b: gs.sin(gs.flip(a) - b.sum()),
    "branch": lambda a, b: gs.cos(a) if a[0] > b[1] else gs.sin(b),
    "in place": lambda a, b: gs.copy(a).add_(b).mul_(0.5),
    "random": lambda a, b: gs.sin(gs.dropout(a, 0.4) + b),
}


@dataclass
class RandomLoop:
    """Operands are indices, modulo its length, into the list of all tensors in sight."""

    starts: list[int]
    statements: list  # (step, operand, operand), or an inner loop
    results: list[int]
    trips: int
    stops_on_data: bool
    checkpoint_every: int | None

    def run(self, in_sight, while_loop, kept=None):
        """With `kept`, each statement lets a tensor escape into that list."""

        def cond(count, spent, variables, history):
            return spent < self.trips if self.stops_on_data else count < self.trips

        def body(count, spent, variables, history):
            values = [*in_sight, *variables]
            for statement in self.statements:
                if isinstance(statement, RandomLoop):
                    values += statement.run(tuple(values), while_loop, kept)
                else:
                    step, *operands = statement
                    values.append(STEPS[step](*pick(values, operands)))
                if kept is not None:
                    values[-1] = gs.sin(values[-1] + in_sight[1])
                    kept.append(values[-1])
            spent = spent + 0.7 + values[-1][0] ** 2
            return count + 1, spent, pick(values, self.results), history.write(count, values[-1])

        start = (0, gs.tensor(0.0), pick(in_sight, self.starts), gs.TensorArray())
        _, _, variables, history = while_loop(cond, body, start, self.checkpoint_every)
        return [*variables, *([history.stack().mean(0)] if len(history) else [])]


def pick(values, indices):
    """From the end, so that simple examples use the newest values."""
    return [values[-1 - index % len(values)] for index in indices]


def unrolled(cond, body, variables, checkpoint_every=None):
    while cond(*variables):
        variables = body(*variables)
    return variables


@st.composite
def loops(draw, depth=2):
    operand = st.integers(0, 11)
    statement = st.tuples(st.sampled_from(list(STEPS)), operand, operand)
    statements = draw(st.lists(statement, min_size=1, max_size=4))
    if depth and draw(st.integers(0, 2)) == 2:
        statements.insert(draw(st.integers(0, len(statements))), draw(loops(depth - 1)))
    count = draw(st.integers(1, 3))
    operands = st.lists(operand, min_size=count, max_size=count)
    return RandomLoop(
        draw(operands),
        statements,
        draw(operands),
        draw(st.sampled_from([3, 0, 1, 2, 7] if depth == 2 else [2, 0, 1, 3])),
        draw(st.booleans()),
        draw(st.sampled_from([None, None, 1, 2, 3])),
    )


@dataclass
class Program:
    loop: RandomLoop
    used: list[int]  # the outputs that count
    seed: int

    def leaves(self):
        rows = np.random.default_rng(self.seed).uniform(-1, 1, (LEAVES, WIDTH))
        return [gs.tensor(row, requires_grad=True) for row in rows]

    def loss(self, while_loop, a, b, c, kept=None):
        gs.manual_seed(self.seed)
        derived = gs.sin(a * b)
        outputs = self.loop.run([gs.full(WIDTH, 0.5), a, b, derived, c], while_loop, kept)
        weights = np.random.default_rng(self.seed).normal(size=(len(self.used), WIDTH))
        terms = [
            gs.sin(y + w).sum() for y, w in zip(pick(outputs, self.used), weights, strict=True)
        ]
        return sum(terms) * gs.cos(derived).sum()


programs = st.builds(
    Program, loops(), st.lists(st.integers(0, 3), min_size=1, max_size=3), st.integers(0, 999)
)
