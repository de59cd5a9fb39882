"""Cells and layers against NumPy, one sequence at a time, and against finite differences."""

import numpy as np
import pytest

import gradsmith as gs
from gradsmith import nn
from support.examples import load_example
from support.tensors import leaf

INPUTS, HIDDEN = 2, 3
LENGTHS = [2, 4, 0, 1]
IS_PADDING = np.arange(4) >= np.array(LENGTHS)[:, None]
XS = np.random.default_rng(0).normal(size=(4, 4, INPUTS))  # batch first

cells = pytest.mark.parametrize("kind", ["SimpleRNNCell", "GRUCell", "LSTMCell"])
stacks = pytest.mark.parametrize("kind", ["GRU", "LSTM"])
directions = pytest.mark.parametrize("reverse", [False, True])


def make(kind, *arguments, **options):
    gs.manual_seed(0)
    return getattr(nn, kind)(INPUTS, HIDDEN, *arguments, **options, dtype="float64")


def parts(state):
    return state if isinstance(state, tuple) else (state,)


def arrays(state):
    return [part.numpy() for part in parts(state)]


def start_for(kind, *leading):
    arrays = np.random.default_rng(1).normal(size=(1 + ("LSTM" in kind), *leading, HIDDEN))
    return tuple(arrays) if "LSTM" in kind else arrays[0]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def numpy_step(module, suffix, x, h, c=None):
    names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    w_ih, w_hh, b_ih, b_hh = (getattr(module, name + suffix).numpy() for name in names)
    of_x, of_h = (w_ih @ x + b_ih).reshape(-1, HIDDEN), (w_hh @ h + b_hh).reshape(-1, HIDDEN)
    if len(of_x) == 1:
        return (np.tanh(of_x[0] + of_h[0]),)
    if len(of_x) == 3:
        r, z = sigmoid(of_x[:2] + of_h[:2])
        return ((1 - z) * np.tanh(of_x[2] + r * of_h[2]) + z * h,)
    i, f, g, o = of_x + of_h
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def numpy_run(module, suffix, xs, start, reverse):
    outputs, final = np.zeros((*xs.shape[:2], HIDDEN)), np.array(start)
    for row, length in enumerate(LENGTHS):
        for t in range(length)[:: -1 if reverse else 1]:
            final[:, row] = numpy_step(module, suffix, xs[row, t], *final[:, row])
            outputs[row, t] = final[0, row]
    return outputs, final


def with_nan(xs):
    return np.where(IS_PADDING[..., None], np.nan, xs)


@cells
def test_one_step(kind):
    cell, start = make(kind), start_for(kind)
    expected = numpy_step(cell, "", XS[0, 0], *parts(start))
    np.testing.assert_allclose(arrays(cell(XS[0, 0], start)), expected)
    expected = numpy_step(cell, "", XS[0, 1], *np.zeros((2, HIDDEN)))
    np.testing.assert_allclose([part[1] for part in arrays(cell(XS[0]))], expected)


@cells
@directions
@pytest.mark.parametrize("form", ["batch first", "time major", "packed"])
def test_ragged_sequences(kind, reverse, form):
    cell, start = make(kind), start_for(kind, 4)
    expected, expected_final = numpy_run(cell, "", XS, parts(start), reverse)
    layer = nn.RNN(cell, reverse, time_major=form == "time major")
    if form == "packed":
        outputs, final = layer(gs.LoDTensor(XS[~IS_PADDING], [[0, 2, 6, 6, 7]]), start)
        assert outputs.lod == [[0, 2, 6, 6, 7]]
        outputs, expected = outputs.data, expected[~IS_PADDING]
    else:
        axis = int(layer.time_major)
        outputs, final = layer(with_nan(XS).swapaxes(0, axis), start, LENGTHS)
        expected = expected.swapaxes(0, axis)
    np.testing.assert_allclose(outputs.numpy(), expected)
    np.testing.assert_allclose(arrays(final), expected_final)


@stacks
def test_layers_and_both_directions(kind):
    model, start = make(kind, 2, batch_first=True, bidirectional=True), start_for(kind, 4, 4)
    xs, finals, starts = XS, [], iter(np.swapaxes(parts(start), 0, 1))
    for layer in range(2):
        ahead, final = numpy_run(model, f"_l{layer}", xs, next(starts), False)
        back, final_back = numpy_run(model, f"_l{layer}_reverse", xs, next(starts), True)
        xs, finals = np.concatenate([ahead, back], -1), [*finals, final, final_back]
    outputs, final = model(with_nan(XS), start, LENGTHS)
    np.testing.assert_allclose(outputs.numpy(), xs)
    np.testing.assert_allclose(arrays(final), np.swapaxes(finals, 0, 1))


