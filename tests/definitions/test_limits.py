"""The limits of docs/language.md: all is well up to them, and past them the refusal is quick."""

import cProfile
import pstats
import re

import numpy as np
import pytest

import gradsmith as gs
from support.definitions import entry, sources
from support.tensors import leaf

GOOD = entry("x")


def calls(function, *arguments):
    """The work done, in function calls, which a busy machine does not change."""
    profile = cProfile.Profile()
    profile.runcall(function, *arguments)
    return pstats.Stats(profile).total_calls


def refusal(content):
    with pytest.raises(gs.DefinitionError) as caught:
        sources(content)
    return str(caught.value)


def lines(pattern, count):
    return (
        "s = sin(y)\na = x\n" + "".join(f"{pattern.format(k)}\n" for k in range(count)) + "out = a"
    )


def terms(pattern, count, between=" + "):
    return between.join(pattern.format(k) for k in range(count))


def nested(opening, closing, depth):
    return opening * depth + "x" + closing * depth


def doubling(first, pattern):
    levels = "".join(f"  - &a{k + 1} {pattern.format(f'*a{k}')}\n" for k in range(25))
    return f"{GOOD}  traits:\n  - &a0 {first}\n{levels}"


# Each with the largest size that is allowed, and what is said of one more.
LIMITS = {
    "file": (lambda n: GOOD + "#" * (n - len(GOOD)), 4_000_000, "4,000,000 bytes"),
    "yaml": (lambda n: f"{GOOD}  traits: {nested('[', ']', n - 2)}", 32, "32 levels"),
    "name": (lambda n: entry("x", name="f" * n), 100, "100 characters"),
    "args": (lambda n: entry("x0", "invoke", terms("Tensor x{}", n, ", ")), 256, "256 values"),
    "tensors": (lambda n: entry("x0", args=terms("Tensor x{}", n - 1, ", ")), 64, "64 tensors"),
    "characters": (lambda n: entry("x #".ljust(n - 1, ".")), 100_000, "100,000 characters"),
    "operations": (lambda n: entry(lines("a = -a", n - 1)), 2000, "limit is 2,000"),
    "chain": (lambda n: entry(terms("x", n + 1)), 500, "500 operators"),
    "reductions": (lambda n: entry(terms("sum(x + {})", n)), 64, "limit is 64"),
    "calls": (lambda n: entry(nested("abs(", ")", n)), 100, "100 levels"),
    "branches": (lambda n: entry(nested("where(y, x, ", ")", n)), 100, "100 levels"),
    "conditions": (lambda n: entry(nested("y and (", ")", n)), 100, "100 levels"),
    "horner": (lambda n: entry(nested("x * (", ")", n)), 100, "100 levels"),
    "invoked calls": (lambda n: entry(nested("exp(", ")", n), "invoke"), 100, "100 levels"),
    "invoked chain": (lambda n: entry(terms("x", n + 1), "invoke"), 100, "100 levels"),
    "invoked tuples": (
        lambda n: entry(f"exp({nested('(', ', 1)', n - 1)})", "invoke"),
        100,
        "100 levels",
    ),
}


@pytest.mark.parametrize("kind", LIMITS)
def test_at_a_limit_and_just_past_it(kind):
    make, most, message = LIMITS[kind]
    assert "def f" in sources(make(most))["ops/_ops.py"]
    assert message in refusal(make(most + 1))


HUGE = {
    "lists": (f"{GOOD}  traits: {'[' * 100_000}", "32 levels"),
    "aliases": (doubling("[x]", "[{0}, {0}]"), "aliases expand"),
    "merges": (doubling("{doc: a}", "{{<<: [{0}, {0}]}}"), "aliases expand|32 levels"),
    "aliased text": (f"{GOOD}  doc: &a {'a' * 10**5}\n  traits: [{'*a, ' * 50}]", "aliases expand"),
    "an alias in itself": (f"{GOOD}  verify: &a {{<<: *a}}", "inside what it stands for"),
    "brackets": (entry(nested("(", ")", 5_000)), "100 levels"),
    "signs": (entry(nested("-", "", 20_000)), "100 levels"),
    "powers": (entry(nested("x**", "", 5_000)), "100 levels"),
    "sum": (entry(nested("x+", "", 20_000)), "500 operators"),
    "default": (entry("x", args=f"Tensor x, int n = {nested('-', '', 20_000)}"), "default of n"),
    "shift": (entry("x", args="Tensor x, int n = 1 << 9**9**9"), "default of n"),
}


@pytest.mark.parametrize("kind", HUGE)
def test_far_past_a_limit_the_work_is_no_more_than_reading(kind):
    content, message = HUGE[kind]
    assert re.search(message, refusal(content))
    assert len(refusal(content)) < 1500
    assert calls(refusal, content) < 20_000 + 8 * len(content)


GROWING = {
    "ops": lambda n: "".join(entry("x * y", name=f"f{k}") for k in range(n // 3)),
    "ops that invoke each other": lambda n: (
        GOOD + "".join(entry(f"f{k or ''}(x, y)", "invoke", name=f"f{k + 1}") for k in range(n))
    ),
    "terms": lambda n: entry(terms("sin({} * x)", n)),
    "lines": lambda n: entry(lines("a = a * y", n)),
    "nested branches": lambda n: entry(lines("a = where(x > {}, s, a)", 2 * n)),
    "a reduction": lambda n: entry(lines("a = exp(a)", n) + " / sum(a)"),
    "a recurrence": lambda n: entry("h = h * x\n" * n + "out = h") + "  carry: {h: 0}",
    "invoked lines": lambda n: entry(lines("a = a * y", n), "invoke"),
}


@pytest.mark.parametrize("kind", GROWING)
def test_ten_times_the_size_is_ten_times_the_work(kind):
    small, large = GROWING[kind](15), GROWING[kind](150)
    sources(small)  # fills the caches
    assert calls(sources, large) < 11 * calls(sources, small)


def test_ten_times_the_faults_is_ten_times_the_work():
    small, large = (entry(terms("unknown{}", n)) for n in (20, 200))
    assert refusal(large).endswith("at least 190 more.")
    assert calls(refusal, large) < 11 * calls(refusal, small)


def test_a_long_formula_shares_its_math_functions_and_is_right():
    """Inlining each use would make the C compiler's time grow much faster than the formula."""
    text = entry(terms("sin({} * x)", 40) + " + tanh(x)", args="Tensor x")
    assert "noinline" in sources(text)["csrc/f.c"]
    assert "noinline" not in sources(entry("sin(x)"))["csrc/f.c"]
    points, k = np.linspace(-1, 1, 9), np.arange(40)[:, None]
    x = leaf(points)
    out = gs.define_ops(text).f(x)
    out.sum().backward()
    np.testing.assert_allclose(out.numpy(), np.sin(k * points).sum(0) + np.tanh(points), atol=1e-12)
    np.testing.assert_allclose(x.grad, (k * np.cos(k * points)).sum(0) + np.cosh(points) ** -2)
