"""Generated ops under torch.compile, torch.export and the dispatcher's own checks."""

import io
import subprocess
import sys
from functools import partial

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import gradsmith as gs
from support.framework_cases import CASES, package


@pytest.fixture(scope="module")
def ops():
    return package().torch


def leaves(case, transposed=False):
    arrays = [x.copy("F") if transposed else x for x in case.arrays()]
    return tuple(torch.from_numpy(x).requires_grad_() for x in arrays)


def value_and_gradients(function, inputs):
    out = function(*inputs)
    return out, torch.autograd.grad(out.sin().sum(), inputs)


class KernelCalls(TorchDispatchMode):
    """Records one call of each of our registered ops."""

    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace != "aten":
            self.calls[op] = args
        return op(*args, **(kwargs or {}))


class Model(torch.nn.Module):
    def __init__(self, ops):
        super().__init__()
        self.first, self.alpha = torch.nn.Linear(3, 4), torch.nn.Parameter(torch.rand(4) + 0.5)
        self.snake, self.normed, self.layer = ops.snake, ops.normed, ops.layer
        self.weighted_total = ops.weighted_total

    def forward(self, x):
        hidden, _ = self.normed(self.snake(self.first(x), self.alpha), self.alpha, axis=-1)
        return self.layer(self.weighted_total(hidden, 0.5)[:, :3], self.first.weight)


@pytest.mark.parametrize(
    "name", ["broadcast", "two outputs", "fixed dtypes", "recurrence", "c body"]
)
def test_opcheck(ops, name):
    case = CASES[name]
    for transposed in (False, True):
        with KernelCalls() as mode:
            value_and_gradients(partial(case.ours, ops), leaves(case, transposed))
        assert len(mode.calls) >= 2
        for op, arguments in mode.calls.items():
            is_forward = op.name().endswith("_forward")
            fresh = [
                x.detach().requires_grad_(is_forward and x.is_floating_point())
                if isinstance(x, torch.Tensor)
                else x
                for x in arguments
            ]
            assert set(torch.library.opcheck(op, tuple(fresh)).values()) == {"SUCCESS"}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_kind_of_op_is_traced_whole(ops, case):
    torch.compiler.reset()
    compiled = torch.compile(partial(case.ours, ops), fullgraph=True, backend="aot_eager")
    inputs = leaves(case, transposed=True)
    expected = value_and_gradients(partial(case.plain, torch), inputs)
    assert_close(value_and_gradients(compiled, inputs), expected)


def test_inductor_compiles_a_model_once_for_any_batch(ops):
    torch.compiler.reset()
    model = Model(ops)
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for rows, stance in ((5, "default"), (9, "fail_on_recompile")):
        x = torch.randn(rows, 3)
        with torch.compiler.set_stance(stance):
            results = [
                value_and_gradients(lambda *_, f=f, x=x: f(x), list(model.parameters()))
                for f in (compiled, model)
            ]
        assert_close(*results, rtol=1e-4, atol=1e-4)


def test_a_compiled_function_sees_each_value_of_a_number(ops):
    def function(x, number):
        return ops.normed(ops.snake(x, number), eps=number)[0]

    torch.compiler.reset()
    compiled, x = torch.compile(function, fullgraph=True, backend="aot_eager"), torch.rand(3)
    for number in (0.5, 1.5, 2.5):
        assert_close(compiled(x, number), function(x, number))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_runs_and_trains(ops, strict):
    model, file = Model(ops), io.BytesIO()
    rows = {"x": {0: torch.export.Dim.DYNAMIC}}
    program = torch.export.export(model, (torch.randn(5, 3),), dynamic_shapes=rows, strict=strict)
    torch.export.save(program, file)
    file.seek(0)
    loaded, x = torch.export.load(file).module(), torch.randn(7, 3)
    assert "snake_forward" in str(loaded.graph)
    results = []
    for module in (loaded, model):
        parameters = [value for _, value in sorted(module.named_parameters())]
        results.append(value_and_gradients(lambda *_, f=module: f(x), parameters))
    assert_close(*results)


def test_checkpointing_recomputes(ops):
    case = CASES["two outputs"]
    recomputed = partial(checkpoint, partial(case.ours, ops), use_reentrant=False)
    expected = value_and_gradients(partial(case.plain, torch), leaves(case))
    assert_close(value_and_gradients(recomputed, leaves(case)), expected)


def test_ops_of_one_name_do_not_collide():
    text = "- op: scale\n  args: (Tensor x, float by = {})\n  formula: x * by"
    functions = [gs.define_ops(text.format(k % 25)).torch.scale for k in range(50)]
    other = gs.define_ops("- op: scale\n  args: (Tensor x)\n  formula: sum(x)").torch.scale
    x = torch.ones(2, 3)
    assert [torch.vmap(f)(x)[0, 0].item() for f in functions] == [k % 25 for k in range(50)]
    assert torch.vmap(other)(x).tolist() == [3, 3]


PROCESS = """
import os, sys
import gradsmith as gs, gradsmith_ops

assert "torch" not in sys.modules and "jax" not in sys.modules
os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
import torch

def threads_started_by(call):
    before = len(os.listdir("/proc/self/task"))
    call()
    return len(os.listdir("/proc/self/task")) - before

x = torch.linspace(0, 1, 1 << 20)
first = torch.compile(lambda x: gradsmith_ops.torch.sin(x), fullgraph=True, backend="eager")
assert "gradsmith_ops.torch" not in sys.modules
assert torch.allclose(first(x[:3]), x[:3].sin())

sin = gradsmith_ops.torch.sin
for ours, theirs, started in ((4, 1, 0), (1, 3, 2)):
    gs.set_num_threads(ours)
    torch.set_num_threads(theirs)
    assert threads_started_by(lambda: sin(x)) == started
    assert threads_started_by(x.sin) == 0  # they are PyTorch's own
    assert gs.get_num_threads() == ours

class Waves(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        torch.set_num_threads(2)  # so the child needs a pool of its own
        return sin(scaled[index])

scaled = [x * index for index in range(4)]
loader = torch.utils.data.DataLoader(
    Waves(), None, num_workers=2, multiprocessing_context="fork", timeout=120,
    collate_fn=lambda wave: wave[:1000],
)
assert [torch.allclose(wave, (x[:1000] * k).sin()) for k, wave in enumerate(loader)] == [True] * 4
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_imports_on_demand_follows_the_thread_count_and_survives_a_fork():
    done = subprocess.run([sys.executable, "-c", PROCESS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