def assert_right_derivatives(loss, inputs):
    """First and second, along a random direction. `loss()` reads the inputs where they are."""
    random = np.random.default_rng(2)
    direction = [random.normal(size=x.shape) for x in inputs]

    def along(grads):
        return sum((grad * step).sum() for grad, step in zip(grads, direction, strict=True))

    def moved(distance):
        with gs.no_grad():
            for x, step in zip(inputs, direction, strict=True):
                x += distance * step
        value = loss()
        return np.array([value.item(), along(gs.grad(value, inputs)).item()])

    slope = along(gs.grad(loss(), inputs, create_graph=True))
    curvature = along(gs.grad(slope, inputs)).item()
    here, ahead, behind = moved(0), moved(1e-5), moved(-2e-5)
    assert here[1] == pytest.approx(slope.item())
    np.testing.assert_allclose([here[1], curvature], (ahead - behind) / 2e-5, 1e-6, equal_nan=False)


@pytest.mark.parametrize("used", ["outputs", "final", "last part"])
@pytest.mark.parametrize("kind", ["SimpleRNNCell", "GRUCell", "LSTMCell", "GRU", "LSTM"])
def test_derivatives_with_nan_in_the_padding(kind, used):
    if "Cell" in kind:
        model, start = nn.RNN(make(kind), is_reverse=True), start_for(kind, 4)
    else:
        model, start = make(kind, 2, batch_first=True, bidirectional=True), start_for(kind, 4, 4)
    xs, state = leaf(with_nan(XS)), tuple(map(leaf, parts(start)))

    def loss():
        outputs, final = model(xs, state if state[1:] else state[0], LENGTHS)
        chosen = {"outputs": outputs, "final": parts(final)[0], "last part": parts(final)[-1]}
        return gs.sin(chosen[used]).sum()

    assert_right_derivatives(loss, [xs, *state, *model.parameters()])
    assert not gs.grad(loss(), xs)[0].numpy()[IS_PADDING].any()


@stacks
def test_nan_in_the_gradient_of_the_padding_reaches_nothing(kind):
    model = make(kind, batch_first=True)
    outputs, _ = model(XS, None, LENGTHS)
    seed, parameters = np.where(IS_PADDING[..., None], 0, outputs.numpy()), list(model.parameters())
    expected = gs.grad(outputs, parameters, seed, retain_graph=True)
    for grad, other in zip(gs.grad(outputs, parameters, with_nan(seed)), expected, strict=True):
        assert other.numpy().any() and grad.tolist() == other.tolist()


@stacks
@pytest.mark.parametrize("name", ["weight_ih_l0", "weight_hh_l0", "bias_hh_l0"])
def test_one_parameter_trains_alone(kind, name):
    model = make(kind).requires_grad_(False)
    parameter = getattr(model, name).requires_grad_()
    assert_right_derivatives(lambda: gs.sin(model(XS)[0]).sum(), [parameter])


class LogCell(nn.Module):
    """Its slope by `scale` is NaN where x is zero."""

    def __init__(self):
        self.scale = nn.Parameter(np.array([0.5, 0.7]))

    def forward(self, x, state):
        total = gs.log(abs(x)) * self.scale + (0 if state is None else state["total"])
        return {"total": total}


@directions
def test_any_module_can_be_a_cell(reverse):
    layer, xs = nn.RNN(LogCell(), reverse), leaf(with_nan(XS))
    outputs, final = layer(xs, None, LENGTHS)
    terms = np.where(IS_PADDING[..., None], 0, np.log(abs(XS)) * [0.5, 0.7])
    order = np.s_[:, :: -1 if reverse else 1]
    np.testing.assert_allclose(
        outputs.numpy(), terms[order].cumsum(1)[order] * ~IS_PADDING[..., None]
    )
    np.testing.assert_allclose(final["total"].numpy(), terms.sum(1))
    inputs = [xs, layer.cell.scale]
    assert_right_derivatives(lambda: gs.sin(layer(xs, None, LENGTHS)[0]).sum(), inputs)


class ProductCell(nn.Module):
    """It starts from a parameter, and not from zeros."""

    def __init__(self):
        self.start = nn.Parameter(np.array([2.0, 3.0]))

    def forward(self, x, state):
        return (self.start if state is None else state) * x


