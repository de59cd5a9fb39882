"""Each functor against the dense computation, which plain loops over NumPy arrays do here."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs
from gradsmith import SelectedRows, sparse

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


class Sample:
    def __init__(self, rows, value, height):
        self.rows, self.value = rows, value
        self.sparse = SelectedRows(rows, value, height)
        total = np.zeros((height, *value.shape[1:]))
        for row, one in zip(rows, value, strict=True):
            total[row] += one
        self.dense = total.astype(value.dtype)


@st.composite
def samples(draw, count):
    """Some SelectedRows of one shape, and a dense array of that shape."""
    height = draw(st.sampled_from([1, 5, 40, 5000]))
    width = draw(st.sampled_from([(), (0,), (1,), (3,), (17,), (2, 3)]))
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    made = []
    for _ in range(count):
        rows = draw(st.lists(st.integers(0, height - 1), max_size=12))
        rows += rows[: draw(st.integers(0, 3))]
        made.append(Sample(rows, random.uniform(1, 2, (len(rows), *width)).astype(dtype), height))
    return *made, random.normal(size=(height, *width)).astype(dtype)


def assert_same(result, expected):
    dense = result.to_dense() if isinstance(result, SelectedRows) else result
    assert_allclose(dense.numpy(), expected, rtol=2e-6, atol=1e-6, strict=True)


@seeded
@given(samples(1))
def test_to_dense_and_merge(drawn):
    a, _ = drawn
    assert a.sparse.shape == a.dense.shape
    assert_array_equal(a.sparse.to_dense().numpy(), a.dense, strict=True)
    merged = a.sparse.merge()
    assert merged.rows.tolist() == sorted(set(a.rows))
    assert_array_equal(merged.value.numpy(), a.dense[sorted(set(a.rows))], strict=True)


@seeded
@given(samples(2))
def test_sums_and_products(drawn):
    a, b, dense = drawn
    for total in sparse.add(a.sparse, b.sparse), a.sparse + b.sparse:
        assert total.rows.tolist() == a.rows + b.rows
        assert_same(total, a.dense + b.dense)
    tensor = gs.tensor(dense)
    for total in sparse.add_tensor(a.sparse, tensor), a.sparse + tensor, dense + a.sparse:
        assert isinstance(total, gs.Tensor)
        assert_same(total, a.dense + dense)
    assert_array_equal(tensor.numpy(), dense)
    assert_same(a.sparse - b.sparse, a.dense - b.dense)
    assert_same(tensor - a.sparse, dense - a.dense)
    assert_same(a.sparse * 2.5, a.dense * 2.5)
    assert_same(-3 * a.sparse, a.dense * -3)


@seeded
@given(samples(3))
def test_appending(drawn):
    a, b, c, _ = drawn
    assert sparse.add_to(b.sparse, a.sparse) is a.sparse
    assert_same(a.sparse, a.dense + b.dense)
    sparse.sum_to([b.sparse, c.sparse], a.sparse)
    assert a.sparse.rows.tolist() == a.rows + b.rows + b.rows + c.rows
    assert_same(a.sparse, a.dense + 2 * b.dense + c.dense)
    assert_same(b.sparse, b.dense)


@seeded
@given(samples(3))
def test_merging_several(drawn):
    *parts, _ = drawn
    inputs, total = [part.sparse for part in parts], sum(part.dense for part in parts)
    merged = sparse.merge_add(inputs)
    assert merged.rows.tolist() == sorted({row for part in parts for row in part.rows})
    assert_same(merged, total)
    assert_same(sparse.merge_average(inputs), total / 3)
    assert_same(sparse.merge_add(inputs[0]), parts[0].dense)


UPDATES = {"assign": lambda _, by: by, "add": np.add, "sub": np.subtract}
UPDATES |= {"mul": np.multiply, "div": np.divide}


@seeded
@given(samples(1), st.sampled_from(sorted(UPDATES)), st.booleans())
def test_updating_a_dense_tensor(drawn, op, is_strided):
    a, dense = drawn
    target = gs.tensor(dense[::-1])[::-1] if is_strided else gs.tensor(dense)
    assert sparse.update_to_tensor(op, a.sparse, target) is target
    for row in set(a.rows):
        dense[row] = UPDATES[op](dense[row], a.dense[row])
    assert_array_equal(target.numpy(), dense, strict=True)
    sparse.add_to_tensor(a.sparse, target)
    assert_array_equal(target.numpy(), dense + a.dense, strict=True)


def test_in_place_operators_edit_the_tensor_itself():
    target = alias = gs.tensor([1.0, 1.0, 1.0])
    target -= 0.5 * SelectedRows([2, 2], [1.0, 3.0], 3)
    target += SelectedRows([0], [4.0], 3)
    assert alias.tolist() == [5, 1, -1]


def test_many_repeats_keep_their_digits():
    rows = np.arange(300_000) % 3 // 2
    total = SelectedRows(rows, np.full((len(rows), 2), 0.1, np.float32), 2).to_dense()
    assert_allclose(total.numpy(), [[20_000] * 2, [10_000] * 2], rtol=1e-7)


def test_rows_beyond_32_bits_are_merged():
    rows = [2**40 + 1, 3, 2**40 + 1, 2**62, 2**11]
    merged = SelectedRows(rows, [1, 2, 4, 8, 16], 2**62 + 1).merge()
    assert merged.rows.tolist() == [3, 2**11, 2**40 + 1, 2**62]
    assert merged.value.tolist() == [2, 16, 5, 8]


def test_the_bits_do_not_depend_on_the_threads(threads):
    random = np.random.default_rng(0)
    # Large enough for the elementwise kernels among them to be shared out.
    a, b = (
        SelectedRows(random.integers(0, 300, 1024), random.normal(size=(1024, 64)).astype("f"), 300)
        for _ in range(2)
    )
    start = random.normal(size=(300, 64)).astype("f")

    def everything():
        target = gs.tensor(start)
        sparse.add_to_tensor(a * 0.3, target)
        sparse.update_to_tensor("mul", sparse.merge_average([a, b]), target)
        return sparse.add_tensor(a + b, target).numpy().tobytes()

    threads(1)
    expected = everything()
    for count in 1, 2, 3:
        threads(count)
        assert all(everything() == expected for _ in range(1000))


def test_functors_are_differentiable():
    value = gs.tensor(np.random.default_rng(0).uniform(1, 2, (3, 2)), requires_grad=True)
    dense = gs.tensor(np.arange(8.0).reshape(4, 2), requires_grad=True)

    def f(value, dense):
        rows = SelectedRows([3, 0, 3], value, 4)
        return sparse.update_to_tensor("mul", sparse.merge_average([rows, rows * 2]), rows + dense)

    assert gs.gradcheck(f, (value, dense))
    assert gs.gradgradcheck(f, (value, dense))


def test_passing_it_on_never_copies_rows():
    given_rows = np.array([1, 0])
    first = SelectedRows(given_rows, [1.0, 2.0], 2)
    given_rows[0] = 99
    assert first.rows.tolist() == [1, 0]
    for later in first * 2, -first, first.copy(), SelectedRows(first.rows, [3.0, 4.0], 2):
        assert later.rows is first.rows
    with pytest.raises(ValueError, match="read-only"):
        first.rows[0] = 99


def test_repr_and_pickle():
    rows = pickle.loads(pickle.dumps(SelectedRows([2, 0], [[1.0, 2.0], [3.0, 4.0]], 5)))
    assert repr(rows) == (
        "SelectedRows(\n    rows=[2, 0],\n    value=[[1., 2.],\n           [3., 4.]],\n"
        "    height=5, dtype=float64)"
    )


@pytest.mark.parametrize(
    ("rows", "error", "words"),
    [
        ([0, 4], IndexError, "row 4 is out of range for height 4"),
        ([-1, 0], IndexError, "row -1 is out of range for height 4"),
        ([0.0, 1.0], TypeError, "rows must be integers, not float64"),
        ([True, False], TypeError, "rows must be integers, not bool"),
        ([[0, 1]], ValueError, "rows must have one axis"),
        ([0, 1, 2], ValueError, "a row for each of the 3 rows"),
    ],
)
def test_bad_rows_are_refused(rows, error, words):
    with pytest.raises(error, match=words):
        SelectedRows(rows, np.ones((2, 3)), 4)


@pytest.mark.parametrize(("height", "width", "words"), [(5, 3, "heights"), (4, 2, "widths")])
def test_unequal_shapes_leave_the_target_unchanged(height, width, words):
    good, bad = (
        SelectedRows([1], np.ones((1, 3)), 4),
        SelectedRows([1], np.ones((1, width)), height),
    )
    dense = gs.zeros((4, 3))
    for call in (
        lambda: sparse.add(good, bad),
        lambda: sparse.add_tensor(bad, dense),
        lambda: bad + dense,
        lambda: sparse.add_to(bad, good),
        lambda: sparse.sum_to([good, bad], good),
        lambda: sparse.merge_add([good, bad]),
        lambda: sparse.merge_average([good, bad]),
        lambda: sparse.add_to_tensor(bad, dense),
        lambda: sparse.update_to_tensor("assign", bad, dense),
    ):
        with pytest.raises(ValueError, match=f"the {words} differ"):
            call()
    assert good.rows.tolist() == [1]
    assert not dense.numpy().any()


def test_other_misuse_is_named():
    rows, counts = SelectedRows([0], [1.5], 2), gs.tensor([1, 2])
    with pytest.raises(ValueError, match="op must be one of assign, add, sub, mul, div"):
        sparse.update_to_tensor("pow", rows, gs.zeros(2))
    with pytest.raises(TypeError, match="float64 values do not fit a int64 target"):
        sparse.add_to_tensor(rows, counts)
    with pytest.raises(TypeError, match="expected SelectedRows, not Tensor"):
        sparse.add(rows, counts)
    with pytest.raises(TypeError, match="not SelectedRows"):
        gs.exp(rows)
    with pytest.raises(gs.GradError, match="leaf that requires a gradient"):
        sparse.add_to_tensor(rows, gs.tensor([1.0, 2.0], requires_grad=True))
    assert counts.tolist() == [1, 2]
