"""`uniform` and `normal` in formulas."""

import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from gradsmith_codegen.explain import explain
from gradsmith_codegen.plan import plan_package
from gradsmith_runtime.tensors.domain import Domain
from support import draws
from support.definitions import entry
from support.draws import drawn, normal, uniform

SEEDS = np.array([[0], [2**53 + 1], [-(2**63)]])
STEP = -(2**62) - 1


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(draws.DEFINITIONS)


def test_the_reference_gives_the_published_answers():
    assert draws.threefry((0, 0), (0, 0)) == (0x6B200159, 0x99BA4EFE)
    key, counter = (0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3)
    assert draws.threefry(key, counter) == (0xC4923A9C, 0x483DF7A0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3, 1), (3, 37), (5, 3, 2)])
@pytest.mark.parametrize("form", ["kernel", "portable"])
def test_the_numbers(ops, form, shape, dtype):
    x = np.zeros(shape, dtype, order="F")
    if form == "kernel":
        u, z, named = ops.noise(x, SEEDS, STEP)
    else:
        xp = Domain(x.dtype, [shape, SEEDS.shape])
        u, z, named = ops.noise.__globals__["noise_values"](xp, x, gs.tensor(SEEDS), STEP)
    assert u.dtype == z.dtype == dtype
    assert_array_equal(u, drawn(uniform, shape, SEEDS, 0).astype(dtype))
    assert_allclose(z, drawn(normal, shape, SEEDS, 1), rtol=6 * np.finfo(dtype).eps)
    assert_array_equal(named, drawn(uniform, shape, STEP, 5, SEEDS, -2).astype(dtype))


def test_a_scalar_and_an_empty_tensor(ops):
    assert ops.noise(0.0, 3)[0].item() == uniform(3, 0, 0)
    assert ops.noise(np.zeros((2, 0)), 3)[1].shape == (2, 0)


def test_threads_and_memory_order_change_nothing(ops, threads):
    x = np.zeros((301, 403), np.float32)
    threads(1)
    expected = ops.noise(x, 1)[0].numpy()
    assert expected[-1, -2] == np.float32(uniform(1, 0, x.size - 2))
    threads(3)
    for other in (x, np.asfortranarray(x), x[::-1, ::-1], np.broadcast_to(x[0], x.shape)):
        assert_array_equal(ops.noise(other, 1)[0], expected)
    assert_array_equal(ops.noise(x.ravel(), 1)[0], expected.ravel())


def test_a_seed_tensor_does_not_widen_the_arithmetic():
    def widens(formula):
        text = f"- {{op: f, args: '(Tensor x, Tensor<int64> seed)', formula: {formula}}}"
        plan = plan_package([("ops.yaml", text)]).ops["f"].formula
        return plan.formula.computes_in("float32") == "float64"

    assert not widens("x * uniform(seed)")
    assert widens("x * uniform(seed) + seed")


COUNT = 200_000
# Each statistic below is scaled to a standard deviation of 1, and a few dozen are tested.
LIMIT = 4.5