@directions
@pytest.mark.parametrize("lengths", [None, [4, 0, 1, 3], [2, 2, 3, 2]])
def test_a_cell_chooses_its_own_start(reverse, lengths):
    layer, xs = nn.RNN(ProductCell(), reverse), leaf(XS)
    outputs, final = layer(xs, None, lengths)
    order = np.s_[:: -1 if reverse else 1]
    for row, length in enumerate(lengths or [4] * 4):
        products = XS[row, :length][order].cumprod(0) * [2, 3]
        np.testing.assert_allclose(outputs.numpy()[row, :length], products[order])
        np.testing.assert_allclose(final.numpy()[row], products[-1] if length else 0)
    inputs = [xs, layer.cell.start]
    assert_right_derivatives(lambda: gs.sin(layer(xs, None, lengths)[0]).sum(), inputs)


@cells
def test_our_cells_run_as_one_op_whose_outputs_may_be_edited(kind):
    outputs, _ = nn.RNN(make(kind), time_major=True)(XS)
    assert outputs.grad_fn.next_functions[0][0].name().endswith("StepsMid")
    outputs *= 2
    outputs.sum().backward()


@cells
@pytest.mark.parametrize("shape", [(4, 0), (0, 4)])
def test_no_steps_or_no_sequences(kind, shape):
    state = tuple(map(leaf, parts(start_for(kind, shape[0]))))
    outputs, final = nn.RNN(make(kind))(
        np.zeros((*shape, INPUTS)), state if state[1:] else state[0]
    )
    assert outputs.shape == (*shape, HIDDEN) and parts(final)[0].tolist() == state[0].tolist()
    parts(final)[0].sum().backward()
    np.testing.assert_array_equal(state[0].grad, np.ones(state[0].shape), strict=True)


@stacks
def test_dropout_is_between_layers_and_only_in_training(kind):
    expected = make(kind, 2)(XS)[0].tolist()
    model = make(kind, 2, dropout=0.5)
    outputs = model(XS)[0]
    assert outputs.tolist() != expected and outputs.numpy().all()
    with gs.no_grad():
        assert model.eval()(XS)[0].tolist() == expected


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: make("GRU")(XS[..., :1]), ValueError, r"GRU: .* shape \(2,\), not \(1,\)"),
        (lambda: make("GRU")(XS[0, 0]), ValueError, "axes for time and batch"),
        (lambda: make("GRU")(XS, np.zeros((4, 3))), ValueError, r"h must have shape \(1, 4, 3\)"),
        (lambda: make("LSTM")(XS, np.zeros((1, 4, 3))), TypeError, r"a pair, \(h, c\)"),
        (lambda: make("GRU")(XS, None, [1, 2, 3, 5]), ValueError, "4 lengths from 0 to 4"),
        (lambda: make("GRU")(XS, None, [1, 2]), ValueError, "4 lengths from 0 to 4"),
        (lambda: make("GRU")(XS, None, [1.5] * 4), TypeError, "must be integers"),
        (lambda: make("GRU")(gs.LoDTensor(XS[0], [[0, 4]]), None, [4]), ValueError, "LoDTensor"),
        (lambda: nn.GRU(2, 3)(XS), TypeError, "float32 parameters, but its input is float64"),
        (lambda: make("GRUCell")(XS), ValueError, r"must have shape \(batch, 2\)"),
        (lambda: make("GRU", 0), ValueError, "num_layers must be at least 1"),
        (lambda: make("LSTM", proj_size=3), ValueError, "proj_size"),
        (lambda: make("SimpleRNNCell", nonlinearity="gelu"), ValueError, "nonlinearity"),
        (lambda: nn.RNN(2, 3), TypeError, "cell must be a Module"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_example_learns_more_than_how_common_each_character_is():
    example = load_example("char_lstm")
    model = example.train(steps=45, hidden=48)
    held_out = example.split(example.load_text())[1]
    shares = np.unique(held_out, return_counts=True)[1] / len(held_out)
    assert example.evaluate(model, held_out) < -(shares * np.log(shares)).sum() - 0.4
    text = example.continue_text(model, "The ", 60)
    assert len(text) == 64 and text.count(" ") > 4


@pytest.mark.parametrize("extra", [0, np.zeros((1, 2, 1))])
def test_a_state_without_the_batch_first_cannot_be_frozen(extra):
    class Counting(gs.nn.Module):
        def forward(self, x, state):
            return state[0] + x, state[1] + 1

    rnn, x, start = gs.nn.RNN(Counting()), gs.ones((2, 3, 1)), (gs.zeros((2, 1)), extra)
    assert np.all(np.asarray(rnn(x, start)[1][1]) == 3)
    with pytest.raises(ValueError, match="batch of 2 as its first axis"):
        rnn(x, start, [3, 1])
