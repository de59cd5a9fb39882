"""A quick, seeded run over what tests/fuzz.py explores at length."""

import random
import re

import pytest

from support.definitions import sources
from support.fuzzing import TARGETS, TOKENS, check, definition


def mutated(text, rng):
    parts = re.findall(r"\w+|\W", text)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(parts) + 1)
        parts[at : at + rng.randint(0, 2)] = rng.choices(
            rng.choice([TOKENS, parts or TOKENS]), k=rng.randint(0, 2)
        )
    return "".join(parts)


@pytest.mark.parametrize("target", TARGETS)
def test_only_definition_errors_come_out(target):
    rng = random.Random(target)
    seeds = TARGETS[target][1]
    for seed in seeds:
        assert "def f(" in sources(definition(target, seed))["ops/_ops.py"]
    for _ in range(200):
        check(target, mutated(rng.choice(seeds), rng))
