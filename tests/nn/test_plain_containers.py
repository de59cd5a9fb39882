"""A layer in a plain list does not belong to its module, which must not pass unnoticed."""

import pytest

import gradsmith as gs
from gradsmith import nn


def holding(**attributes):
    module = nn.Module()
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


@pytest.mark.parametrize("use", [nn.Module.parameters, nn.Module.state_dict])
@pytest.mark.parametrize("make", [lambda: nn.Linear(2, 2), lambda: nn.Parameter([1.0])])
@pytest.mark.parametrize(
    "container", [lambda x: [x], lambda x: ("relu", x), lambda x: {"a": [(x,)]}, lambda x: {x}]
)
def test_a_parameter_that_would_be_left_out_is_an_error(use, make, container):
    model = nn.Sequential(holding(layers=container(make())))
    with pytest.raises(TypeError, match=r"Module\.layers is a plain container.*ModuleList"):
        use(model)


def test_so_is_one_that_is_appended_later():
    model = holding(layers=[])
    model.layers.append(nn.Linear(2, 2))
    with pytest.raises(TypeError, match="plain container"):
        model.parameters()


def test_a_list_that_loses_nothing_is_fine():
    layer, cycle = nn.Linear(2, 2), []
    cycle.append(cycle)
    teacher = nn.Linear(2, 2).requires_grad_(False)
    model = holding(layer=layer, others=[layer, layer.bias, nn.ReLU(), teacher], cycle=cycle)
    model.data, layer.parent = list(range(10_000)), [model]
    assert list(model.state_dict()) == ["layer.weight", "layer.bias"]
    assert len(list(layer.parameters())) == 2


def test_eval_reaches_dropout_in_a_list():
    model = holding(steps=[nn.Dropout(0.5)]).eval()
    assert model.steps[0](gs.ones(100)).numpy().all()
