"""Seeded random indexed formulas and recurrences and their derivatives, against the interpreter."""

import contextlib
import re
import sys

import numpy as np
import pytest

import gradsmith as gs
from support.indexed_calls import random_call
from support.indexed_formulas import FAMILIES, indexed_formulas
from support.random_formulas import seed_and_count
from support.random_recurrences import FAMILIES as RECURRENCES
from support.reals import UndecidedError
from support.unoptimised import unoptimised

FORMULAS = [
    *indexed_formulas(*seed_and_count(20, len(FAMILIES))),
    *indexed_formulas(*seed_and_count(20, len(RECURRENCES)), RECURRENCES),
]
# The most terms in a nest of loops: for the interpreter, and to share among threads.
FEW, MANY, ENOUGH_FOR_THREADS = 300, 2000, 300_000


@pytest.fixture(autouse=True)
def _deep_recursion():
    """The interpreter reaches the first step of a recurrence from the last."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(20_000)
    yield
    sys.setrecursionlimit(limit)


@pytest.fixture(scope="module", params=FORMULAS, ids=lambda formula: formula.name)
def formula(request):
    return request.param


@pytest.fixture(scope="module")
def op(formula):
    with unoptimised():
        return getattr(gs.define_ops(repr(formula)), formula.name)


def calls(formula, kind, count, budget):
    """Inputs that leave a comparison to rounding are passed over."""
    found = 0
    for seed in range(20 * count):
        call = random_call(formula, kind, seed, budget)
        with contextlib.suppress(UndecidedError):
            call.expected  # noqa: B018
            yield call
            if (found := found + 1) == count:
                return
    pytest.fail(f"too few inputs decide\n{formula}")


@contextlib.contextmanager
def showing(formula, call):
    try:
        yield
    except BaseException as error:
        error.add_note(f"{formula}{call}")
        raise


@pytest.mark.parametrize(
    ("kind", "count", "budget"), [("short", 4, FEW), ("long", 2, MANY), ("empty", 3, FEW)]
)
def test_values_and_derivatives_to_second_order(op, formula, kind, count, budget):
    for call in calls(formula, kind, count, budget):
        with showing(formula, call):
            call.check_values(op)
            if call.expected:
                call.check_fused_gradient(op)
                call.check_second_order(op)
                call.check_forward_mode(op)


def test_wild_subscripts_give_the_same_error_or_value(op, formula):
    for call in calls(formula, "wild", 6, FEW):
        with showing(formula, call):
            call.check_values(op)
            if call.expected:
                call.check_fused_gradient(op)


def test_the_same_bits_on_any_number_of_threads(op, formula, threads):
    call, results = random_call(formula, "huge", 0, ENOUGH_FOR_THREADS), set()
    for count in (1, 2, 3):
        threads(count)
        try:
            outputs, _, _, gradients = call.gradients(op)
            results.add(b"".join(x.numpy().tobytes() for x in (*outputs.values(), *gradients)))
        except IndexError as error:
            results.add(str(error))
    assert len(results) == 1, formula


def test_the_formulas_cover_the_language():
    text = repr(indexed_formulas(20, len(FAMILIES)))
    listed = """
        sum mean prod max min logsumexp norm any argmax sorted argsort int where None
        edge reflect wrap // %
    """
    assert set(listed.split()) <= set(re.findall(r"\w+|[/<>]+|\S", text))


def test_a_small_error_is_caught():
    call = random_call(indexed_formulas(0, 2)[1], "short", 1, FEW)
    with pytest.raises(AssertionError, match=r"out, at \[\[1\]\]"):
        call.assert_close("out", gs.tensor([1, 1 + 1e-9]), np.ones(2), np.full(2, 10))
