"""Recurrent layers with PyTorch's weights give its outputs and gradients."""

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import gradsmith as gs

STEPS, BATCH, INPUTS, HIDDEN = 5, 4, 3, 6
LENGTHS = [3, 5, 1, 4]


def pair(name, *arguments, their_name=None, **options):
    torch.manual_seed(0)
    theirs = getattr(torch.nn, their_name or name)(*arguments, **options, dtype=torch.float64)
    ours = getattr(gs.nn, name)(*arguments, **options, dtype="float64")
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({key: value.numpy() for key, value in theirs.state_dict().items()})
    return ours, theirs


def flat(value):
    return [x for part in value for x in flat(part)] if isinstance(value, tuple) else [value]


def results(library, model, call, arrays):
    """The outputs, the gradients, and the gradients of a penalty on those."""
    leaves = [library.tensor(array, requires_grad=True) for array in arrays]
    state = leaves[1] if len(leaves) == 2 else tuple(leaves[1:])
    outputs = flat(call(leaves[0], state))
    random = np.random.default_rng(1)
    loss = sum((y * y * library.tensor(random.normal(size=y.shape))).sum() for y in outputs)
    inputs = [*leaves, *model.parameters()]
    grad = gs.grad if library is gs else torch.autograd.grad
    first = grad(loss, inputs, retain_graph=True)
    penalty = sum((g * g).sum() for g in grad(loss, inputs, create_graph=True))
    return [x.detach().numpy() for x in (*outputs, *first, *grad(penalty + loss, inputs))]


def assert_same(ours, theirs):
    for own, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-9, atol=1e-11, strict=True)


def arrays_for(model, leading, batch):
    random = np.random.default_rng(0)
    count = model.num_layers * (1 + model.bidirectional)
    widths = [model.proj_size or HIDDEN, HIDDEN][: 1 + isinstance(model, gs.nn.LSTM)]
    shapes = [(*leading, INPUTS), *((count, *batch, width) for width in widths)]
    return [random.normal(size=shape) for shape in shapes]


OPTIONS = [
    {},
    {"bias": False, "batch_first": True},
    {"num_layers": 3},
    {"num_layers": 2, "bidirectional": True},
]
LAYERS = [(name, options) for name in ("GRU", "LSTM") for options in OPTIONS]
LAYERS.append(("LSTM", {"num_layers": 2, "bidirectional": True, "proj_size": 2}))


@pytest.mark.parametrize("is_batched", [True, False])
@pytest.mark.parametrize(("name", "options"), LAYERS, ids=str)
def test_layers(name, options, is_batched):
    ours, theirs = pair(name, INPUTS, HIDDEN, **options)
    leading = (BATCH, STEPS) if ours.batch_first else (STEPS, BATCH)
    arrays = arrays_for(ours, *((leading, (BATCH,)) if is_batched else ((STEPS,), ())))
    assert_same(results(gs, ours, ours, arrays), results(torch, theirs, theirs, arrays))


@pytest.mark.parametrize("form", ["lengths", "lod"])
@pytest.mark.parametrize(("name", "options"), LAYERS, ids=str)
def test_ragged_lengths_match_packed_sequences(name, options, form):
    ours, theirs = pair(name, INPUTS, HIDDEN, **{**options, "batch_first": True})
    arrays = arrays_for(ours, (BATCH, STEPS), (BATCH,))
    arrays[0][np.arange(STEPS) >= np.array(LENGTHS)[:, None]] = np.nan

    def own(x, state):
        if form == "lengths":
            return ours(x, state, LENGTHS)
        packed = gs.LoDTensor.from_sequences(x[i, :n] for i, n in enumerate(LENGTHS))
        outputs, state = ours(packed, state)
        return outputs.to_padded()[0], state

    def other(x, state):
        outputs, state = theirs(pack_padded_sequence(x, LENGTHS, True, False), state)
        return pad_packed_sequence(outputs, True)[0], state

    assert_same(results(gs, ours, own, arrays), results(torch, theirs, other, arrays))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SimpleRNNCell", {}),
        ("SimpleRNNCell", {"nonlinearity": "relu"}),
        ("GRUCell", {}),
        ("GRUCell", {"bias": False}),
        ("LSTMCell", {}),
    ],
    ids=str,
)
@pytest.mark.parametrize("batch", [(), (BATCH,)])
def test_cells(name, options, batch):
    ours, theirs = pair(name, INPUTS, HIDDEN, their_name=name.removeprefix("Simple"), **options)
    random = np.random.default_rng(0)
    widths = [INPUTS, HIDDEN, HIDDEN][: 2 + (name == "LSTMCell")]
    arrays = [random.normal(size=(*batch, width)) for width in widths]
    assert_same(results(gs, ours, ours, arrays), results(torch, theirs, theirs, arrays))


@pytest.mark.parametrize("nonlinearity", ["tanh", "relu"])
@pytest.mark.parametrize("is_reverse", [False, True])
def test_rnn_over_a_simple_cell_is_one_direction_of_theirs(nonlinearity, is_reverse):
    cell, their_cell = pair(
        "SimpleRNNCell", INPUTS, HIDDEN, their_name="RNNCell", nonlinearity=nonlinearity
    )
    theirs = torch.nn.RNN(INPUTS, HIDDEN, 1, nonlinearity, bidirectional=True, dtype=torch.float64)
    for name, parameter in their_cell.named_parameters():
        setattr(theirs, f"{name}_l0{'_reverse' * is_reverse}", parameter)
    ours, way = gs.nn.RNN(cell, is_reverse), int(is_reverse)
    random = np.random.default_rng(0)
    arrays = [random.normal(size=(BATCH, STEPS, INPUTS)), random.normal(size=(BATCH, HIDDEN))]

    def other(x, h):
        outputs, h = theirs(pack_padded_sequence(x, LENGTHS, True, False), torch.stack([h, h]))
        return pad_packed_sequence(outputs, True)[0].chunk(2, -1)[way], h[way]

    own = results(gs, ours, lambda x, h: ours(x, h, LENGTHS), arrays)
    assert_same(own, results(torch, their_cell, other, arrays))


@pytest.mark.parametrize("name", ["GRU", "LSTM"])
def test_long_sequences_in_float32(name):
    ours, theirs = pair(name, 64, 128)
    ours, x = ours.to(gs.float32), np.random.default_rng(0).normal(size=(100, 32, 64))
    own, other = ours(x.astype(np.float32))[0], theirs(torch.tensor(x))[0]
    for outputs in (own, other):
        (outputs * outputs).sum().backward()
    grads = zip(ours.parameters(), theirs.parameters(), strict=True)
    for found, expected in [(own, other.detach()), *((a.grad, b.grad) for a, b in grads)]:
        assert found.dtype == np.float32
        np.testing.assert_allclose(found.numpy(), expected, atol=1e-5 * float(expected.abs().max()))
