"""What a graph from torch.export, make_fx, torch.jit.trace or torch.compile keeps of an op."""

import gc
import io
import math
import pickle
import subprocess
import sys
import weakref

import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import gradsmith as gs
from gradsmith_runtime.tensors.indexing import Placeholder

DEFINITIONS = """
- {op: through, args: (Tensor x), invoke: round(x), backward: through_grad}
- backward_op: through_grad
  forward: through (Tensor x) -> Tensor(out)
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  invoke: out_grad

- op: pooled
  args: (Tensor[] xs, Tensor bias = None, float[] gains = 1, int[] shape = -1, DataType d = float32)
  output: Tensor(total), Tensor[](parts), Tensor<int64>(best)
  invoke: |
    total = reshape(floor(sum(stack(xs), 0) + (0 if bias is None else bias)), shape)
    parts = unstack(through(stack(xs)))
    best = argmax(total)
  backward: pooled_grad
- backward_op: pooled_grad
  forward: >-
    pooled (Tensor[] xs, Tensor bias, float[] gains, int[] shape, DataType d)
    -> Tensor(total), Tensor[](parts), Tensor<int64>(best)
  args: (Tensor[] xs, Tensor total_grad, Tensor[] parts_grad, float[] gains, DataType d)
  output: Tensor[](xs_grad), Tensor(bias_grad)
  invoke: |
    xs_grad = unstack(gains[0] * total_grad * stack(xs) + gains[1] * stack(parts_grad))
    bias_grad = total_grad * (7 if d == float64 else 0)

- op: tagged
  args: >-
    (Tensor x, DataType one = float32, DataType[] some = None, Index key = None, Scalar[] ks = 1,
    str[] words = None, bool[] flags = None, int[] axis = None, Scalar k = 2, float top = None)
  formula: k * x
- {op: square, args: "(Tensor x, Tensor a)", formula: a * x * x}
- {op: narrow, args: "(Tensor<int32> i)", output: Tensor<int32>(out), invoke: i + 0}
- {op: narrow_result, args: "(Tensor i)", output: Tensor<int32>(out), invoke: i + 0}
- {op: doubled, args: (Tensor x), layout: () -> (), c: "*out = 2 * *x;"}
- {op: bound, args: (Tensor x), kernel: {func: bound}}
"""


@pytest.fixture(scope="module")
def ops():
    return gs.define_ops(DEFINITIONS).torch


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def exported(function, x, **options):
    return torch.export.export(Calling(function), (x,), **options)


def reloaded(save, load, program):
    file = io.BytesIO()
    save(program, file)
    file.seek(0)
    return load(file)


def compiled(function, backend="aot_eager"):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend=backend)


CAPTURES = {
    "export": lambda f, x: reloaded(torch.export.save, torch.export.load, exported(f, x)).module(),
    "strict": lambda f, x: exported(f, x, strict=True).module(),
    "decomposed": lambda f, x: exported(f, x).run_decompositions().module(),
    "make_fx": lambda f, x: make_fx(lambda x: f(x))(x),
    "trace": lambda f, x: reloaded(torch.jit.save, torch.jit.load, torch.jit.trace(Calling(f), x)),
    "compile": lambda f, x: compiled(f),
}
every_capture = pytest.mark.parametrize("capture", CAPTURES.values(), ids=CAPTURES)
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")


@every_capture
def test_a_straight_through_gradient_is_kept(ops, capture):
    x = torch.tensor([0.3, 1.6], requires_grad=True)
    for example in (torch.zeros(2), torch.zeros(2, requires_grad=True)):
        out = capture(ops.through, example)(x)
        assert out.tolist() == [0, 2]
        assert torch.autograd.grad(out.sum(), x)[0].tolist() == [1, 1]


@every_capture
@pytest.mark.parametrize("has_bias", [False, True])
def test_a_backward_with_lists_attributes_and_outputs_is_kept(ops, capture, has_bias):
    def function(x):
        bias = x[2] if has_bias else None
        total, parts, best = ops.pooled([x[0], x[1]], bias, (2, 10), x.shape[1:], torch.float64)
        return total.sum() + parts[1].sum() + best

    x = torch.tensor([[0.25, 1.0], [0.75, 2.0], [0.0, 0.0]], requires_grad=True)
    out = capture(function, torch.zeros(3, 2))(x)
    assert out.item() == 4 + 3 + 1
    assert torch.autograd.grad(out, x)[0].tolist() == [[0.5, 2], [11.5, 14], [7 * has_bias] * 2]


def test_an_exported_backward_holds_at_any_length_order_and_mode(ops):
    def function(x):
        return ops.pooled([x, x], None, (3, 0), x.shape)[0]

    lengths = {"x": {0: torch.export.Dim.DYNAMIC}}
    program = exported(function, torch.zeros(4), dynamic_shapes=lengths).module()
    x = torch.tensor([1.0, 2, 3], requires_grad=True)
    (slope,) = torch.autograd.grad(program(x).sum(), x, create_graph=True)
    assert slope.tolist() == [6, 12, 18]
    assert torch.autograd.grad(slope.sum(), x)[0].tolist() == [6, 6, 6]
    assert dual_tangent(program, x.detach()).tolist() == [6, 24, 54]


