"""Each rule of indexed formulas, and the traps that other systems fell into."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from support.tensors import leaf
from support.unoptimised import unoptimised

LOWEST, HIGHEST = -(2**63), 2**63 - 1
REDUCTIONS = "sum mean prod max min logsumexp norm any all argmax argmin".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def ops():
    with unoptimised():
        return gs.load_ops(Path(__file__).with_name("language_ops.yaml"))


def slope(output, x, weight=None):
    """The fused gradient of the output's sum, which must be the recorded one too."""
    weight = np.ones(output.shape, output.dtype) if weight is None else weight
    fused, recorded = (
        gs.grad(output, x, weight, True, graph)[0].numpy() for graph in (False, True)
    )
    assert_allclose(recorded, fused, 1e-5)
    return fused


@pytest.fixture(params=["scatter", "range"])
def reduced(request, ops):
    """Gives each reduction of some terms, and the gradient of the terms. A NaN is left out."""

    def reduce(terms, dtype="float64"):
        v = leaf(np.concatenate([terms, [nan]]), dtype)
        if request.param == "scatter":
            results = [x[0] for x in ops.scattered(v, [0] * len(terms) + [2])]
        else:
            results = ops.ranged(v, [0, len(terms)])
        results = dict(zip(REDUCTIONS, results, strict=True))

        def gradient(name):
            found = slope(results[name], v)
            assert found[-1] == 0
            return found[:-1]

        return {name: result.item() for name, result in results.items()}, gradient

    return reduce


def test_only_the_diagonal_gets_a_gradient(ops):
    x = leaf(np.arange(9).reshape(3, 3))
    out = ops.diagonal(x)
    assert out.tolist() == [0, 4, 8]
    assert_array_equal(slope(out, x), np.eye(3))


def test_a_term_that_lacks_the_variable_counts_each_time(ops):
    x = leaf([1, 2])
    out = ops.five_times(x)
    assert (out.tolist(), slope(out, x).tolist()) == ([5, 10], [5, 5])


def test_reductions_over_nothing(reduced):
    values, gradient = reduced([])
    assert_array_equal(list(values.values()), [0, nan, 1, -inf, inf, -inf, 0, 0, 1, -1, -1])
    assert (values["any"], values["all"]) == (False, True)
    for name in REDUCTIONS[:7]:
        assert gradient(name).size == 0


def test_reductions_over_an_empty_axis(ops):
    results = ops.scattered(np.zeros(0), np.zeros(0, int), 1)
    assert_array_equal([x.item() for x in results], [0, nan, 1, -inf, inf, -inf, 0, 0, 1, -1, -1])
    assert [x.dtype for x in results[6:10]] == [float, bool, bool, np.int64]


@pytest.mark.parametrize("repeats", [1, 150])
def test_ties_share_the_gradient_and_the_first_is_named(reduced, repeats):
    values, gradient = reduced([1, 3, 3, 1, 1, 2] * repeats)
    assert [values[name] for name in ("max", "min", "argmax", "argmin")] == [3, 1, 1, 0]
    assert_allclose(gradient("max") * repeats, [0, 1 / 2, 1 / 2, 0, 0, 0] * repeats)
    assert_allclose(gradient("min") * repeats, [1 / 3, 0, 0, 1 / 3, 1 / 3, 0] * repeats)


@pytest.mark.parametrize("at", [0, 2, 37])
def test_nan_is_the_extreme(reduced, at):
    values, _ = reduced(np.insert(np.arange(40.0), [at, 39], nan))
    assert_array_equal([values[name] for name in ("max", "min", "logsumexp", "norm")], nan)
    assert values["argmax"] == values["argmin"] == at


def test_an_infinite_extreme_is_found(reduced):
    values, gradient = reduced([-inf, -inf])
    assert (values["max"], values["argmax"], gradient("max").tolist()) == (-inf, 0, [0.5, 0.5])


