"""The portable form of every standard formula agrees with its kernel, on our own tensors."""

import numpy as np
import pytest

import gradsmith as gs
from gradsmith_runtime.abi import Domain
from support.portable_cases import cases, weight


@pytest.mark.parametrize("case", cases("float64", "float32", "int64", "int32", "bool"), ids=str)
def test_values(case):
    rule, tensors, attributes = case.rule, case.tensors(gs.tensor), case.attributes
    axis = rule.setting(attributes, "axis", -1)
    shapes, dtype = [None if x is None else x.shape for x in tensors], np.dtype(case.dtype)
    xp = Domain(dtype, shapes, axis if rule.reduces else (), rule.widened.get(dtype))
    case.check({"values": rule.portable(xp, *tensors, *attributes)[: len(rule.outputs)]})


@pytest.mark.parametrize("case", cases("float64", "float32"), ids=str)
def test_gradients(case):
    tensors = case.tensors(gs.tensor)
    leaves = [tensors[k] for k in case.varied]
    for leaf in leaves:
        leaf.requires_grad = True
    outputs = [x for x in case.kernel(*tensors) if x.requires_grad]
    seeds = [gs.tensor(weight(x.shape, x.dtype)) for x in outputs]
    if leaves:
        case.check(
            {"gradients": [x.detach() for x in gs.grad(outputs, leaves, seeds, create_graph=True)]}
        )