@pytest.mark.parametrize("name", ["through", "square"])
def test_torch_func_differentiates_an_exported_program(ops, name):
    function = ops.through if name == "through" else lambda x: ops.square(x, 3)
    x = torch.tensor([0.3, 1.6])
    program = exported(function, x).module()
    for transform in (func.jacrev, func.jacfwd):
        assert_close(transform(program)(x), transform(function)(x))
    rows = torch.stack([x, 2 * x]).requires_grad_()
    expected = torch.autograd.grad(function(rows).sum(), rows)
    for mapped in (func.vmap(program), make_fx(func.vmap(function))(rows.detach())):
        assert_close(mapped(rows.detach()), function(rows))
        assert_close(torch.autograd.grad(mapped(rows).sum(), rows), expected)


LOAD = """
import sys, torch, gradsmith as gs

definitions, program = sys.argv[1:]
gs.define_ops(definitions.replace("2 * *x", "3 * *x")).torch
gs.define_ops(definitions).torch
x = torch.tensor([0.3, 1.6], requires_grad=True)
out = torch.export.load(program).module()(x)
out.sum().backward()
print(out.tolist(), x.grad.tolist())
"""


def test_a_saved_program_runs_in_a_new_process(ops, tmp_path):
    def function(x):
        key = (slice(1, None, -2), ..., None, 3, Placeholder.ARRAY)
        given = torch.float64, ["int8", "bool"], key, [1, 2.5, True], ["a"], [True], (), 3, math.inf
        return ops.tagged(ops.tagged(ops.through(x), *given), k=True)

    torch.export.save(exported(function, torch.zeros(2)), path := tmp_path / "program.pt2")
    done = subprocess.run(
        [sys.executable, "-c", LOAD, DEFINITIONS, path], capture_output=True, text=True
    )
    assert done.stdout.strip() == "[0.0, 6.0] [3.0, 3.0]", done.stderr


def test_a_function_pickles_as_its_own_op(ops):
    other = gs.define_ops(DEFINITIONS.replace("2 * *x", "3 * *x")).torch
    copies = pickle.loads(pickle.dumps([ops.doubled, other.doubled]))
    assert [copy(torch.ones(())).item() for copy in copies] == [2, 3]


def test_registered_ops_outlive_a_package_without_its_bound_kernels():
    package, kernel, x = gs.define_ops(DEFINITIONS), lambda x: x, torch.ones(1, requires_grad=True)
    package.bind_kernel("bound", kernel)
    program, alive = exported(package.torch.through, x).module(), weakref.ref(kernel)
    del package, kernel
    gc.collect()
    assert alive() is None
    assert torch.autograd.grad(program(x), x)[0].item() == 1


def test_the_recorded_name_follows_the_definitions(ops):
    def name(module):
        (node,) = (
            n for n in make_fx(lambda x: module.doubled(x))(x).graph.nodes if n.users and n.args
        )
        return node.target.name()

    x, edited = torch.ones(1), gs.define_ops(DEFINITIONS.replace("2 * *x", "3 * *x")).torch
    assert name(gs.define_ops(DEFINITIONS).torch) == name(ops) != name(edited)
    assert [torch.vmap(module.doubled)(x).item() for module in (ops, edited)] == [2, 3]


TRANSFORMS = {"vmap": lambda f, x: torch.vmap(f)} | CAPTURES


@pytest.mark.parametrize("name", ["narrow", "narrow_result"])
@pytest.mark.parametrize("capture", TRANSFORMS.values(), ids=TRANSFORMS)
def test_an_integer_that_does_not_fit_is_refused(ops, capture, name):
    limits = torch.tensor([-(2**31), 2**31 - 1])
    function = capture(getattr(ops, name), limits)
    assert_close(function(limits), limits.int())
    # TorchScript's interpreter gives every error one type.
    error = RuntimeError if capture is CAPTURES["trace"] else OverflowError
    for wide in (2**32 + 5, -(2**31) - 1):
        with pytest.raises(error, match="values that do not fit int32"):
            function(torch.tensor([0, wide]))


def dual_tangent(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x))).tangent


DERIVATIVES = {
    "jvp": lambda f, x: func.jvp(f, (x,), (x,)),
    "dual": dual_tangent,
    "jacfwd": lambda f, x: func.jacfwd(f)(x),
    "hessian": lambda f, x: func.hessian(lambda x: f(x).sum())(x),
    "grad": lambda f, x: func.grad(lambda x: f(x).sum())(x),
    "vmap of grad": lambda f, x: func.vmap(func.grad(f))(x),
    "jvp of jvp": lambda f, x: func.jvp(lambda x: func.jvp(f, (x,), (x,))[1], (x,), (x,)),
}


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize("derivative", DERIVATIVES.values(), ids=DERIVATIVES)
def test_transforms_inside_torch_compile(ops, derivative, backend):
    def ours(x):
        return ops.square(x, 3.0) * ops.through(x)

    def plain(x):
        return 3 * x * x * (x + (x.round() - x).detach())

    x = torch.tensor([0.3, 1.6])
    assert_close(compiled(lambda x: derivative(ours, x), backend)(x), derivative(plain, x))