def test_backward_finds_every_extreme_of_a_rounded_sum(ops):
    rng = np.random.default_rng(0)
    x, y = leaf(rng.normal(size=(70, 67)), "float32"), rng.normal(size=(150, 67)).astype("float32")
    (gradient,) = gs.grad(ops.nearest(x, y).sum(), x)
    assert_allclose(gradient.numpy(), y[(x.numpy() @ y.T).argmax(1)] / 3, 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("level", [-2000, 2000])
def test_logsumexp_does_not_overflow(reduced, dtype, level):
    values, gradient = reduced([-inf, level - 900, level, level], dtype)
    assert values["logsumexp"] == pytest.approx(level + np.log(2), 1e-7)
    assert_allclose(gradient("logsumexp"), [0, 0, 0.5, 0.5], atol=1e-4)


def test_logsumexp_of_infinities(reduced):
    values, gradient = reduced([-inf] * 3)
    assert (values["logsumexp"], gradient("logsumexp").tolist()) == (-inf, [0, 0, 0])
    assert reduced([1, inf, inf])[0]["logsumexp"] == inf


def test_norm_is_euclidean_with_slope_zero_at_zero(reduced):
    values, gradient = reduced([3, -4])
    assert values["norm"] == 5
    assert_allclose(gradient("norm"), [0.6, -0.8])
    assert reduced([0, 0])[1]("norm").tolist() == [0, 0]


@pytest.mark.parametrize(
    ("terms", "expected"),
    [([2, 3, 4], [12, 8, 6]), ([0, 3, 4], [12, 0, 0]), ([0, 0, 5], [0, 0, 0])],
)
def test_prod_is_right_through_zeros(reduced, terms, expected):
    assert reduced(terms)[1]("prod").tolist() == expected


def test_the_second_derivative_of_prod_through_two_zeros(ops):
    hessian = gs.hessian(lambda v: ops.scattered(v, [0, 0, 0])[2].sum())(np.array([0.0, 0, 5]))
    assert hessian.tolist() == [[0, 5, 0], [5, 0, 0], [0, 0, 0]]


def test_a_scattered_product_and_argmax(ops):
    v = leaf([0, 3, 4, 0, 0, 5])
    assert slope(ops.scattered(v, [0, 0, 0, 1, 1, 1])[2], v).tolist() == [12, 0, 0, 0, 0, 0]
    assert ops.scattered([1.0, 5, 2, 7], [0, 1, 0, 1])[9].tolist() == [2, 3]


def test_a_term_that_matches_no_segment_adds_nothing(ops):
    v = leaf([1, 2, 4, 8, 16, 32])
    total = ops.scattered(v, [-1, 0, 2, 2**62, LOWEST, 2**32 + 1])[0]
    assert (total.tolist(), slope(total, v).tolist()) == ([2, 0], [0, 1, 0, 0, 0, 0])


def test_a_scatter_is_linear_in_its_terms(ops):
    """A test of each term against each segment would take hours."""
    count = 2**20
    v, dst = leaf(np.arange(count)), np.arange(count)[::-1]
    out = ops.checked_sum(v, dst, count)
    assert_array_equal(out.numpy(), dst)
    assert_array_equal(gs.grad(out, v, v.numpy())[0].numpy(), dst)


def test_a_scatter_by_several_tests(ops):
    u = [[0.5, 1.5], [1, 0], [0, 1], [1, 1], [nan, 0], [0, 2], [1e30, 0]]
    v = leaf([2, 4, 8, -1, 3, 3, 3])
    out = ops.histogram(u, v)
    assert_allclose(out.numpy(), np.log([[1, 16], [4, 1]]))
    assert slope(out, v).tolist() == [1 / 2, 1 / 4, 1 / 8, 0, 0, 0, 0]


def test_require_may_reduce_and_use_lengths(ops):
    assert ops.checked_sum([1.0, 2, 3], [1, 0, 1]).tolist() == [2, 4]
    for dst in ([0, 2], [-1, 0], [[0, 1], [0, 2]]):
        with pytest.raises(ValueError, match=r"checked_sum.*dst must name a segment"):
            ops.checked_sum([1.0, 2], dst)
    with pytest.raises(ValueError, match="a term for each segment"):
        ops.checked_sum([1.0], [0])


class TestLongSumsInFloat32:
    """Added one by one, these are out by a part in a hundred."""

    COUNT = 2**20
    TENTHS = np.full(COUNT, 0.1, "float32")

    def assert_accurate(self, found):
        assert found.dtype == np.float32
        assert_allclose(found.numpy(), self.COUNT * 0.1, 2e-6)

    def test_a_range(self, ops):
        total, average, *_ = ops.ranged(self.TENTHS, [0, self.COUNT])
        self.assert_accurate(total)
        self.assert_accurate(average * self.COUNT)

    def test_a_scatter(self, ops):
        total, *_, length, _, _, _, _ = ops.scattered(self.TENTHS, np.zeros(self.COUNT, int), 1)
        self.assert_accurate(total)
        self.assert_accurate(length**2 * 10)

    def test_a_contraction(self, ops):
        tenths = np.broadcast_to(self.TENTHS, (2, self.COUNT))
        self.assert_accurate(ops.product(tenths, np.ones((self.COUNT, 9), "float32")))

    def test_the_gradient_of_a_gather(self, ops):
        table = leaf([1], "float32")
        out = ops.lookup(table, np.zeros(self.COUNT, int))
        self.assert_accurate(gs.grad(out, table, self.TENTHS)[0])

    def test_the_gradient_of_a_broadcast(self, ops):
        b = leaf([[1]], "float32")
        out = ops.product(self.TENTHS.reshape(-1, 1, 1), b)
        self.assert_accurate(gs.grad(out.sum(), b)[0])


def test_sorting_is_stable_and_puts_nan_last(ops):
    x = leaf([2, nan, -1, 1, 2, inf, 1])
    value, place = ops.ranks(x, 6)
    assert_array_equal(value.numpy(), [1, 1, 2, 2, inf, nan])
    assert place.tolist() == [3, 6, 0, 4, 5, 1]
    assert slope(value, x, np.arange(1.0, 7)).tolist() == [3, 6, 0, 1, 4, 5, 2]
    with pytest.raises(IndexError, match="ranks"):
        ops.ranks(x, 7)


def test_the_terms_are_sorted_once_for_all_ranks(ops):
    """A sort for each rank would take hours."""
    x = np.random.default_rng(0).integers(1000, size=2**17).astype(float)
    assert_array_equal(ops.ranks(x, x.size)[1].numpy(), x.argsort(kind="stable"))


@pytest.mark.parametrize("subscript", [-1, 3, 2**32, 2**62, LOWEST, HIGHEST])
@pytest.mark.parametrize("count", [1, 40])
def test_out_of_range_names_the_op_the_tensor_and_the_value(ops, subscript, count):
    with pytest.raises(IndexError) as raised:
        ops.lookup([1.0, 2, 3], [*[0] * count, subscript, 1])
    assert all(part in str(raised.value) for part in ("lookup", "table", str(subscript)))


@pytest.mark.parametrize("bounds", [[-1, 2], [0, 4], [0, 2**62], [LOWEST, HIGHEST]])
def test_a_range_from_data_cannot_leave_the_tensor(ops, bounds):
    with pytest.raises(IndexError, match="ranged"):
        ops.ranged([1.0, 2, 3], bounds)


@pytest.mark.parametrize("bounds", [[2, 1], [9, 9], [HIGHEST, LOWEST], [2**62, -(2**62) - 9]])
def test_a_range_that_ends_before_it_starts_is_empty(ops, bounds):
    assert_array_equal([x.item() for x in ops.ranged([1.0, 2, 3], bounds)[:3]], [0, nan, 1])


def test_what_is_not_evaluated_is_neither_out_of_range_nor_nan(ops):
    x = leaf([4, -1, 0, nan])
    out = ops.untaken(x, [0, 1, 2, 3, 4, -1, 2**62])
    assert out.tolist() == [[2, 0, 0, 0, 0, 0, 0]] * 5
    assert slope(out, x).tolist() == [5 / 4, 0, 0, 0]
    (gradient,) = gs.grad(out.sum(), x, create_graph=True)
    assert slope(gradient, x).tolist() == [-5 / 32, 0, 0, 0]


@pytest.mark.parametrize("length", [1, 2, 5])
def test_pad_modes_are_those_of_numpy(ops, length):
    xs = [leaf(np.arange(length)) for _ in range(4)]
    out = ops.padded(*xs, np.arange(-13, length + 13))
    assert_array_equal(out[0].numpy(), np.pad(xs[0].numpy(), 13, constant_values=-1.5))
    assert_array_equal(slope(out, xs[0]), np.ones(length))
    for row, mode in enumerate(["edge", "reflect", "wrap"], 1):
        expected = np.pad(np.arange(length), 13, mode)
        assert_array_equal(out[row].numpy(), expected)
        assert_array_equal(slope(out, xs[row]), np.bincount(expected))


def test_pad_modes_at_the_ends_of_int64(ops):
    out = ops.padded(*[np.arange(7.0)] * 4, [LOWEST, HIGHEST])
    assert out.tolist() == [[-1.5, -1.5], [0, 6], [4, 5], [6, 0]]


def test_an_empty_axis_has_no_edge(ops):
    with pytest.raises(IndexError, match="padded"):
        ops.padded(*[np.zeros(0)] * 4, [0])
    assert ops.padded(*[np.zeros(0)] * 4, np.zeros(0, int)).shape == (4, 0)
    assert ops.differences(np.zeros(0)).tolist() == [10]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_huge_position_stays_on_its_side_and_nan_reads_nan(ops, dtype):
    x, u = leaf([[1, 2, 3]], dtype), np.array([1e30, inf, -1e30, -inf, 0.9, nan], dtype)
    assert_array_equal(ops.next_to(x, u).numpy(), [3, 3, 1, 1, 2, nan])
    assert slope(ops.next_to(x, u), x).tolist() == [[2, 1, 2]]
    with pytest.raises(IndexError, match="next_to"):
        ops.next_to(x, u[0], row=1)


@pytest.mark.parametrize("u", [nan, inf, -1, 1e30])
def test_a_wild_position_without_pad_is_out_of_range(ops, u):
    with pytest.raises(IndexError, match="at_position"):
        ops.at_position([1.0, 2], u)


def test_int_truncates_saturates_and_has_no_gradient(ops):
    whole, _ = ops.truncated([1.9, -1.9, -0.5, 1e30, -inf, nan])
    assert whole.tolist() == [1, -1, 0, 2**53, -(2**53), -(2**53)]
    u = leaf([2.5, -3.5])
    assert slope(ops.truncated(u)[1], u).tolist() == [2, -3]


def test_integers_are_those_of_python_until_they_wrap(ops):
    numbers = [0, 1, -1, 7, -7, 3, 63, 64, 2**53 + 1, LOWEST, HIGHEST]
    pairs = list(itertools.product(numbers, repeat=2))
    found = ops.arithmetic(*np.transpose(pairs)).numpy().T.tolist()
    for at, (a, b) in enumerate(pairs):
        earlier = [x for x, _ in pairs[:at]]
        exact = [a + b, a - b, a * b, b and a // b, b and a % b]
        exact += [a << min(b, 64), a >> b] if b >= 0 else [0, 0]
        exact += [a & b | a ^ 5, abs(a) - b, max([LOWEST, *earlier]), min([HIGHEST, *earlier])]
        wrapped = [(x - LOWEST) % 2**64 + LOWEST for x in [*exact, a != HIGHEST]]
        assert found[at] == wrapped, (a, b)


def test_labels_do_not_widen_the_op(ops):
    assert ops.lookup(np.ones(2, "float32"), np.array([1], "int64")).dtype == np.float32
    assert ops.lookup(np.ones(2, "float32"), np.array([1], "int32")).dtype == np.float32
    with pytest.raises(TypeError, match="lookup"):
        ops.lookup([1.0, 2], [1.0])


def test_a_name_is_defined_wherever_it_is_read(ops):
    assert_allclose(ops.differences(np.log([2, 5])).numpy(), [11, 13, 6])


def test_lengths_are_numbers_and_expressions(ops):
    x, w = np.arange(6.0), [1.0, 1]
    assert ops.windows(x, w, stride=2).tolist() == [1, 5, 9]
    assert ops.windows(x, w, [0.5, 0, 0], stride=3).tolist() == [301.5, 307.5]
    assert ops.windows(x[:1], w).shape == (0,)


@pytest.mark.parametrize(
    ("op", "shapes", "named"),
    [
        ("product", [(2, 3), (4, 5)], ["a", "b", "(2, 3)", "(4, 5)"]),
        ("product", [(3,), (3, 5)], ["a", "(3,)"]),
        ("product", [(2, 1), (4, 5)], ["a", "b", "(2, 1)", "(4, 5)"]),
        ("product", [(2, 1, 1), (3, 1, 1)], ["a", "b", "(2, 1, 1)", "(3, 1, 1)"]),
        ("diagonal", [(2, 3)], ["x", "(2, 3)"]),
        ("windows", [(1,), (3,)], ["x", "w", "(1,)", "(3,)"]),
    ],
)
def test_lengths_that_disagree_or_fall_below_zero(ops, op, shapes, named):
    with pytest.raises(ValueError, match=op) as raised:
        getattr(ops, op)(*map(np.ones, shapes))
    assert all(part in str(raised.value) for part in named)


def test_leading_axes_broadcast(ops):
    rng = np.random.default_rng(0)
    a, b = leaf(rng.normal(size=(4, 1, 2, 3))), leaf(rng.normal(size=(5, 3, 6)))
    out = ops.product(a, b)
    assert_allclose(out.numpy(), a.numpy() @ b.numpy())
    assert_allclose(slope(out, a), np.broadcast_to(b.numpy().sum((0, 2)), a.shape))


def test_names_hide_functions_and_constants(ops):
    assert_allclose(ops.hiding([1.0, 2], [3.0, 4]).numpy(), np.array([3, 8]) + np.sin(3) + 2)


def test_grad_replaces_one_gradient_in_every_mode(ops):
    x, w = leaf([0.9, 2.2, 3.1]), leaf([10, 20, 30])
    out = ops.flipped(x, w)
    assert slope(out, x, np.array([1.0, 2, 3])).tolist() == [90, 40, 10]
    assert slope(out, w).tolist() == [3, 2, 1]
    assert gs.jvp(lambda x: ops.flipped(x, w), x, np.array([1.0, 0, 0]))[1].tolist() == [0, 0, 30]


@pytest.mark.parametrize("spoilt", ["k", "v"])
@pytest.mark.parametrize(("length", "row"), [(5, 3), (300, 133), (300, 299)])
def test_nan_in_a_later_key_or_value_leaves_earlier_rows_untouched(ops, spoilt, length, row):
    rng = np.random.default_rng(0)
    arrays = {name: rng.normal(size=(length, 32)).astype("float32") for name in "qkv"}

    def output_and_gradient():
        q = leaf(arrays["q"], "float32")
        out = ops.causal_attention(q, arrays["k"], arrays["v"])
        return out.numpy(), gs.grad(out.sum(), q)[0].numpy()

    before = output_and_gradient()
    arrays[spoilt][row] = nan
    for clean, found in zip(before, output_and_gradient(), strict=True):
        assert_allclose(found[:row], clean[:row], 1e-4, 1e-5, equal_nan=False)
        assert np.isnan(found[row:]).all()


def test_nan_in_an_earlier_query_leaves_the_gradients_of_later_keys_untouched(ops):
    q, k, v = (leaf(x, "float32") for x in np.random.default_rng(0).normal(size=(3, 300, 32)))
    out = ops.causal_attention(np.where(np.arange(300)[:, None] == 133, nan, q.numpy()), k, v)
    for gradient in gs.grad(out.sum(), [k, v]):
        assert_array_equal(np.isnan(gradient.numpy()).any(1), np.arange(300) <= 133)


def test_and_and_or_give_an_operand_and_an_index_may_be_an_underscore(ops):
    x = leaf([3, 8])
    out = ops.idioms(x, [0, 2])
    assert out.tolist() == [[6, 12], [0, 16]]
    assert slope(out, x).tolist() == [2, 3.5]


def test_a_softmax_and_a_sort_within_segments_have_no_loop_over_pairs(ops):
    """The pairs of these terms would take hours."""
    rows = np.random.default_rng(0).normal(size=(4, 100_000))
    a, dst = leaf(rows.ravel()), np.arange(rows.size) % rows.shape[1]
    softmax, second = ops.by_segment(a, dst, rows.shape[1])
    shares = np.exp(rows) / np.exp(rows).sum(0)
    assert_allclose(softmax.numpy(), shares.ravel())
    assert_array_equal(second.numpy(), np.sort(rows, 0)[1])
    (softmax[: rows.shape[1]].sum() + second.sum()).backward()
    expected = shares[0] * (np.eye(4, 1) - shares) + (rows == second.numpy())
    assert_allclose(a.grad.numpy(), expected.ravel(), atol=1e-12)


@pytest.mark.parametrize("half", [0, 1, 5, 8, 21])
def test_cases_that_meet_inside_a_vector(half):
    with unoptimised():
        op = gs.define_ops("""
        - op: turned
          args: (Tensor x, Tensor w)
          layout: (D), (H) -> (D)
          require: |
            x must be twice as long as w: D == 2 * H
          formula: out[d] = x[d + H] * w[d] if d < H else -x[d - H]
        """).turned
    x, w = leaf(np.arange(2.0 * half)), leaf(np.arange(half) + 3.0)
    out, (low, high) = op(x, w), np.split(x.numpy(), 2)
    assert_array_equal(out.numpy(), np.concatenate([high * w.numpy(), -low]))
    assert_array_equal(slope(out, x), np.concatenate([-np.ones(half), w.numpy()]))
    assert_array_equal(slope(out, w), high)