def test_the_distributions(ops):
    u, z, _ = (x.numpy() for x in ops.noise(np.zeros(COUNT), 0))
    levels = (1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2
    for sample in (u, levels):
        distance = np.abs(np.sort(sample) - (np.arange(COUNT) + 0.5) / COUNT).max()
        assert distance * math.sqrt(COUNT) < 1.95  # Kolmogorov's, at one in a thousand
    for power, mean, variance in ((1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)):
        assert abs((z**power).mean() - mean) < LIMIT * math.sqrt(variance / COUNT)


def test_calls_seeds_indices_and_neighbours_are_independent(ops):
    u, z, named = (x.numpy() for x in ops.noise(np.zeros(COUNT), [[0], [1], [2**32], [-1]]))
    by_seed = ops.noise(np.zeros((COUNT, 1)), np.arange(COUNT)[:, None])[0].numpy().ravel()
    shifted = [np.roll(u[0], lag) for lag in (1, 2, 256)]
    streams = np.array([*u, z[0], named[0], named[1], *shifted, np.roll(by_seed, 1)])
    centred = streams - streams.mean(1, keepdims=True)
    for values in (centred, centred**2):
        correlations = np.corrcoef(values)[np.triu_indices(len(streams), 1)]
        assert np.abs(correlations).max() * math.sqrt(COUNT) < LIMIT
    cells = np.histogram2d(u[0, ::2], u[0, 1::2], 32, [(0, 1), (0, 1)])[0]
    chi_square = ((cells - cells.mean()) ** 2).sum() / cells.mean()
    assert abs(chi_square - 1023) < LIMIT * math.sqrt(2 * 1023)


def test_backward_draws_again_and_saves_nothing(ops):
    x = gs.tensor(np.ones((4, 9)), requires_grad=True)
    y = ops.dropout(x, 0.5, 2**63 - 1)
    assert not y.grad_fn.tensor_wrappers
    y.sum().backward()
    assert_array_equal(y.numpy(), 2 * (drawn(uniform, x.shape, 2**63 - 1, 0) >= 0.5))
    assert_array_equal(x.grad, y.numpy())
    with pytest.raises(OverflowError):
        ops.dropout(x, 0.5, 2**63)


POINT = np.linspace(0.2, 1.3, 12).reshape(3, 4)


def assert_same_derivatives(f, reference):
    for transform in (lambda f: f, gs.jacobian, gs.hessian):
        found, expected = (transform(lambda x, g=g: g(x).sum())(POINT) for g in (f, reference))
        assert_allclose(found, expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("axis", [0, 1])
def test_called_ops_draw_where_they_stand_also_in_a_reduction_and_a_grad(ops, axis):
    z, u, slope = (drawn(f, (3, 4), SEEDS, k) for k, f in enumerate((normal, uniform, uniform)))

    def reference(x):
        # At POINT this equals x, and its derivative is itself times `slope`.
        jittered = gs.exp(slope * (x - POINT)) * POINT
        return (z * (x / 0.75 * (u >= 0.25)) ** 2 * jittered).sum(axis) ** 2

    assert_same_derivatives(lambda x: ops.noisy_sum(x, SEEDS, axis), reference)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_recurrence_draws_at_each_time_step(ops, reverse):
    u = drawn(uniform, (3, 4), SEEDS, 0)

    def reference(x):
        state = total = 0
        for t in range(4)[:: -1 if reverse else 1]:
            state = gs.sin(state + x[:, t]) * u[:, t]
            total = total + state
        return total

    assert_same_derivatives(lambda x: ops.walk(x, SEEDS, reverse=reverse), reference)


def test_explain_names_each_draw_by_its_place_in_the_text():
    formula = "x * normal(n) if uniform(n) < uniform(3, 9, n) else x * uniform(n)"
    plan = plan_package([("ops.yaml", entry(formula, args="Tensor x, int n"))])
    gradient = explain(plan, "f", with_c=False).partition("Gradient")[2]
    found = set(re.findall(r"(?:uniform|normal)\(.*?\)", gradient))
    assert found == {"normal(n, 0)", "uniform(n, 1)", "uniform(3, 9, n)", "uniform(n, 2)"}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("uniform()", "write uniform"),
        ("normal(seed=n)", "write normal"),
        ("uniform(x)", "takes only whole literals"),
        ("uniform(0.5)", "takes only whole literals"),
        ("uniform(n + 1)", "name the draw"),
        ("dropout(x, 0.5, n * 2)", "takes only whole literals"),
        ("uniform(n, n)", "the call of a draw is a whole literal"),
        ("uniform(n, -1)", "the call of a draw is a whole literal"),
    ],
)
def test_a_bad_draw_is_a_located_error(formula, message):
    text = entry(formula, args="Tensor x, int n") + draws.DEFINITIONS
    with pytest.raises(gs.DefinitionError, match=rf"(?s)ops.yaml:5:\d+: .*{message}"):
        plan_package([("ops.yaml", text)])
