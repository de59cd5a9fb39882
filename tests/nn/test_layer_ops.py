"""The neural-network ops against loops and closed forms, and on bad input."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gradsmith as gs


def leaf(values):
    return gs.tensor(values, gs.float64, requires_grad=True)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def log_softmax(x, axis):
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


@pytest.mark.parametrize("batch", [(), (5,), (2, 3), (0,), (2, 0)])
def test_linear_is_one_node_with_contiguous_gradients(batch):
    x, weight, bias = leaf(normal(*batch, 3)), leaf(normal(4, 3)), leaf(normal(4))
    y = gs.linear(x, weight, bias)
    assert y.grad_fn.name() == "GradNodeLinearMid"
    assert_allclose(y.numpy(), x.numpy() @ weight.numpy().T + bias.numpy())
    y.sum().backward()
    assert weight.grad.numpy().flags.c_contiguous
    assert_allclose(weight.grad, np.tile(x.numpy().reshape(-1, 3).sum(0), (4, 1)))
    assert_array_equal(bias.grad, np.full(4, math.prod(batch)))


def test_gelu_forms():
    x = np.linspace(-6, 6, 25)
    assert_allclose(gs.gelu(x), [v * math.erfc(-v / math.sqrt(2)) / 2 for v in x], atol=1e-14)
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    assert_allclose(gs.gelu(x, "tanh"), x * (1 + np.tanh(inner)) / 2, atol=1e-14)


def test_softmax_survives_large_and_masked_logits():
    x = leaf([[1000, 1000, -np.inf]])
    assert_array_equal(gs.softmax(x).numpy(), [[0.5, 0.5, 0]])
    assert_allclose(gs.log_softmax(x).numpy(), [[-math.log(2), -math.log(2), -np.inf]])
    gs.cross_entropy(x, [0]).backward()
    assert_allclose(x.grad, [[-0.5, 0.5, 0]])


def test_layer_norm_does_not_cancel_a_large_mean():
    x = np.float32(1e4) + np.arange(4, dtype=np.float32)
    assert_allclose(gs.layer_norm(x, eps=0), (np.arange(4) - 1.5) / math.sqrt(1.25), rtol=1e-6)


def test_dropout_is_seeded_and_scaled():
    x = leaf(np.ones(20_000))
    gs.manual_seed(1)
    y = gs.dropout(x, 0.75)
    gs.manual_seed(1)
    assert_array_equal(y.numpy(), gs.dropout(x, 0.75).numpy())
    assert set(y.tolist()) == {0, 4}
    assert float(y.mean()) == pytest.approx(1, abs=0.05)
    assert_array_equal(gs.grad(y.sum(), x)[0], y.numpy())
    assert_array_equal(gs.dropout(x, 1).numpy(), np.zeros(x.shape))
    assert gs.dropout(x, 0.75, training=False) is x


@pytest.mark.parametrize(
    ("padding_idx", "expected"), [(None, [1, 0, 2, 0]), (0, [0, 0, 2, 0]), (-2, [1, 0, 0, 0])]
)
def test_embedding_adds_repeats_and_skips_padding(padding_idx, expected):
    table = leaf([[1], [2], [3], [4]])
    rows = gs.embedding([0, 2, 2], table, padding_idx)
    assert_array_equal(rows.numpy(), [[1], [3], [3]])
    rows.sum().backward()
    assert_array_equal(table.grad.numpy().ravel(), expected)


@pytest.mark.parametrize("ids", [2, [], [[3, 0]], np.arange(4, dtype=np.int32)[::-2]])
@pytest.mark.parametrize("order", "CF")
def test_embedding_takes_any_layout(ids, order):
    table = np.asarray(normal(4, 3), order=order)
    assert_array_equal(gs.embedding(ids, table), table[np.asarray(ids, int)])


@pytest.mark.parametrize("wrong", [-1, 4, 2**40, -(2**63)])
def test_an_index_out_of_range_is_named(wrong):
    with pytest.raises(IndexError, match=f"embedding: id {wrong} .* height 4"):
        gs.embedding([0, wrong], normal(4, 2))
    for options in {}, {"weight": np.ones(4)}, {"label_smoothing": 0.1}, {"ignore_index": 0}:
        with pytest.raises(IndexError, match=f"cross_entropy: subscript {wrong} .* length 4"):
            gs.cross_entropy(normal(2, 4), [0, wrong], **options)


@pytest.mark.parametrize("groups", [1, 2])
def test_conv2d_matches_a_loop(groups):
    x, weight, bias = normal(2, 4, 7, 6), normal(6, 4 // groups, 3, 2), normal(6)
    y = gs.conv2d(x, weight, bias, (2, 1), (1, 2, 0, 1), (1, 2), groups)
    padded = np.pad(x, ((0, 0), (0, 0), (1, 2), (0, 1))).reshape(2, groups, -1, 10, 7)
    expected = np.empty((2, 6, 4, 5))
    for n, f, i, j in np.ndindex(expected.shape):
        window = padded[n, f * groups // 6, :, 2 * i : 2 * i + 3, j : j + 3 : 2]
        expected[n, f, i, j] = np.sum(window * weight[f]) + bias[f]
    assert_allclose(y, expected)
    assert_allclose(gs.conv2d(x[1], weight, bias, (2, 1), (1, 2, 0, 1), (1, 2), groups), y[1])


def test_conv2d_keeps_no_patches_and_takes_an_empty_batch():
    x, weight = leaf(normal(0, 2, 4, 4)), leaf(normal(3, 2, 3, 3))
    y = gs.max_pool2d(convolved := gs.conv2d(x, weight), 2)
    assert set(convolved.grad_fn.next_functions[0][0].tensor_wrappers) == {"x", "weight"}
    assert y.shape == (0, 3, 1, 1)
    y.sum().backward()
    assert_array_equal(weight.grad, np.zeros(weight.shape))


def test_max_pool2d_ties_nan_and_minus_infinity():
    x = leaf([[[1, 1, np.nan, 9, -np.inf, -np.inf]]])
    y = gs.max_pool2d(x, (1, 2))
    assert_array_equal(y.numpy(), [[[1, np.nan, -np.inf]]])
    y.backward(np.ones(y.shape))
    assert_array_equal(x.grad, [[[1, 0, 1, 0, 1, 0]]])


def test_attention_masks_combine():
    query, key, value = normal(2, 3, 4), normal(5, 4), normal(2, 5, 6)
    mask = np.array([True, False, True, True, True])
    logits = np.where(mask & np.tri(3, 5, dtype=bool), query @ key.T / 2, -np.inf)
    expected = np.exp(log_softmax(logits, -1)) @ value
    for given in mask, np.where(mask, 0, -np.inf):
        y = gs.scaled_dot_product_attention(query, key, value, given, is_causal=True)
        assert_allclose(y, expected)


def test_a_query_that_attends_to_nothing_gives_zeros():
    x = leaf(normal(2, 3))
    y = gs.scaled_dot_product_attention(x, x, x, [[False, False], [True, True]])
    assert_array_equal(y[0].numpy(), np.zeros(3))
    (first,) = gs.grad(y.sum(), x, create_graph=True)
    assert np.isfinite(first).all()
    assert np.isfinite(gs.grad(first.square().sum(), x)[0]).all()


@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("weight", [None, np.array([1, 2, 0.5])])
def test_cross_entropy_of_indices_and_of_probabilities(smoothing, weight):
    x, target = normal(2, 3, 2), np.array([[0, 2], [1, 2]])
    one_hot = np.eye(3)[target].transpose(0, 2, 1)
    weights = np.ones(3) if weight is None else weight
    soft = (1 - smoothing) * one_hot + smoothing / 3
    expected = -(soft * weights[:, None] * log_softmax(x, 1)).sum(1)
    options = {"weight": weight, "label_smoothing": smoothing}
    for given in target, one_hot:
        assert_allclose(gs.cross_entropy(x, given, reduction="none", **options), expected)
    assert_allclose(gs.cross_entropy(x, one_hot, **options), expected.mean())
    counted = target != 1
    mean = expected[counted].sum() / weights[target[counted]].sum()
    assert_allclose(gs.cross_entropy(x, target, ignore_index=1, **options), mean)


def test_a_batch_that_is_all_ignored_has_no_gradient():
    x = leaf(normal(2, 3))
    loss = gs.cross_entropy(x, [-100, -100])
    assert math.isnan(float(loss))
    assert_array_equal(gs.grad(loss, x)[0], np.zeros((2, 3)))


def test_logistic_loss_far_from_zero_and_at_it():
    x = leaf([-800, 0, 800])
    loss = gs.binary_cross_entropy_with_logits(x, np.ones(3), reduction="none")
    assert_allclose(loss.numpy(), [800, math.log(2), 0])
    assert_allclose(gs.grad(loss.sum(), x)[0], [-1, -0.5, 0])


# The paths that the hints for `gradsmith verify` do not take.
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x: gs.gelu(x, "tanh"), [(5,)]),
        (lambda x: gs.cross_entropy(x, [2, -100, 0]), [(3, 4)]),
        (lambda x: gs.cross_entropy(x, [[1, 0], [2, 1]], None, 0, "none"), [(2, 3, 2)]),
        (lambda x: gs.cross_entropy(x, np.int64(1)), [(3,)]),
        (lambda x, t, w: gs.cross_entropy(x, t, w, label_smoothing=0.1), [(2, 3), (2, 3), (3,)]),
        (lambda x, w, b: gs.conv2d(x, w, b, padding=1), [(1, 2, 2), (2, 1, 2, 2), (2,)]),
        (lambda x, w: gs.layer_norm(x, w, axis=(0, 2)), [(2, 2, 3), (2, 1, 3)]),
        (gs.linear, [(3,), (2, 3), (2,)]),
        (gs.scaled_dot_product_attention, [(2, 2, 3), (3, 3), (1, 3, 2)]),
    ],
)
def test_first_and_second_derivatives(function, shapes):
    inputs = [leaf(normal(*shape) + index) for index, shape in enumerate(shapes)]
    assert gs.gradcheck(function, inputs)
    assert gs.gradgradcheck(function, inputs)


IMAGE, FILTERS, MATRIX = normal(1, 2, 4, 4), normal(2, 2, 3, 3), normal(2, 3)


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("linear", (MATRIX, MATRIX.T), "last axis of x must have length 2"),
        ("linear", (MATRIX, MATRIX, np.ones(3)), r"bias must have shape \(2,\)"),
        ("gelu", (MATRIX, "fast"), "none or tanh"),
        ("dropout", (MATRIX, 1.5), "between 0 and 1"),
        ("dropout", (MATRIX, math.nan, False), "between 0 and 1"),
        ("embedding", ([0], np.ones(3)), "weight must have shape"),
        ("conv2d", (MATRIX, FILTERS), "x must have shape"),
        ("conv2d", (IMAGE[:, :1], FILTERS), "channels of a filter"),
        ("conv2d", (IMAGE, FILTERS, None, 0), "stride must be"),
        ("conv2d", (IMAGE, FILTERS, None, 1, -1), "padding must be"),
        ("conv2d", (IMAGE, FILTERS, None, 1, 0, 2), "does not fit"),
        ("conv2d", (IMAGE, FILTERS, None, 1, 0, 1, 0), "that many groups"),
        ("max_pool2d", (IMAGE, 2, 2, 2), "half of kernel_size"),
        ("max_pool2d", (IMAGE, 5), "does not fit"),
        ("avg_pool2d", (IMAGE, 5), "does not fit"),
        ("avg_pool2d", (IMAGE, 2, None, 0, False, True, 0), "cannot be 0"),
        ("conv1d", (IMAGE, FILTERS[0]), "batch, channels, length"),
        ("conv_transpose2d", (IMAGE, FILTERS, None, 2, 0, 2), "less than the stride"),
        ("conv_transpose2d", (IMAGE, FILTERS, None, 1, 9), "leaves no pixel"),
        ("group_norm", (IMAGE, 3), "num_groups"),
        ("batch_norm", (IMAGE, None, None), "both be None in training"),
        ("batch_norm", (MATRIX[:1], None, None, None, None, True), "more than one value"),
        ("grid_sample", (IMAGE, np.ones((1, 2, 2, 3))), "grid must have shape"),
        ("grid_sample", (IMAGE, np.ones((1, 2, 2, 2)), "linear"), "mode must be"),
        ("ctc_loss", (MATRIX, [1], 3, 1), "must fit"),
        ("ctc_loss", (MATRIX, [1], 2, 1, 3), "blank must be"),
        ("scaled_dot_product_attention", (MATRIX, MATRIX.T, MATRIX), "one width"),
        ("scaled_dot_product_attention", (MATRIX, MATRIX, MATRIX.T), "one length"),
        ("scaled_dot_product_attention", (MATRIX, MATRIX, MATRIX, np.eye(2, dtype=int)), "bool"),
        ("scaled_dot_product_attention", (MATRIX, MATRIX, MATRIX, None, 2), "dropout_p"),
        ("cross_entropy", (MATRIX, [[0], [1]]), "a class index for each sample"),
        ("cross_entropy", (MATRIX, np.zeros((2, 3), int)), "must hold floats"),
        ("cross_entropy", (MATRIX, [0, 1], np.ones(2)), "one value for each class"),
        ("cross_entropy", (MATRIX, [0, 1], None, -100, "average"), "mean, sum or none"),
        ("cross_entropy", (MATRIX, [0, 1], None, -100, "mean", 2), "label_smoothing"),
        ("mse_loss", (np.ones((3, 1)), np.ones(3)), "differ in shape"),
        ("mse_loss", (MATRIX, MATRIX, "average"), "mean, sum or none"),
        ("binary_cross_entropy_with_logits", (MATRIX, np.ones(3)), "differ in shape"),
    ],
)
def test_bad_arguments_name_the_op(op, arguments, message):
    with pytest.raises(ValueError, match=f"^{op}: .*{message}"):
        getattr(gs, op)(*arguments)


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_a_batch_of_ignored_rows_has_no_gradient(smoothing):
    x = leaf(normal(2, 3))
    gs.cross_entropy(x, [-100, -100], label_smoothing=smoothing).backward()
    assert_array_equal(x.grad, np.zeros((2, 3)))


def test_batch_norm_keeps_the_statistics_that_it_used():
    x, layer = leaf(normal(4, 2)), gs.nn.BatchNorm1d(2, eps=0, dtype=gs.float64)
    out = layer.eval()(x)
    layer.train()(x)
    out.sum().backward()
    assert_array_equal(x.grad, np.ones((4, 2)))
