"""The reference interpreter, against NumPy and finite differences."""

import numpy as np
import pytest

from support.interpreter import Interpreter
from support.reals import FUNCTIONS, REDUCTIONS, UndecidedError

rng = np.random.default_rng(0)


def interpreter(args, layout, formula, **keys):
    return Interpreter({"args": args, "layout": layout, "formula": formula, **keys})


def test_a_broadcast_matrix_product_and_its_derivatives():
    product = interpreter(
        "(Tensor a, Tensor b, float gain = 2)",
        "(M, K), (K, N) -> (M, N)",
        "out[i, j] = gain * sum(a[i, k] * b[k, j] for k in range(K))",
    )
    a, da, b, db, weight = (
        rng.normal(size=s) for s in [(2, 3, 4)] * 2 + [(4, 5)] * 2 + [(2, 3, 5)]
    )
    run = product.run({"a": a, "b": b}, {"a": da, "b": db})
    assert np.allclose(run.output("out"), 2 * a @ b)
    assert np.allclose(run.output("out", "tangent"), 2 * (da @ b + a @ db))
    gradient, second, *_ = run.derivatives({"out": weight})["b"]
    assert np.allclose(gradient, 2 * (a.mT @ weight).sum(0))
    assert np.allclose(second, 2 * (da.mT @ weight).sum(0))


@pytest.mark.parametrize("name", [*FUNCTIONS, *REDUCTIONS])
def test_derivatives_agree_with_finite_differences(name):
    operands = "x[0] * x[1]" + {"clip": ", x[1], 9"}.get(name, "")
    if name in ("logaddexp", "maximum", "minimum"):
        operands += ", x[2]"
    if name in REDUCTIONS:
        operands = "x[i] * x[0] for i in range(3)"
    function = interpreter("(Tensor x)", "(3) -> ()", f"{name}({operands})")
    x, step = np.array([1.3, 0.6, 0.9]), 1e-6 * np.array([0.4, -1.1, 0.7])
    runs = [function.run({"x": x + k * step}, {"x": step}) for k in (-1, 0, 1)]
    below, here, above = (run.derivatives({"out": np.ones(())})["x"] for run in runs)
    change = (runs[2].output("out") - runs[0].output("out")) / 2
    assert np.allclose([runs[1].output("out", "tangent"), here[0] @ step], change, 1e-6, 1e-14)
    assert np.allclose(here[1], (above[0] - below[0]) / 2, 1e-6, 1e-14)


@pytest.mark.parametrize("length", [1, 2, 4])
@pytest.mark.parametrize("mode", [0, "edge", "reflect", "wrap"])
def test_pad_modes_are_those_of_numpy(mode, length):
    shift = interpreter("(Tensor x)", "(N) -> (N + 18)", "out[i] = x[i - 9]", pad={"x": mode})
    x = rng.normal(size=length)
    assert np.array_equal(shift.run({"x": x}).output("out"), np.pad(x, 9, mode or "constant"))


def test_integers_wrap_as_those_of_numpy():
    mix = interpreter(
        "(Tensor<int64> k)",
        "(N) -> (N)",
        "out[i] = (k[i] * 2654435761 ^ k[i] << 13) // 7 - abs(k[i]) % -5",
        output="Tensor<int64>(out)",
    )
    k = np.array([0, -3, 2**62, -(2**63), 2**63 - 1])
    expected = (k * 2654435761 ^ k << 13) // 7 - abs(k) % -5
    assert np.array_equal(mix.run({"k": k}).output("out"), expected)


def test_cases_scatters_ranks_and_ties():
    summary = interpreter(
        "(Tensor x, Tensor<int64> dst, int n = 3)",
        "(E), (E) -> (3, n)",
        "out[0, s] = max(x[j] for j in range(E) if dst[j] == s)\n"
        "out[1, s] = argmax(x[j] for j in range(E) if dst[j] == s)\n"
        "out[2, s] = argsort(x[j] for j in range(E))[s]",
    )
    run = summary.run({"x": [2.0, 5.0, 2.0, 1.0], "dst": [0, 1, 0, 1]})
    assert run.output("out").tolist() == [[2, 5, -np.inf], [0, 1, -1], [3, 0, 2]]
    assert run.derivatives({"out": np.ones((3, 3))})["x"][0].tolist() == [0.5, 1, 0.5, 0]


def test_only_what_is_evaluated_can_be_out_of_range():
    gather = interpreter(
        "(Tensor x, Tensor u)", "(N), () -> ()", "0 if u > 9 else x[int(u) + 1] + x[0]"
    )
    assert gather.run({"x": [1.0, 2.0], "u": [0.5, -1.5, 10]}).output("out").tolist() == [3, 2, 0]
    for u in (1.0, -2.0, np.nan):
        with pytest.raises(IndexError):
            gather.run({"x": [1.0, 2.0], "u": u})


def test_a_comparison_that_rounding_could_turn_has_no_answer():
    with pytest.raises(UndecidedError):
        interpreter("(Tensor x)", "() -> ()", "sqrt(x)**2 > x").run({"x": 2.0})
