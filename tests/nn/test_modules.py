import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gradsmith as gs
from gradsmith import nn


class Tied(nn.Module):
    def __init__(self):
        self.table = nn.Embedding(5, 3)
        self.body = nn.Sequential(nn.LayerNorm(3), nn.Dropout(), nn.Linear(3, 5, bias=False))
        self.body[-1].weight = self.table.weight
        self.gain = nn.Parameter(np.ones(5, np.float32))
        self.register_buffer("seen", gs.tensor(0))
        self.register_buffer("scratch", gs.tensor([1.0], gs.float32), persistent=False)

    def forward(self, ids):
        return self.body(self.table(ids)) * self.gain


def values_of(model):
    return {name: value.tolist() for name, value in model.state_dict().items()}


def test_names_and_sharing():
    model = Tied()
    once = ["gain", "table.weight", "body.0.weight", "body.0.bias"]
    assert [name for name, _ in model.named_parameters()] == once
    assert list(model.state_dict()) == ["gain", "seen", *once[1:], "body.2.weight"]
    assert [name for name, _ in model.named_buffers()] == ["seen", "scratch"]
    assert not any(value.requires_grad for value in model.state_dict().values())


def test_a_module_cannot_hold_its_parent():
    model = Tied()
    with pytest.raises(ValueError, match="a part of itself"):
        model.table.owner = model


def test_eval_reaches_dropout():
    model = Tied().eval()
    assert_array_equal(model([1, 2]).numpy(), model([1, 2]).numpy())
    assert model.train().body[1].training


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_are_independent_and_still_tied(clone):
    model = Tied()
    other = clone(model)
    assert values_of(other) == values_of(model)
    assert other.body[2].weight is other.table.weight is not model.table.weight
    assert type(other.gain) is nn.Parameter


def test_loading_keeps_the_parameters_and_their_dtype():
    model, other = Tied(), Tied()
    gain = model.gain
    wide = {name: value.numpy() for name, value in other.to(gs.float64).state_dict().items()}
    assert model.load_state_dict(wide) == ([], [])
    assert values_of(model) == values_of(other)
    assert model.gain is gain and gain.is_leaf and gain.requires_grad
    assert gain.dtype == gs.float32


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("body.0.bias"), "body.0.bias is missing"),
        (lambda state: state.update(extra=np.ones(1)), "extra is unexpected"),
        (lambda state: state.update({"body.2.weight": np.ones(3)}), r"shape \(3,\), not \(5, 3\)"),
        (lambda state: state.update(seen=0.5), "seen has dtype float64"),
        (lambda state: state.update({"body.0.bias": None}), "body.0.bias has dtype object"),
    ],
)
def test_a_failed_load_changes_nothing(change, message):
    model, state = Tied(), Tied().state_dict()
    before = values_of(model)
    change(state)
    with pytest.raises(gs.StateError, match=message):
        model.load_state_dict(state)
    assert values_of(model) == before


def test_a_loose_load_reports_what_did_not_match():
    layer = nn.Linear(1, 1)
    assert layer.load_state_dict({"bias": [7], "x": 0}, strict=False) == (["weight"], ["x"])
    assert layer.bias.item() == 7


def test_loading_a_modules_own_tensors_swapped():
    norm = nn.LayerNorm(2)
    norm.load_state_dict({"weight": norm.bias, "bias": norm.weight})
    assert values_of(norm) == {"weight": [0, 0], "bias": [1, 1]}


def test_loading_behind_a_graph_is_noticed():
    layer = nn.Linear(2, 2)
    y = layer(layer([1, 2])).sum()
    layer.load_state_dict(nn.Linear(2, 2).state_dict())
    with pytest.raises(gs.GradError, match="changed in place"):
        y.backward()


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: nn.Linear(2, 3, **options),
        lambda **options: nn.LayerNorm(2, **options),
        lambda **options: nn.RMSNorm((2, 2), **options),
        lambda **options: nn.Conv2d(2, 1, 1, **options),
    ],
)
def test_a_layer_never_changes_the_dtype(make):
    x = np.ones((2, 2, 2))
    assert make()(x.astype(np.float32)).dtype == gs.float32
    assert make()(x.tolist()).dtype == gs.float32
    assert make(dtype=gs.float64)(x).dtype == make().to(gs.float64)(x).dtype == gs.float64
    for wrong in x, gs.tensor(x), x.astype(np.int64):
        with pytest.raises(TypeError, match=f"float32 parameters, but its input is {wrong.dtype}"):
            make()(wrong)
    with pytest.raises(TypeError, match="float64 parameters, but its input is float32"):
        make(dtype=gs.float64)(x.astype(np.float32))
    with pytest.raises(TypeError, match="float32 or float64"):
        make(dtype=gs.int64)


def test_initial_values():
    gs.manual_seed(0)
    for layer in nn.Linear(100, 50), nn.Conv2d(8, 50, 5, groups=2):
        assert 0.099 < float(abs(layer.weight).max()) <= 0.1
    table = nn.Embedding(100, 50, padding_idx=-1).weight.numpy()
    assert table[:-1].std() == pytest.approx(1, abs=0.05)
    assert not table[-1].any()


def test_mistakes_are_refused():
    layer = nn.Linear(2, 2)
    with pytest.raises(TypeError, match="would not be trained"):
        layer.weight = layer.weight * 2
    with pytest.raises(TypeError, match="holds modules"):
        nn.Sequential(layer, gs.relu)
    with pytest.raises(ValueError, match=r"does not end in \(3,\)"):
        nn.LayerNorm(3)(np.ones((3, 1), np.float32))
    with pytest.raises(ValueError, match="stride of 1"):
        nn.Conv2d(1, 1, 3, stride=2, padding="same")


def test_containers_index_and_print():
    model = nn.Sequential(nn.Flatten(), nn.Linear(4, 2), nn.Sequential(nn.GELU()))
    assert model[:2](np.ones((3, 2, 2), np.float32)).shape == (3, 2)
    with pytest.raises(IndexError):
        model[3]
    assert repr(model).splitlines() == [
        "Sequential(",
        "  (0): Flatten(start_axis=1, end_axis=-1)",
        "  (1): Linear(4, 2, bias=True)",
        "  (2): Sequential(",
        "    (0): GELU(approximate='none')",
        "  )",
        ")",
    ]
