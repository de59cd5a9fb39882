"""The portable form of indexed formulas on our tensors, against NumPy and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from gradsmith_standard.indexed.fields import Field
from support.indexed_portable import PortableOp, portable_op
from support.indexed_portable_cases import CASES, normal, weights

nan, inf = np.nan, np.inf


def leaves(*arrays):
    return [
        None
        if x is None
        else gs.tensor(np.asarray(x), requires_grad=np.asarray(x).dtype.kind == "f")
        for x in arrays
    ]


def inner(tensors, arrays):
    return sum((x * gs.tensor(w)).sum() for x, w in zip(tensors, arrays, strict=True))


def gradients(total, varied):
    if not total.requires_grad:
        return [gs.zeros_like(x) for x in varied]
    found = gs.grad(total, varied, create_graph=True, allow_unused=True)
    return [gs.zeros_like(x) if g is None else g for x, g in zip(varied, found, strict=True)]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_values_and_three_derivatives(case):
    tensors = leaves(*case.arrays)
    varied = [tensors[k] for k in case.varied]
    outputs = case.op.values(*tensors, **case.attributes)
    for found, expected in zip(outputs, case.expected(case.arrays), strict=True):
        assert_allclose(found.numpy(), expected, 1e-12, 1e-12, strict=True)
    reals = [x for x in outputs if x.dtype.kind == "f"]
    recorded = gradients(inner(reals, case.adjoints), varied)
    derived = case.op.gradients(tensors, [*map(gs.tensor, case.adjoints)], **case.attributes)
    derived = [derived[k] for k in case.varied]
    for a, b in zip(recorded, derived, strict=True):
        assert_allclose(a.numpy(), b.numpy(), 1e-10, 1e-10, equal_nan=False, strict=True)
    for found in recorded, derived:
        for expected, tolerance in zip(case.slopes, (1e-8, 1e-6, 1e-3), strict=True):
            slope = inner(found, case.directions)
            assert slope.item() == pytest.approx(expected, tolerance, tolerance)
            found = gradients(slope, varied) if tolerance < 1e-3 else None


def both_gradients(name, arrays, adjoints, **attributes):
    """By differentiating the values, and as derived."""
    op, tensors = portable_op(name), leaves(*arrays)
    varied = [x for x in tensors if x.requires_grad]
    outputs = [x for x in op.values(*tensors, **attributes) if x.dtype.kind == "f"]
    pairs = [
        (x, np.asarray(w, float)) for x, w in zip(outputs, adjoints, strict=True) if w is not None
    ]
    yield varied, gradients(inner(*zip(*pairs, strict=True)), varied)
    adjoints = [None if w is None else gs.tensor(np.asarray(w, float)) for w in adjoints]
    yield varied, [x for x in op.gradients(tensors, adjoints, **attributes) if x is not None]


@pytest.mark.parametrize("spoilt", [1, 2], ids=["key", "value"])
def test_a_later_nan_leaves_earlier_rows_of_attention_untouched(spoilt):
    arrays = [normal(4, 3), normal(4, 3), normal(4, 2)]
    arrays[spoilt][3] = nan

    def rows(count):
        given = [x[:count] for x in arrays]
        yield portable_op("causal_attention").values(*leaves(*given))[0].numpy()[:3]
        for varied, found in both_gradients("causal_attention", given, [weights((count, 2))]):
            yield found[0].numpy()[:3]
            yield gradients(found[0].sum(), varied[:1])[0].numpy()[:3]

    for found, expected in zip(rows(4), rows(3), strict=True):
        assert_allclose(found, expected, atol=1e-12, equal_nan=False)


def test_a_masked_matrix_product_has_the_infinities_of_its_terms():
    random, is_taken = np.random.default_rng(0), np.tri(4, dtype=bool)[..., None]
    points = [-inf, inf, nan, 0, *[-2, -1, 1, 3] * 3]
    for _ in range(20):
        a, b, g = (random.choice(points, shape) for shape in ((4, 4), (4, 3), (4, 3)))
        with np.errstate(invalid="ignore"):
            out = np.where(is_taken, a[..., None] * b, 0).sum(1)
            a_grad = np.where(is_taken, g[:, None] * b, 0).sum(2)
            b_grad = np.where(is_taken, a[..., None] * g[:, None], 0).sum(0)
        assert_array_equal(portable_op("lower_matmul").values(*leaves(a, b))[0].numpy(), out)
        for _, found in both_gradients("lower_matmul", [a, b], [g]):
            assert_array_equal(found[0].numpy(), a_grad)
            assert_array_equal(found[1].numpy(), b_grad)


@pytest.mark.parametrize(
    ("x", "output", "value", "gradient"),
    [
        ([3, -1, 3], 2, 9, [3, 0, 3]),  # ties share
        ([0, 0, 0], 5, 0, [0, 0, 0]),  # a norm at 0
        ([2e100, 0, 0], 5, 4e200, [4e100, 0, 0]),  # its squares would overflow
        ([40, 0, 40], 4, 1600 + np.log(2), [40, 0, 40]),  # so would these exponentials
        ([], 2, -inf, []),
    ],
)
def test_hard_points_of_reductions(x, output, value, gradient):
    arrays = [np.array(x, float), np.ones(len(x), bool)]
    assert portable_op("reduced").values(*leaves(*arrays))[output].item() == pytest.approx(value)
    for _, found in both_gradients(
        "reduced", arrays, [1 if k == output else None for k in range(6)]
    ):
        assert_allclose(found[0].numpy(), gradient)


def test_logsumexp_has_no_slope_where_all_terms_are_minus_infinity():
    for _, (found,) in both_gradients(
        "scattered", [[-inf, -inf, 1], [0, 0, 1]], [None, [1] * 4, None]
    ):
        assert found.tolist() == [0, 0, 1]


def test_what_is_beyond_a_clamp_adds_nothing():
    for varied, found in both_gradients("branches", [[0.0, -4.0], [1.0]], [[1, 1]]):
        assert found[0].tolist() == [0, -0.25]
        assert gradients(found[0].sum(), varied)[0].tolist() == [0, -0.0625]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_an_empty_batch(case):
    arrays = list(case.arrays)
    rank = max(x.ndim for x in arrays if x is not None)
    arrays[0] = np.zeros((0, *[1] * rank, *arrays[0].shape))
    outputs = case.op.values(*leaves(*arrays), **case.attributes)
    assert {x.shape[0] for x in outputs} == {0}
    adjoints = [x for x in outputs if x.dtype.kind == "f"]
    found = case.op.gradients(leaves(*arrays), adjoints, **case.attributes)
    for k in case.varied:
        assert_array_equal(found[k].numpy(), np.zeros_like(arrays[k]), strict=True)


def test_only_what_is_wanted_is_read():
    a, b, g = leaves(normal(3, 3), normal(3, 2), normal(3, 2))
    a_grad, b_grad = portable_op("lower_matmul").gradients([a, b], [g], wanted=[False, True])
    assert a_grad is None
    assert_allclose(b_grad.numpy(), np.tril(a.numpy()).T @ g.numpy())


def test_int_stops_at_its_ends():
    x, u = leaves([1.0, 2.0, 3.0], [1e30, -inf, -0.9, nan])
    assert_array_equal(portable_op("nearest").values(x, u)[0].numpy(), [3, 1, 2, nan])


def test_integers_are_pythons_until_they_wrap():
    def wrapped(number):
        return (number + 2**63) % 2**64 - 2**63

    firsts, seconds, seed = (
        [-(2**63), -7, 0, 5, 2**62 + 1],
        [-3, -1, 0, 2, 63, 64, 200],
        2**40 + 2**9,
    )
    found = portable_op("integers").values(*leaves(np.c_[firsts], seconds), seed=seed)
    for place in np.ndindex(len(firsts), len(seconds)):
        a, b = firsts[place[0]], seconds[place[1]]
        shifted = [a << b, a >> b] if b >= 0 else [0, 0]
        mixed = (a * 1000003 ^ b | 1) + (wrapped(seed * seed) >> 40)
        expected = [*(divmod(a, b) if b else (0, 0)), *shifted, mixed]
        assert [x.numpy()[place] for x in found] == list(map(wrapped, expected))


def test_checks():
    picked, x = portable_op("picked"), normal(8)
    for at in -1, 8:
        with pytest.raises(IndexError, match=f"picked: subscript {at} is out of range for x.* 8"):
            picked.values(*leaves(x, [[0, 1], [at, 2]]))
    with pytest.raises(ValueError, match="picked: at must not hold 7"):
        picked.values(*leaves(x, [7]))
    with pytest.raises(IndexError, match="segments: subscript"):
        portable_op("segments").values(*leaves(normal(3, 2), [0, 10**15]))


def test_data_may_be_all_that_bounds_a_range():
    assert portable_op("counted").values(*leaves(2.0, [0, 4, -3]))[0].tolist() == [0, 15, 0]


LONG = 2000
_PLACES = np.arange(LONG)


@pytest.mark.parametrize(
    ("name", "arrays"),
    [
        ("causal_attention", [normal(80, 600)] * 3),
        ("dense", [normal(160, 160), normal(160, 160), normal(160)]),
        ("conv", [normal(1, 48, 10, 10), normal(96, 48, 3, 3)]),
        ("propagate", [normal(LONG, 1), normal(LONG), _PLACES, _PLACES]),
        ("scattered", [normal(LONG), _PLACES]),
        ("edge_softmax", [normal(LONG), _PLACES, normal(LONG)]),
        ("scattered_prod", [normal(LONG), _PLACES // 3]),
        ("grouped_softmax", [normal(LONG), _PLACES // 3]),
        ("segments", [normal(LONG, 1), _PLACES]),
        ("windows", [normal(LONG)]),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_no_array_has_the_product_of_all_lengths(name, arrays, monkeypatch):
    sizes, make = [], Field.__init__
    monkeypatch.setattr(
        Field, "__init__", lambda *given: sizes.append(given[2].size) or make(*given)
    )
    op, attributes = portable_op(name), {"N": LONG} if "scattered" in name else {}
    outputs = op.values(*leaves(*arrays), **attributes)
    adjoints = [np.ones(x.shape) for x in outputs if x.dtype.kind == "f"]
    for _ in both_gradients(name, arrays, adjoints, **attributes):
        assert max(sizes) < 100_000


def test_an_inlined_op_keeps_its_authored_gradient_at_every_order():
    op = PortableOp("""
- {op: rounded, args: (Tensor x), formula: round(x), grad: {x: out_grad * x}, surrogate: true}
- op: f
  args: (Tensor x)
  layout: (N) -> (N)
  formula: out[i] = sum(rounded(x[j]) * x[i] for j in range(i))
""")
    (x,) = leaves([0.25, 2.75])
    (found,) = op.gradients([x], [gs.ones(2, dtype=gs.float64)])
    assert found.tolist() == [0.25 * 2.75, 0]
    assert gradients(found[1], [x])[0].tolist() == [0.25, 0]
