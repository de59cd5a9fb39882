"""torch.fx, functionalize, transforms of an exported program, open attributes, and ONNX."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch import func
from torch._dynamo.testing import CompileCounterWithBackend
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

from gradsmith_ops import torch as standard
from support.model_cases import PLAIN, operands, package

every_op = pytest.mark.parametrize("name", PLAIN)
X, WEIGHT = map(torch.tensor, operands(dtype=np.float64))


class Model(torch.nn.Module):
    def __init__(self, function, weight=WEIGHT):
        super().__init__()
        self.function, self.weight = function, torch.nn.Parameter(weight.clone())

    def forward(self, x):
        return self.function(x, self.weight).sin()


def pair(name):
    return getattr(package().torch, name), partial(PLAIN[name], torch)


def transformed(function, x):
    def loss(x):
        return function(x).square().sum()

    batch = torch.stack([x, 2 * x])
    leaf = batch.clone().requires_grad_()
    return (
        func.grad(loss)(x),
        func.jvp(function, (x,), (x.cos(),)),
        func.vmap(func.grad(loss))(batch),
        func.grad(lambda xs: func.vmap(loss)(xs).sum())(batch),
        torch.autograd.grad(func.vmap(loss)(leaf).sum(), leaf),
        func.jvp(func.grad(loss), (x,), (x.cos(),)),
        func.jvp(func.vmap(function), (batch,), (batch.cos(),)),
    )


@every_op
def test_symbolic_trace_has_one_call(name):
    ours, plain = pair(name)
    traced = torch.fx.symbolic_trace(Model(lambda x, w: ours(x, weight=w, eps=1 / x.shape[-1])))
    assert [node.target for node in traced.graph.nodes].count(ours) == 1
    assert_close(copy.deepcopy(traced)(X), plain(X, WEIGHT, 0.1).sin())


@every_op
def test_functionalize(name):
    def edited(function, x):
        return function(x.clone().mul_(2), WEIGHT).clone().add_(1)

    ours, plain = (partial(edited, function) for function in pair(name))
    assert_close(transformed(func.functionalize(ours), X), transformed(plain, X))
    slope = func.functionalize(func.grad(lambda x: ours(x).sin().sum()))
    assert_close(slope(X), func.grad(lambda x: plain(x).sin().sum())(X))
    assert_close(make_fx(func.functionalize(ours))(X)(X / 2), plain(X / 2))


def test_functionalize_still_refuses_the_functions_of_others():
    methods = {"forward": staticmethod(lambda x: -x), "setup_context": lambda *_: None}
    with pytest.raises(RuntimeError, match="NYI"):
        func.functionalize(type("Other", (torch.autograd.Function,), methods).apply)(X)


@every_op
def test_transforms_of_an_exported_program(name):
    ours, plain = map(Model, pair(name))
    exported = torch.export.export(ours, (X,)).module()
    assert_close(transformed(exported, X), transformed(plain, X))


@pytest.mark.parametrize("name", ["scaled_norm", "rounded", "clipped_slope"])
def test_an_exported_program_and_one_with_vmap_inside_keep_our_gradients(name):
    op = getattr(package().torch, name)
    ours = op if name == "scaled_norm" else lambda x, weight: op(x * weight)
    expected = transformed(Model(ours), X)
    assert_close(transformed(torch.export.export(Model(ours), (X,)).module(), X), expected)
    if torch.__version__ < "2.13":
        pytest.skip("this PyTorch cannot export a call of ours under vmap")
    mapped = torch.export.export(Model(func.vmap(ours, (0, None))), (X,)).run_decompositions({})
    assert_close(transformed(mapped.module(), X), expected)


def counting_compiles(function, backend="aot_eager", **options):
    torch.compiler.reset()
    counter = CompileCounterWithBackend(backend)
    return torch.compile(function, backend=counter, fullgraph=True, **options), counter


def with_slope(function, x, *others):
    x = x.clone().requires_grad_()
    out = function(x, *others)
    return out, torch.autograd.grad(out.sin().sum(), x)


@pytest.mark.parametrize(
    ("name", "backend"), [("scaled_norm", "inductor"), ("attend", "aot_eager"), ("smooth", "eager")]
)
def test_a_float_attribute_that_changes_compiles_twice(name, backend):
    ours, plain = pair(name)
    for function in (ours, lambda x, w, eps: ours(x, w, eps)):
        compiled, counter = counting_compiles(function, backend)
        for eps in np.linspace(0.1, 2, 12).tolist():
            assert_close(with_slope(compiled, X, WEIGHT, eps), with_slope(plain, X, WEIGHT, eps))
        assert counter.frame_count <= 3


def test_an_int_attribute_that_changes_compiles_twice():
    compiled, counter = counting_compiles(package().torch.rounded)
    for steps in range(2, 14):
        out, (slope,) = with_slope(compiled, X, steps)
        assert_close((out, slope), ((X * steps).round() / steps, 3 * out.cos()))
    assert counter.frame_count == 2


@every_op
def test_an_attribute_from_a_dynamic_length(name):
    def scaled(function, x):
        return function(x, WEIGHT, len(x) ** -0.5) + function(x, WEIGHT, x.shape[0])

    ours, plain = (partial(scaled, function) for function in pair(name))
    compiled, counter = counting_compiles(ours, dynamic=True)
    for length in range(11, 23):
        x = X[:1].repeat(length, 1, 1)
        assert_close(with_slope(compiled, x), with_slope(plain, x))
    assert counter.frame_count == 1


def test_an_exported_attribute_from_a_dynamic_length():
    ours, plain = (Model(lambda x, w, f=f: f(x, w, 1 / x.shape[0])) for f in pair("attend"))
    shapes = ({0: torch.export.Dim("batch")},)
    exported = torch.export.export(ours, (X,), dynamic_shapes=shapes).module()
    assert_close(with_slope(exported, X[:3]), with_slope(plain, X[:3]))


def in_onnxruntime(model, example, x, **options):
    onnxruntime = pytest.importorskip("onnxruntime")
    program = torch.onnx.export(model, (example,), verbose=False, **options)
    assert {node.domain for node in program.model_proto.graph.node} == {""}
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    return torch.tensor(session.run(None, {session.get_inputs()[0].name: x.numpy()})[0])


@every_op
def test_onnx_with_open_lengths(name):
    ours, plain = (Model(function, WEIGHT.float()).eval() for function in pair(name))
    # A recurrence is written out step by step.
    axes = {0: "batch"} if name == "smooth" else {0: "batch", 1: "tokens"}
    x = torch.tensor(operands((3, 6 if name == "smooth" else 9, 10))[0])
    assert_close(in_onnxruntime(ours, X.float(), x, dynamic_shapes=(axes,)), plain(x))


def test_onnx_from_an_exported_program_of_many_kinds_of_op():
    def layers(x, weight):
        ops = package().torch
        x = standard.layer_norm(standard.gelu(ops.clipped_slope(x)), weight)
        x = standard.softmax(standard.silu(standard.softplus(ops.attend(x, weight))))
        x = standard.remainder(standard.sinh(x), -2.0) + standard.hypot(x, 2.0) + 1
        return ops.picked(ops.rounded(standard.relu(x), 1000), standard.argmax(x, -1))

    model, x = Model(layers, WEIGHT.float()).eval(), X.float()
    assert_close(in_onnxruntime(model, x, x / 2), model(x / 2))
    assert_close(in_onnxruntime(torch.export.export(model, (x,)), x, x / 2), model(x / 2))


def test_onnx_of_large_exponents_sorts_and_shifts():
    def layers(x, weight):
        large = standard.softplus(100 * x) + standard.logaddexp(-200 - x, -200.0 * weight)
        return (package().torch.ranked(x) + standard.sort(x) + large) / 1024

    model, x = Model(layers, WEIGHT.float()).eval(), X.float()
    assert_close(in_onnxruntime(model, x, x), model(x))
